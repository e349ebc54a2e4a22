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
  /** Whether a pattern may match something of the upstream whose names begin so. */
  readonly mayAllow: Test
  readonly mayDeny: Test
  readonly mayConfirm: Test
  readonly readOnly: boolean
}

const types: Types<Role> = { members: "array", allow: "array", deny: "array", confirm: "array", readOnly: "boolean" }

/** How a member begins that names a group. */
export const group = "group:"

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

const reaching =
  (patterns: ReadonlyArray<string> = []): Test =>
  (start) =>
    patterns.some((pattern) => mayMatch(pattern, start))

const compile = ({ allow, deny, confirm, readOnly = false }: Role): Compiled => ({
  allows: anyOf(allow),
  denies: anyOf(deny),
  confirms: anyOf(confirm),
  mayAllow: reaching(allow),
  mayDeny: reaching(deny),
  mayConfirm: reaching(confirm),
  readOnly
})

/** Roles by the name of a caller or of a group. Finding them takes no longer with more names. */
class Members {
  readonly #byName = new Map<string, Array<Compiled>>()
  readonly #byPattern: Array<readonly [Test, Compiled]> = []

  add(member: string, role: Compiled): void {
    if (member.includes("*")) this.#byPattern.push([matcherOf([member]), role])
    else this.#byName.set(member, [...(this.#byName.get(member) ?? []), role])
  }

  rolesOf(name: string): ReadonlyArray<Compiled> {
    const roles = [...(this.#byName.get(name) ?? [])]
    for (const [matches, role] of this.#byPattern) if (matches(name)) roles.push(role)
    return roles
  }
}

const membership = (table: ReadonlyArray<Role>): ((call: Parameters<Decide>[0]) => ReadonlyArray<Compiled>) => {
  const [callers, groups] = [new Members(), new Members()]
  for (const role of table) {
    const compiled = compile(role)
    for (const member of role.members) {
      if (member.startsWith(group)) groups.add(member.slice(group.length).trim(), compiled)
      else callers.add(memberKey(member), compiled)
    }
  }
  return ({ caller, auth }) => {
    if (caller === undefined) return []
    const [own, claim] = [callers.rolesOf(memberKey(caller)), auth?.claims?.groups]
    // Some providers write a lone group without the list.
    return claim === undefined
      ? own
      : [...own, ...[claim].flat().flatMap((name) => (typeof name === "string" ? groups.rolesOf(name) : []))]
  }
}

const decisionOf = (roles: ReadonlyArray<Compiled>, name: string, writes: boolean): Decision => {
  if (!roles.some((role) => !(role.readOnly && writes) && role.allows(name) && !role.denies(name))) return "deny"
  return roles.some((role) => role.confirms(name)) ? "confirm" : "allow"
}

/** For a call that could be of any tool of an upstream. */
const decisionOfAny = (roles: ReadonlyArray<Compiled>, start: string): Decision => {
  if (!roles.some((role) => !role.readOnly && role.allows(`${start}*`) && !role.mayDeny(start))) return "deny"
  return roles.some((role) => role.mayConfirm(start)) ? "confirm" : "allow"
}

/** An upstream that has tool search runs the tool that the arguments of this one name. */
const isCarrier = (ownName: string): boolean =>
  ownName.endsWith(callToolName) && !/[a-z\d]/i.test(ownName.at(-callToolName.length - 1) ?? "")

const stricter = (one: Decision, other: Decision): Decision => (one === "allow" || other === "deny" ? other : one)

/**
 * These tools of an upstream only give the rest of another's result. They come with any of its tools, as does the gateway's tool
 * that connects an account, which has no own name.
 */
const followers: ReadonlyArray<string> = [readMoreName, waitToolName]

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
    if (ownName === undefined || (!writes && followers.includes(ownName)))
      return roles.some((role) => role.mayAllow(startOf(upstream)) && !role.denies(name)) ? "allow" : "deny"
    const decision = decisionOf(roles, name, writes)
    if (!isCarrier(ownName) || Object.keys(call.arguments).length === 0) return decision
    const { name: inner } = call.arguments
    const isKnown = typeof inner === "string" && !isCarrier(inner)
    return stricter(
      decision,
      isKnown
        ? decisionOf(roles, nameOf({ upstream, ownName: inner, name }), true)
        : decisionOfAny(roles, startOf(upstream))
    )
  }
}

/** Gives only what both give. */
export const strictest =
  (first: Decide, second: Decide): Decide =>
  (call, item) =>
    stricter(first(call, item), second(call, item))
