/** Corrects the JSON Schema that zod writes, where it says more than the author did, or than zod enforces. */
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { converts } from "./applying.ts"
import type { Side } from "./codec.ts"
import type { Node } from "./keywords.ts"
import { needsFlags } from "./patterns.ts"
import { givesUndefined, orValue, type Rigour } from "./promises.ts"
import { passesUnchanged } from "./zod.ts"

interface Converted {
  readonly zodSchema: unknown
  readonly jsonSchema: Node
  readonly path: ReadonlyArray<unknown>
}

const internalsOf = (part: unknown): JsonObject => objectOrEmpty(objectOrEmpty(part)._zod)
const defOf = (part: unknown): JsonObject => objectOrEmpty(internalsOf(part).def)

const isAtLeast = (schema: unknown, wanted: number): boolean => {
  const { major, minor } = objectOrEmpty(internalsOf(schema).version)
  return Number(major) > 4 || (major === 4 && Number(minor) >= wanted)
}

/** What to do about a zod schema that cannot describe itself. */
export const zodAdvice = (schema: unknown): string => {
  if (isAtLeast(schema, 2)) return 'import it from "zod" and not "zod/mini", or wrap it in z.toJSONSchema'
  const { major, minor } = objectOrEmpty(internalsOf(schema).version)
  const found = typeof major === "number" ? `${major}.${Number(minor)}` : "3"
  return `it is from zod ${found}, and zod 4.2 or later is needed, imported from "zod"`
}

export const zodRigour = (schema: unknown): Rigour => ({
  formats: ["date", "date-time", "hostname", "ipv4", "uuid"],
  countsCharacters: isAtLeast(schema, 6)
})

/** zod also names its own checks as formats, such as `starts_with` and `cuid`. */
const standardFormats = /^(?:date|time|date-time|duration|email|hostname|ipv[46]|uri|uuid)$/

/** The keywords that checks turn into. */
const ruleKeyword = /^(?:(?:min|max)(?:Length|Items|imum)|exclusiveM..imum|multipleOf|pattern|format|contentEncoding)$/

/** The checks of a schema in the order in which they run. A format such as `z.email()` is its own first. */
const checksOf = (def: JsonObject): Array<JsonObject> =>
  [def, ...(Array.isArray(def.checks) ? def.checks.map(defOf) : [])].filter(({ check }) => check !== undefined)

const dropFlaggedPatterns = (node: Node, checks: ReadonlyArray<JsonObject>): void => {
  const flagged = new Set<unknown>(checks.flatMap(({ pattern }) => (needsFlags(pattern) ? [pattern.source] : [])))
  // zod finds the intersections that it folds by the identity of their `allOf`.
  if (flagged.size === 0) return
  if (flagged.has(node.pattern)) delete node.pattern
  if (Array.isArray(node.allOf)) node.allOf = node.allOf.filter((one) => !flagged.has(objectOrEmpty(one).pattern))
}

/** A change such as `trim` may undo what was checked before it. */
const dropUndoneRules = (node: Node, def: JsonObject): void => {
  const changes = checksOf(def).map(({ check }) => check === "overwrite")
  if (!changes.slice(0, changes.lastIndexOf(true) + 1).includes(false)) return
  for (const key of Object.keys(node)) if (ruleKeyword.test(key)) delete node[key]
  if (def.type !== "string" && def.type !== "number") return
  delete node.allOf
  delete node.$ref
  node.type = def.type
}

/** zod sends a default, and what `catch` gives, without checking it. */
const allowDefault = (node: Node, def: JsonObject): void => {
  if ((def.type !== "default" && def.type !== "catch") || node.default === undefined) return
  const isEmptyList = Array.isArray(node.default) && node.default.length === 0
  if (isEmptyList && node.type === "array" && node.minItems === undefined) return
  if (passesUnchanged(def.innerType, def.type === "default" ? def.defaultValue : node.default)) return
  const widened = orValue(node, node.default)
  for (const key of Object.keys(node)) delete node[key]
  Object.assign(node, widened)
}

/** zod copies the note to each wrapper, along with the keywords. */
const noteUndefined = (node: Node, { type, defaultValue }: JsonObject): void => {
  if (type === "optional" || type === "nonoptional") node[givesUndefined] = type === "optional"
  if (type === "default" || type === "prefault") node[givesUndefined] = defaultValue === undefined
}

const correct = (schema: unknown, node: Node, side: Side, isRoot: boolean): void => {
  const def = defOf(schema)
  const checks = checksOf(def)
  dropFlaggedPatterns(node, checks)
  const isOwnFormat = checks.some(({ format }) => String(format).replace("_string", "-string") === node.format)
  if (isOwnFormat && !standardFormats.test(String(node.format))) delete node.format
  // `readonly` freezes what is parsed, where the keyword would tell a model not to send the field.
  if (def.type === "readonly") delete node.readOnly
  if (side === "input") return
  // zod closes every object of an output, whether or not its author did.
  if (def.type === "object" && def.catchall === undefined) delete node.additionalProperties
  dropUndoneRules(node, def)
  // As a union, the root would no longer be known to be an object.
  if (!isRoot) allowDefault(node, def)
  noteUndefined(node, def)
}

const noteConversion = (node: Node, def: JsonObject): void => {
  if (def.coerce === true) node[converts] = "blindly"
  if (def.type === "pipe" && defOf(def.in).type === "transform") node[converts] = "as told"
  // A coercion inside a `catch` still runs first.
  if (def.type === "catch") node[converts] ??= "as told"
}

/** With `notesConversions`, the result is for `Codec.declared`, and not to be published. */
export const zodOptions = (side: Side, notesConversions = false): Record<string, unknown> => ({
  override: ({ zodSchema, jsonSchema, path }: Converted) => {
    correct(zodSchema, jsonSchema, side, path.length === 0)
    if (notesConversions) noteConversion(jsonSchema, defOf(zodSchema))
  },
  unrepresentable: ({ zodSchema }: JsonObject) => {
    const { type, coerce } = defOf(zodSchema)
    // JSON writes a date as text, but only `z.coerce.date()` reads one.
    return type === "date" && (side === "output" || coerce) ? { type: "string", format: "date-time" } : "throw"
  }
})
