/**
 * Respells the keywords of one generated subschema as the strictest hosts take them, and leaves out those that have no such
 * spelling. The schema's own library still enforces them.
 */
import { isObject, type JsonObject, objectOrEmpty, typeOf } from "../base/json.ts"
import { isPortable } from "./patterns.ts"

export type Node = Record<string, unknown>

/** The keywords that describe a value, and rule none out. */
export const wording: ReadonlySet<string> = new Set(["title", "description", "default", "examples", "x-mcp-header"])

export const wordingOf = (node: JsonObject): Node =>
  Object.fromEntries(Object.entries(node).filter(([key]) => wording.has(key)))

/** All but the wording. */
export const rulesOf = (node: JsonObject): Node =>
  Object.fromEntries(Object.entries(node).filter(([key]) => !wording.has(key)))

const float32Max = 3.4028234663852886e38
/** The ends of a number type's range, which libraries add by themselves. */
const rangeEnds = new Set([Number.MAX_SAFE_INTEGER, Number.MAX_VALUE, float32Max])

export const dropImpliedBounds = (node: Node): void => {
  if (typeof node.minimum === "number" && rangeEnds.has(-node.minimum)) delete node.minimum
  if (typeof node.maximum === "number" && rangeEnds.has(node.maximum)) delete node.maximum
}

/** Turns exclusive bounds into inclusive ones. That is exact for an integer; any other number gains the bound itself. */
export const makeBoundsInclusive = (node: Node): void => {
  const { type, exclusiveMinimum: above, exclusiveMaximum: below, minimum = -Infinity, maximum = Infinity } = node
  const isWhole = type === "integer"
  if (typeof above === "number") node.minimum = Math.max(Number(minimum), isWhole ? Math.floor(above) + 1 : above)
  if (typeof below === "number") node.maximum = Math.min(Number(maximum), isWhole ? Math.ceil(below) - 1 : below)
  delete node.exclusiveMinimum
  delete node.exclusiveMaximum
}

const ofType = (type: unknown, values: ReadonlyArray<unknown>): JsonObject =>
  type === "null" ? { type } : { type, enum: values.filter((value) => typeOf(value) === type) }

/** Constants are an `enum` with one `type`, and several types are an `anyOf`. */
export const spellConstants = (node: Node): void => {
  if ("const" in node) node.enum = [node.const]
  delete node.const
  const { type, enum: values } = node
  if (type === "null") delete node.enum
  if (typeof type === "string" || node.anyOf !== undefined) return
  if (Array.isArray(values) && values.length > 0) {
    node.anyOf = [...new Set(values.map(typeOf))].map((one) => ofType(one, values))
    delete node.enum
    delete node.type
  } else if (Array.isArray(type) && !type.includes("object") && !type.includes("array")) {
    node.anyOf = type.map((one: unknown) => ({ type: one }))
    delete node.type
  }
}

/** A union of bare constants of one type is one `enum`. */
export const joinConstants = (members: ReadonlyArray<unknown>): ReadonlyArray<unknown> => {
  const branches = members.map(objectOrEmpty)
  const type = branches[0]?.type
  const isBare = (one: JsonObject): boolean =>
    one.type === type && Array.isArray(one.enum) && Object.keys(one).length === 2
  if (type === undefined || !branches.every(isBare)) return members
  return [{ type, enum: [...new Set(branches.flatMap((one) => one.enum))] }]
}

/** With a rule left out, a value may fit two branches, which `oneOf` would refuse. */
export const spellUnion = (node: Node): void => {
  if (node.oneOf === undefined) return
  if (node.anyOf === undefined) node.anyOf = node.oneOf
  else node.allOf = [node.allOf ?? [], { anyOf: node.oneOf }].flat()
  delete node.oneOf
}

const opened = (member: JsonObject): JsonObject =>
  Object.fromEntries(Object.entries(member).filter(([key, value]) => key !== "additionalProperties" || value !== false))

const isPlainObject = (member: JsonObject): boolean =>
  member.type === "object" &&
  Object.keys(member).every((key) => wording.has(key) || key === "type" || key === "properties" || key === "required")

/** An intersection of objects with different keys is one object. Its parts are opened, or each would refuse the other's keys. */
export const joinObjects = (members: ReadonlyArray<unknown>): ReadonlyArray<unknown> => {
  if (members.length < 2 || !members.every(isObject)) return members
  const parts = members.map(opened)
  const fields = parts.flatMap((part) => Object.entries(objectOrEmpty(part.properties)))
  const properties = Object.fromEntries(fields)
  if (!parts.every(isPlainObject) || Object.keys(properties).length < fields.length) return parts
  const required = [...new Set(parts.flatMap((part) => part.required ?? []))]
  return [Object.assign({}, ...parts, { properties, required })]
}

/** A record whose keys can be listed is an object with those properties. Any other rule for keys is left out. */
export const spellKeys = (node: Node): void => {
  const keys = objectOrEmpty(node.propertyNames).enum
  const { additionalProperties: value, properties, patternProperties } = node
  delete node.propertyNames
  if (Array.isArray(keys) && isObject(value) && patternProperties === undefined) {
    node.properties = { ...Object.fromEntries(keys.map((key) => [String(key), value])), ...objectOrEmpty(properties) }
    delete node.additionalProperties
  }
  if (value === true || (isObject(value) && Object.keys(value).length === 0)) delete node.additionalProperties
  if (Array.isArray(node.required) && node.required.length === 0) delete node.required
}

/** Leaves out the patterns, for values and for keys, that are not `kept`. */
export const keepPatterns = (node: Node, kept: (pattern: string) => boolean = isPortable): void => {
  if (typeof node.pattern === "string" && !kept(node.pattern)) delete node.pattern
  const all = Object.entries(objectOrEmpty(node.patternProperties))
  const left = all.filter(([pattern]) => kept(pattern))
  if (left.length === all.length) return
  // The keys that a lost pattern matched would be judged as additional ones.
  delete node.additionalProperties
  if (left.length === 0) delete node.patternProperties
  else node.patternProperties = Object.fromEntries(left)
}
