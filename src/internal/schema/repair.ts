/**
 * Mends the slips that models and hosts make in arguments: a number, boolean, array or object sent as its JSON text,
 * an integer for a string, and `null` or `""` for an optional field. It reads the published schema, so it serves every
 * kind of schema alike.
 */
import { carried, digitsOf } from "../base/digits.ts"
import { holdsUnsafeNumber, isDeeperThan, isObject, type JsonObject, objectOrEmpty, own, typeOf } from "../base/json.ts"
import { type Branch, branchesOf, jsonTypes, perNode, selector, tagsOf, valuesOf } from "./branches.ts"
import { wordingOf } from "./keywords.ts"
import { dropped, mapElements, mapMembers } from "./members.ts"
import { regExpOf } from "./patterns.ts"

/**
 * The optional fields for which a `""` that the schema refuses stands for no value. In a form it is a box that was left empty,
 * so that holds for `"any"`. From a model it may be a text that came out empty, and to drop it could widen a filter. So `"typed"`
 * leaves out free text, and `"none"` is for a tool that destroys.
 */
export type Blanks = "any" | "typed" | "none"

const takesBlank = (part: JsonObject): boolean => {
  const { minLength, pattern } = part
  const values = valuesOf(part)
  if (Number(minLength) > 0 || (Array.isArray(values) && !values.includes(""))) return false
  return typeof pattern !== "string" || regExpOf(pattern).test("")
}

/** Whether a string is a choice, a date or time, or an integer as Effect publishes `BigInt`. A local time has only a pattern. */
const isTyped = (part: JsonObject): boolean =>
  Array.isArray(valuesOf(part)) ||
  /^(?:date|time|date-time)$/.test(String(part.format)) ||
  part.pattern === "^-?\\d+$" ||
  String(part.pattern).includes("2[0-3]):[0-5]")

/** Digits would pass for a date or for base64, and mean something else than the number did. */
const takesDigits = ({ format, contentEncoding }: JsonObject): boolean =>
  contentEncoding === undefined && format !== "date-time" && format !== "date"

/** The branches of a node by the type that they take, what those of a type share, and those that an object's tags select. */
const choicesOf = perNode((node, root) => {
  const byType = new Map(jsonTypes.map((type) => [type, branchesOf(node, type, root)]))
  const strings = byType.get("string") ?? []
  return {
    byType,
    shared: { array: branchesOf(node, "array", root, 0)[0], object: branchesOf(node, "object", root, 0)[0] },
    select: selector(byType.get("object") ?? [], (branch) => branch.flatMap(tagsOf)),
    takesBlank: strings.some((branch) => branch.every(takesBlank)),
    takesFreeText: !strings.every((branch) => branch.some(isTyped)),
    wantsDigits: byType.get("number")?.length === 0 && strings.length > 0 && strings.flat().every(takesDigits)
  }
})

/** Whether a subschema of `root` allows some value of this JSON type. */
const allows = (node: unknown, type: string, root: JsonObject): boolean =>
  (choicesOf(objectOrEmpty(node), root).byType.get(type) ?? []).length > 0

/** Joins two nodes. A pair always gives the same node, so that `choicesOf` works each out once. */
const joiner = (): Pass["both"] =>
  perNode((a) => perNode((b): JsonObject => ({ ...wordingOf(a), ...wordingOf(b), allOf: [a, b] })))

/** One node for all that the parts of a branch say of a field or an element. */
const childOf = (branch: Branch, { root, both }: Pass, pick: (part: JsonObject) => unknown): JsonObject | undefined => {
  const [first, ...others] = new Set(branch.map(pick).filter(isObject))
  return first && others.reduce((all, one) => both(all, root)(one, root), first)
}

const elementIn = ({ prefixItems, items }: JsonObject, index: number): unknown =>
  [prefixItems, items].find(Array.isArray)?.[index] ?? items

const namedIn = (part: JsonObject, key: string): unknown => own(objectOrEmpty(part.properties), key)

const fieldIn = (part: JsonObject, key: string): unknown =>
  namedIn(part, key) ?? ("patternProperties" in part ? undefined : part.additionalProperties)

const isOptional = (branch: Branch, key: string): boolean =>
  branch.some((part) => namedIn(part, key) !== undefined) &&
  !branch.some(({ required }) => Array.isArray(required) && required.includes(key))

