/** The option `access`, from a table of roles. */
import { InvalidConfig } from "../../../Errors.ts"
import { isObject, quote } from "../../base/json.ts"
import { objectionToOptions, type Types } from "../../base/options.ts"
import type { PlainCall } from "../../server/call/plainCall.ts"
import type { AccessItem, Decision } from "../../server/catalog/access.ts"
import { folded, matcherOf } from "../../server/catalog/filter.ts"
import { readMoreName } from "../paging/page.ts"
import { callToolName } from "../search/spec.ts"
import { waitToolName } from "../tasks/spec.ts"

/**
 * Who has a role, and what it gives. A pattern ignores case, and `*` in it matches any text. It is matched against
 * `<upstream>_<the item's own name>`, and for an upstream's resource against `<upstream>_` alone. One of the server's own items
 * goes by its name or its URI.
 */
export interface Role {
  /** Callers by name, patterns such as `"*@example.com"`, and `"group:NAME"` for those whose `groups` claim has that name. */
  readonly members: ReadonlyArray<string>
  /** What the members may use. */
  readonly allow?: ReadonlyArray<string> | undefined
  /** What this role does not give, although `allow` matches it. Another role may still give it. */
  readonly deny?: ReadonlyArray<string> | undefined
  /** What the members are asked about before each use, whichever role gives it to them. */
  readonly confirm?: ReadonlyArray<string> | undefined
  /** Gives only the tools that have `readOnlyHint`. */
  readonly readOnly?: boolean | undefined
}

export type Decide = (call: Pick<PlainCall, "caller" | "auth" | "arguments">, item: AccessItem) => Decision

type Test = (name: string) => boolean

interface Compiled {
  readonly allows: Test
  readonly denies: Test
  readonly confirms: Test
  /** Whether it may give anything of the upstream whose names begin so. */
  readonly reaches: Test
  readonly readOnly: boolean
}

const types: Types<Role> = { members: "array", allow: "array", deny: "array", confirm: "array", readOnly: "boolean" }

const group = "group:"

/** A served name has `_` in the place of other punctuation, and a pattern may be written either way. */
const spelled = (text: string): string => folded(text.replace(/[^\p{L}\p{N}*-]/gu, "_"))

/** How the name of each of an upstream's items begins, to a pattern. */
export const startOf = (upstream: string): string => spelled(`${upstream}_`)

/** Whether a pattern can match a name that has this `startOf`. */
export const mayMatch = (pattern: string, start: string): boolean => {
  const [head = "", ...rest] = spelled(pattern).split("*")
  return head.startsWith(start) || (rest.length > 0 && start.startsWith(head))
}

export const nameOf = ({ upstream, ownName = "", name }: Pick<AccessItem, "upstream" | "ownName" | "name">): string =>
  spelled(upstream === undefined ? name : `${upstream}_${ownName}`)

/** Tests the result of `nameOf`. */
export const anyOf = (patterns: ReadonlyArray<string> = []): Test => matcherOf(patterns.map(spelled))

/** An address has no case. Any other name may be an id, where case matters. */
const memberKey = (name: string): string => (name.includes("@") ? name.toLowerCase() : name)

const check = (name: string, role: Role): void => {
  const field = `roles[${quote(name)}]`
  const objection = objectionToOptions(role, types, field)
  if (objection !== undefined) throw objection
  if (role.members === undefined) throw new InvalidConfig({ field: `${field}.members`, problem: "is required" })
  for (const [list, texts] of Object.entries(role)) {
    if (Array.isArray(texts) && !texts.every((text) => typeof text === "string" && text !== ""))
      throw new InvalidConfig({ field: `${field}.${list}`, problem: "must hold only strings that are not empty" })
  }
}

const compile = ({ allow = [], deny, confirm, readOnly = false }: Role): Compiled => ({
  allows: anyOf(allow),
  denies: anyOf(deny),
  confirms: anyOf(confirm),
  reaches: (start) => allow.some((pattern) => mayMatch(pattern, start)),
  readOnly
})

/** Finds the roles of a caller, in a time that does not grow with the members. */
const membership = (table: ReadonlyArray<Role>): ((call: Parameters<Decide>[0]) => ReadonlyArray<Compiled>) => {
  const [byName, byGroup] = [new Map<string, Array<Compiled>>(), new Map<string, Array<Compiled>>()]
  const byPattern: Array<readonly [Test, Compiled]> = []
  for (const role of table) {
    const compiled = compile(role)
    const add = (index: typeof byName, key: string): void => void index.set(key, [...(index.get(key) ?? []), compiled])
    for (const member of role.members) {
      if (member.startsWith(group)) add(byGroup, member.slice(group.length).trim())
      else if (member.includes("*")) byPattern.push([matcherOf([memberKey(member)]), compiled])
      else add(byName, memberKey(member))
    }
  }
  return ({ caller, auth }) => {
    if (caller === undefined) return []
    const key = memberKey(caller)
    const roles = [...(byName.get(key) ?? [])]
    for (const [matches, role] of byPattern) if (matches(key)) roles.push(role)
    const groups = auth?.claims?.groups
    // Some providers write a lone group without the list.
    if (groups !== undefined) for (const name of [groups].flat()) roles.push(...(byGroup.get(name as string) ?? []))
    return roles
  }
}

const decisionOf = (roles: ReadonlyArray<Compiled>, name: string, writes: boolean): Decision => {
  if (!roles.some((role) => !(role.readOnly && writes) && role.allows(name) && !role.denies(name))) return "deny"
  return roles.some((role) => role.confirms(name)) ? "confirm" : "allow"
}

const stricter = (one: Decision, other: Decision): Decision => (one === "allow" || other === "deny" ? other : one)

/**
 * These tools of an upstream only give the rest of another's result. They come with any of its tools, as does the gateway's tool
 * that connects an account, which has no own name.
 */
const followers = [readMoreName, waitToolName]

/** Throws `InvalidConfig` for a mistake in the table. */
export const accessBy = (table: Readonly<Record<string, Role>>): Decide => {
  if (!isObject(table)) throw new InvalidConfig({ field: "roles", problem: "must be an object of roles by name" })
  for (const [name, role] of Object.entries(table)) check(name, role)
  const rolesOf = membership(Object.values(table))
  const names = new WeakMap<AccessItem, string>()
  return (call, item) => {
    const roles = rolesOf(call)
    const name = names.get(item) ?? names.set(item, nameOf(item)).get(item)!
    const { kind, upstream, ownName, annotations } = item
    const writes = kind === "tool" && annotations.readOnlyHint !== true
    if (kind !== "tool" || upstream === undefined) return decisionOf(roles, name, writes)
    if (ownName === undefined || (!writes && followers.some((follower) => ownName.endsWith(follower))))
      return roles.some((role) => role.reaches(startOf(upstream)) && !role.denies(name)) ? "allow" : "deny"
    const decision = decisionOf(roles, name, writes)
    if (!ownName.endsWith(callToolName) || Object.keys(call.arguments).length === 0) return decision
    // An upstream that has tool search runs the tool that the arguments name.
    const { name: inner } = call.arguments
    if (typeof inner !== "string" || inner.endsWith(callToolName)) return "deny"
    return stricter(decision, decisionOf(roles, nameOf({ upstream, ownName: inner, name: inner }), true))
  }
}

/** Gives only what both give. */
export const strictest =
  (first: Decide, second: Decide): Decide =>
  (call, item) =>
    stricter(first(call, item), second(call, item))
