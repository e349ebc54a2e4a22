/** The format of a pins file, and of the file beside it that has what gateways withhold. Both are stored formats. */
import { canonical, escape, isObject, type JsonObject, quote } from "../../base/json.ts"
import { messageOf } from "../../base/mistake.ts"
import { digest } from "../../base/platform.ts"
import { redactAll, redactorOf } from "../../base/redact.ts"
import type { Target } from "../../client/target.ts"
import { secretsOf } from "./secrets.ts"
import type { Values } from "./target.ts"

const version = 1

/** What reaches a model without its asking. Resources are data, whose lists change all the time. */
export const pinKinds = ["instructions", "prompts", "tools"] as const
export type PinKind = (typeof pinKinds)[number]

export type List = ReadonlyArray<JsonObject>

/** A kind is absent until the server has listed it. A name that has several accepted definitions occurs once for each. */
export type ServerPins = { [Kind in PinKind]?: List }

/** By the name of the mount. */
export type Pinned = Map<string, ServerPins>

export const withheldPathOf = (path: string): string => `${path.replace(/\.json$/i, "")}.withheld.json`

/** Instructions are kept as a list of at most one definition, which has no name. */
export const asList = (instructions: string | undefined): List => (instructions ? [{ text: instructions }] : [])

export const nameOf = ({ name }: JsonObject): string => (typeof name === "string" ? name : "")

export const labelOf = (kind: PinKind, name: string): string =>
  kind === "instructions" ? "the instructions" : `the ${kind.slice(0, -1)} ${quote(name)}`

const fingerprints = new WeakMap<JsonObject, string>()

/** Equal for definitions that differ only in the order of their keys. */
export const fingerprintOf = (definition: JsonObject): string => {
  if (!fingerprints.has(definition)) fingerprints.set(definition, digest(canonical(definition)))
  return fingerprints.get(definition)!
}

/** Gives a definition as it is pinned: without the target's secrets, so that a new key is no change either. */
export const concealerFor = (target: Target, values?: Values): ((definition: JsonObject) => JsonObject) => {
  const secrets = secretsOf(target, values)
  if (secrets.length === 0) return (definition) => definition
  const redact = redactorOf(secrets)
  return (definition) => {
    const text = JSON.stringify(definition)
    return redact(text) === text ? definition : redactAll(JSON.parse(text) as JsonObject, redact)
  }
}

/** What a reader would not see, or would take for a space, though a model reads it. */
const invisible = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu

/** The escapes are JSON's own. */
export const visibly = (text: string): string => text.replace(invisible, (found) => found.replace(/[^]/g, escape))

/** What lies deeper stays on one line, or the indentation could make a text a hundred times as long. */
const maxIndent = 32

const leadingKeys = ["version", "name"]
const byKey = (a: string, b: string): number =>
  Number(leadingKeys.includes(b)) - Number(leadingKeys.includes(a)) || (a < b ? -1 : 1)

const isNested = (value: unknown): value is object => typeof value === "object" && value !== null

/** JSON for people to compare: sorted keys, a line for each, and nothing that cannot be seen. */
export const printed = (value: unknown, indent = ""): string => {
  if (!isNested(value)) return visibly(JSON.stringify(value))
  const members: ReadonlyArray<unknown> = Object.values(value)
  const isFlat = Array.isArray(value) ? !members.some(isNested) : members.length === 0
  if (isFlat || indent.length >= maxIndent) return visibly(canonical(value))
  const inner = `${indent}  `
  if (Array.isArray(value)) return `[\n${members.map((each) => inner + printed(each, inner)).join(",\n")}\n${indent}]`
  const lines = Object.keys(value)
    .sort(byKey)
    .map((key) => `${inner}${printed(key)}: ${printed((value as JsonObject)[key], inner)}`)
  return `{\n${lines.join(",\n")}\n${indent}}`
}

const byName = (list: List): List =>
  list.toSorted((a, b) => Number(nameOf(a) > nameOf(b)) - Number(nameOf(a) < nameOf(b)))

export const textOfPins = (pinned: Pinned): string => {
  const servers = [...pinned].map(([name, lists]) => [
    name,
    Object.fromEntries(Object.entries(lists).map(([kind, list]) => [kind, byName(list)]))
  ])
  return `${printed({ version, servers: Object.fromEntries(servers) })}\n`
}

const jsonIn = (text: string): unknown => {
  if (text.trim() === "") throw new Error("it is empty")
  try {
    return JSON.parse(text)
  } catch (error) {
    throw new Error(`it is not JSON: ${visibly(messageOf(error))}`)
  }
}

/** Throws an error that says what is wrong. A misspelt key is refused, since its server would count as never seen. */
export const pinsIn = (text: string | undefined): Pinned => {
  if (text === undefined) return new Map()
  const root = jsonIn(text)
  if (isObject(root) && typeof root.version === "number" && root.version > version)
    throw new Error(`it has version ${root.version}, and this release of sluice-mcp reads only version ${version}`)
  if (!isObject(root) || root.version !== version || !isObject(root.servers))
    throw new Error(`it must have "version": ${version} and "servers"`)
  for (const [name, lists] of Object.entries(root.servers)) {
    if (!isObject(lists)) throw new Error(`its server ${quote(name)} must be an object`)
    for (const [kind, list] of Object.entries(lists)) {
      if (!pinKinds.includes(kind as PinKind))
        throw new Error(`its server ${quote(name)} has the unknown key ${quote(kind)}`)
      if (!Array.isArray(list) || !list.every(isObject))
        throw new Error(`the ${kind} of its server ${quote(name)} must be a list of objects`)
    }
  }
  return new Map(Object.entries(root.servers as Record<string, ServerPins>))
}

export const setList = (pinned: Pinned, server: string, kind: PinKind, list: List): void =>
  void pinned.set(server, { ...pinned.get(server), [kind]: list })

/** The file of what is withheld has no empty lists, and is removed with its last definition. */
export const textOfWithheld = (withheld: Pinned): string | null => {
  const rest: Pinned = new Map()
  for (const [server, lists] of withheld)
    for (const kind of pinKinds) if (lists[kind]?.length) setList(rest, server, kind, lists[kind])
  return rest.size === 0 ? null : textOfPins(rest)
}