/** The value that a text spells, unless reading it would lose digits or pass the depth limit. */
const spelled = (text: string, depth: number): unknown => {
  try {
    const value: unknown = JSON.parse(text)
    return isDeeperThan(value, depth) || holdsUnsafeNumber(value) ? text : value
  } catch {
    return text
  }
}

/** A fraction may have lost zeros, as 1.10 has; a larger integer may have been rounded; and -0 would lose its sign. */
const hasAllDigits = (value: number): boolean => Number.isSafeInteger(value) && !Object.is(value, -0)

type Path = ReadonlyArray<PropertyKey>

/** What holds during one repair. */
interface Pass {
  readonly root: JsonObject
  readonly blanks: Blanks
  readonly keepsDigits: boolean
  /** A peer's value chooses which nodes are joined, so none outlives the repair. */
  readonly both: (a: JsonObject, root: JsonObject) => (b: JsonObject, root: JsonObject) => JsonObject
  /** The field whose `""` the check refused. It is dropped wherever it recurs, as in the other rows of an array. */
  refusesBlank?: unknown
}

/** What is left of a path below one of its steps. */
const below = (path: Path | undefined, key: PropertyKey): Path | undefined =>
  path !== undefined && String(path[0]) === String(key) ? path.slice(1) : undefined

const meansAbsent = (pass: Pass, value: unknown, field: unknown, missed: Path | undefined): boolean => {
  if (value === null) return !allows(field, "null", pass.root)
  if (value !== "" || pass.blanks === "none") return false
  const choices = choicesOf(objectOrEmpty(field), pass.root)
  if (pass.blanks === "typed" && choices.takesFreeText) return false
  // A mirrored argument has been compared with its header before the check ran, and must stay as it was then.
  if (missed?.length === 0 && !("x-mcp-header" in objectOrEmpty(field))) pass.refusesBlank = field
  return pass.refusesBlank === field || !choices.takesBlank
}

const mend = (pass: Pass, value: unknown, node: unknown, depth: number, missed: Path | undefined): unknown => {
  const { root } = pass
  if (!isObject(node)) return value
  if (typeof value === "number") return choicesOf(node, root).wantsDigits && hasAllDigits(value) ? String(value) : value
  if (typeof value === "string") {
    const digits = pass.keepsDigits ? digitsOf(value) : undefined
    if (digits !== undefined) return choicesOf(node, root).wantsDigits ? digits : value
    if (allows(node, "string", root)) return value
    const isLong = pass.keepsDigits && /^-?[1-9]\d{15,}$/.test(value) && !Number.isSafeInteger(Number(value))
    if (isLong) return JSON.parse(carried(value))
    const parsed = spelled(value, depth)
    const fits = typeof parsed !== "string" && allows(node, typeOf(parsed), root)
    return fits ? mend(pass, parsed, node, depth, undefined) : value
  }
  if (typeof value !== "object" || value === null) return value

  const { shared, select } = choicesOf(node, root)
  const selected = isObject(value) ? select(value) : []
  const branch = selected.length === 1 ? selected[0] : shared[Array.isArray(value) ? "array" : "object"]
  if (branch === undefined) return value

  if (Array.isArray(value)) {
    return mapElements(value, (element, index) => {
      const item = childOf(branch, pass, (part) => elementIn(part, index))
      return mend(pass, element, item, depth - 1, below(missed, index))
    })
  }
  return mapMembers(value as JsonObject, (inner, key) => {
    const field = childOf(branch, pass, (part) => fieldIn(part, key))
    const rest = below(missed, key)
    if (field !== undefined && isOptional(branch, key) && meansAbsent(pass, inner, field, rest)) return dropped
    return mend(pass, inner, field, depth - 1, rest)
  })
}

/**
 * A mended copy, or `value` itself if there is nothing that has just one reading. `depth` is the nesting left. `missed` is
 * where the check failed, which tells of a rule against `""` that is not published.
 */
export const repair = (
  root: JsonObject,
  value: unknown,
  depth: number,
  blanks: Blanks = "any",
  missed?: Path,
  keepsDigits = false
): unknown => mend({ root, blanks, keepsDigits, both: joiner() }, value, root, depth, missed)
