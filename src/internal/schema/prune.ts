/** Drops the keys that a JSON Schema does not know, for the kinds of schema that do not do so by themselves. */
import { arrayOrEmpty } from "../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty, own } from "../base/json.ts"
import { perNode, selector, tagsOf, takes } from "./branches.ts"
import { regExpOf } from "./patterns.ts"
import { refOf, resolve } from "./publish.ts"

/** With one of these, a schema has a use for keys that it does not name. */
const isOpen = (schema: JsonObject): boolean =>
  Boolean(schema.additionalProperties || schema.unevaluatedProperties || schema.propertyNames || schema.minProperties)

const namesKeys = ({ properties, patternProperties, additionalProperties }: JsonObject): boolean =>
  additionalProperties === false || patternProperties !== undefined || Object.keys(objectOrEmpty(properties)).length > 0

/** Stands for a schema that may have a use for every part of a value. */
const anything: JsonObject = Object.freeze({ propertyNames: true })

/** What a node combines: the parts that always may apply, and the members of its union that could take an array or an object. */
const combinedBy = perNode((node, root) => {
  const ref = refOf(node)
  const target = ref === undefined ? undefined : (resolve(root, ref) ?? anything)
  const dependent = Object.values(objectOrEmpty(node.dependentSchemas ?? node.dependencies))
  const named = (member: unknown): Array<JsonObject> => [
    objectOrEmpty(member),
    resolve(root, objectOrEmpty(member).$ref) ?? {}
  ]
  const taking = (type: string): Array<unknown> =>
    arrayOrEmpty(node.anyOf ?? node.oneOf).filter(
      (member) => member !== false && named(member).every((one) => takes(one, type))
    )
  return {
    parts: [target, ...arrayOrEmpty(node.allOf), node.if, node.then, node.else, ...dependent].filter(isObject),
    forArray: taking("array"),
    forObject: selector(taking("object"), (member) => named(member).flatMap(tagsOf))
  }
})

/** Every schema that may apply to a value along with `node`. Of a union, these are the branches that could take it. */
const expand = (node: unknown, value: object, root: JsonObject, trail: ReadonlyArray<unknown>): Array<JsonObject> => {
  if (!isObject(node) || trail.includes(node)) return []
  const go = (inner: unknown): Array<JsonObject> => expand(inner, value, root, [...trail, node])
  const { parts, forArray, forObject } = combinedBy(node, root)
  const found = [node]
  for (const part of parts) found.push(...go(part))
  for (const member of isObject(value) ? forObject(value) : forArray) {
    const branch = go(member)
    // A branch that only lists what is required adds to its parent. Any other without keys takes them all.
    const isFreeForm = isObject(value) && !namesKeys(node) && !branch.some((one) => namesKeys(one) || isOpen(one))
    found.push(...branch, ...(isFreeForm ? [anything] : []))
  }
  return found
}

const combining = /^(?:\$.*[rR]ef|(?:all|any|one)Of|if|dependen.*)$/

/** Most values have one schema that combines no others, and are spared the search. */
const applying = (nodes: ReadonlyArray<unknown>, value: object, root: JsonObject): ReadonlyArray<JsonObject> => {
  const [only] = nodes
  if (nodes.length === 1 && isObject(only) && !Object.keys(only).some((keyword) => combining.test(keyword)))
    return [only]
  return [...new Set(nodes.flatMap((node) => expand(node, value, root, [])))]
}

const patternsOf = perNode((node) =>
  Object.entries(objectOrEmpty(node.patternProperties)).map(([pattern, inner]) => [regExpOf(pattern), inner] as const)
)

/** The subschemas for the value under `key`, by name, by pattern or as one of the rest. */
const describing = (schema: JsonObject, key: string, root: JsonObject): Array<unknown> => {
  const named = own(objectOrEmpty(schema.properties), key)
  const found: Array<unknown> = named === undefined ? [] : [named]
  if (schema.patternProperties !== undefined)
    for (const [pattern, inner] of patternsOf(schema, root)) if (pattern.test(key)) found.push(inner)
  const rest = schema.additionalProperties ?? schema.unevaluatedProperties
  return found.length === 0 && rest ? [rest] : found
}

const requires = ({ required, dependentRequired, dependencies }: JsonObject, key: string): boolean =>
  arrayOrEmpty(required).includes(key) ||
  Object.entries(objectOrEmpty(dependentRequired ?? dependencies))
    .flat(2)
    .includes(key)

const elementAt = ({ prefixItems, items, additionalItems }: JsonObject, index: number): unknown =>
  Array.isArray(items) ? (items[index] ?? additionalItems) : (arrayOrEmpty(prefixItems)[index] ?? items)

/** A value without the keys that no part of its schema knows. An object whose schema names no keys keeps them all. */
export const prune = (root: JsonObject, value: unknown, nodes: ReadonlyArray<unknown> = [root]): unknown => {
  if (typeof value !== "object" || value === null) return value
  const schemas = applying(nodes, value, root)
  if (schemas.length === 0 || schemas.includes(anything)) return value
  if (Array.isArray(value)) {
    const nodesAt = (index: number): Array<unknown> => schemas.map((schema) => elementAt(schema, index))
    return value.map((element, index) => (typeof element === "object" ? prune(root, element, nodesAt(index)) : element))
  }
  const keepsAll = schemas.some(isOpen) || !schemas.some(namesKeys)
  const kept: Array<[string, unknown]> = []
  for (const [key, inner] of Object.entries(value)) {
    const described: Array<unknown> = []
    for (const schema of schemas) described.push(...describing(schema, key, root))
    const isKnown = keepsAll || described.length > 0 || schemas.some((schema) => requires(schema, key))
    if (isKnown) kept.push([key, prune(root, inner, described)])
  }
  return Object.fromEntries(kept)
}

/** What is sent of an output: no stray keys, no `undefined`, and dates as text. */
export const pruneAsJson = (root: JsonObject, value: unknown): unknown =>
  prune(root, JSON.parse(JSON.stringify(value) ?? "null"))
