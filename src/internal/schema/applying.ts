/** Which subschemas apply to an array or an object, and to its members. */
import { arrayOrEmpty } from "../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty, own, parseOrUndefined, typeOf } from "../base/json.ts"
import { perNode, selector, tagsOf, takes, valuesOf } from "./branches.ts"
import { isContainer } from "./effort.ts"
import { regExpOf } from "./patterns.ts"
import { refOf, resolve } from "./publish.ts"

export const namesKeys = ({ properties, patternProperties, additionalProperties }: JsonObject): boolean =>
  additionalProperties === false || patternProperties !== undefined || Object.keys(objectOrEmpty(properties)).length > 0

export const allowsOthers = (schema: JsonObject): boolean =>
  Boolean(schema.additionalProperties || schema.unevaluatedProperties || schema.propertyNames)

/** Stands for a schema that may have a use for every part of a value. */
export const anything: JsonObject = Object.freeze({ propertyNames: true })

/**
 * A keyword of `Codec.declared`, where the library takes values of other types than the declared one. It holds `"blindly"` if the
 * library converts them by JavaScript's rules, and `"as told"` if its author has said how.
 */
export const converts = "x-sluice-converts"

/** A keyword of `Codec.declared`: the schema of the JSON that the library parses a string as. */
export const parsedAs = "x-sluice-parsed-as"

/** A subschema, and what it refers to. */
const named = (member: unknown, root: JsonObject): Array<JsonObject> => [
  objectOrEmpty(member),
  resolve(root, objectOrEmpty(member).$ref) ?? {}
]

/** What a node combines: the parts that apply, those that may, and the members of its union that could take a value. */
export const combinedBy = perNode((node, root) => {
  const ref = refOf(node)
  const target = ref === undefined ? undefined : (resolve(root, ref) ?? anything)
  const dependent = Object.values(objectOrEmpty(node.dependentSchemas ?? node.dependencies))
  const members = arrayOrEmpty(node.anyOf ?? node.oneOf)
  const taking = (type: string): Array<unknown> =>
    members.filter((member) => member !== false && named(member, root).every((one) => takes(one, type)))
  return {
    parts: [target, ...arrayOrEmpty(node.allOf)].filter(isObject),
    conditional: [node.if, node.then, node.else, ...dependent].filter(isObject),
    isUnion: members.length > 0,
    forArray: taking("array"),
    forObject: selector(taking("object"), (member) => named(member, root).flatMap(tagsOf))
  }
})

const patternsOf = perNode((node) =>
  Object.entries(objectOrEmpty(node.patternProperties)).map(([pattern, inner]) => [regExpOf(pattern), inner] as const)
)

/** The subschemas for the value under `key`, by name, by pattern or as one of the rest. */
export const describing = (schema: JsonObject, key: string, root: JsonObject): Array<unknown> => {
  const declared = own(objectOrEmpty(schema.properties), key)
  const found: Array<unknown> = declared === undefined ? [] : [declared]
  if (schema.patternProperties !== undefined)
    for (const [pattern, inner] of patternsOf(schema, root)) if (pattern.test(key)) found.push(inner)
  const rest = schema.additionalProperties ?? schema.unevaluatedProperties
  return found.length === 0 && rest ? [rest] : found
}

/** The keys that a schema requires, always or beside another. */
export const requiredBy = ({ required, dependentRequired, dependencies }: JsonObject): Array<unknown> => [
  ...arrayOrEmpty(required),
  ...Object.entries(objectOrEmpty(dependentRequired ?? dependencies)).flat(2)
]

export const elementAt = ({ prefixItems, items, additionalItems }: JsonObject, index: number): unknown =>
  Array.isArray(items) ? (items[index] ?? additionalItems) : (arrayOrEmpty(prefixItems)[index] ?? items)

export const mayHold = (field: JsonObject, value: unknown): boolean => {
  if (value === null && field.nullable === true) return true
  const values = valuesOf(field)
  return takes(field, typeOf(value)) && (isContainer(value) || !Array.isArray(values) || values.includes(value))
}

/** Whether an object has the keys that a branch requires, and values of the right types. It looks no deeper. */
const fits = (branch: JsonObject, fields: ReadonlyMap<string, unknown>, root: JsonObject): boolean =>
  arrayOrEmpty(branch.required).every((key) => fields.has(String(key))) &&
  [...fields].every(([key, value]) =>
    describing(branch, key, root).every((field) => named(field, root).every((one) => mayHold(one, value)))
  )

/** The members of a node's union that take a value's type, and that its tags select. */
export const selectedMembers = (node: JsonObject, value: object, root: JsonObject): ReadonlyArray<unknown> => {
  const { forArray, forObject } = combinedBy(node, root)
  return isObject(value) ? forObject(value) : forArray
}

/** Of the selected members of a union, those that are likely to take a value. */
export const likelyMembers = (
  selected: ReadonlyArray<unknown>,
  value: object,
  root: JsonObject
): ReadonlyArray<unknown> => {
  if (selected.length < 2 || !isObject(value)) return selected
  const fields = new Map(Object.entries(value))
  const fitting = selected.filter((member) => surely([member], root).every((branch) => fits(branch, fields, root)))
  return fitting.length > 0 ? fitting : selected
}

/** The JSON in a text, if one of these subschemas parses it, with the subschemas for that. */
export const contentOf = (
  schemas: ReadonlyArray<JsonObject>,
  text: string
): { readonly value: unknown; readonly nodes: ReadonlyArray<unknown> } | undefined => {
  const nodes = schemas.flatMap((schema) => schema[parsedAs] ?? [])
  const value = nodes.length === 0 ? undefined : parseOrUndefined(text)
  return value === undefined ? undefined : { value, nodes }
}

/** The subschemas that are sure to apply along with `nodes`. With a value, that includes the one branch that can take it. */
export const surely = (nodes: ReadonlyArray<unknown>, root: JsonObject, value?: object): Array<JsonObject> =>
  reached(nodes, root, (union) => {
    const members = value === undefined ? [] : likelyMembers(selectedMembers(union, value, root), value, root)
    return members.length === 1 ? members : []
  })

/** `nodes` with their parts, and with the members of their unions that `choose` gives. */
export const reached = (
  nodes: ReadonlyArray<unknown>,
  root: JsonObject,
  choose = (union: JsonObject): ReadonlyArray<unknown> => arrayOrEmpty(union.anyOf ?? union.oneOf)
): Array<JsonObject> => {
  const found = new Set(nodes.filter(isObject))
  for (const node of found) {
    const { parts, isUnion } = combinedBy(node, root)
    for (const part of parts) found.add(part)
    if (isUnion) for (const member of choose(node)) if (isObject(member)) found.add(member)
  }
  return [...found]
}
