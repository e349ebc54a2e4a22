/** Drops the keys that a JSON Schema does not know, for the kinds of schema that do not do so by themselves. */
import { isObject, type JsonObject } from "../base/json.ts"
import { allowsOthers, anything, combinedBy, describing, elementAt, namesKeys, requiredBy } from "./applying.ts"

/** With one of these, a schema has a use for keys that it does not name. */
const isOpen = (schema: JsonObject): boolean => allowsOthers(schema) || Boolean(schema.minProperties)

/** Every schema that may apply to a value along with `node`. Of a union, these are the branches that could take it. */
const expand = (node: unknown, value: object, root: JsonObject, trail: ReadonlyArray<unknown>): Array<JsonObject> => {
  if (!isObject(node) || trail.includes(node)) return []
  const go = (inner: unknown): Array<JsonObject> => expand(inner, value, root, [...trail, node])
  const { parts, conditional, forArray, forObject } = combinedBy(node, root)
  const found = [node]
  for (const part of [...parts, ...conditional]) found.push(...go(part))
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
    const isKnown = keepsAll || described.length > 0 || schemas.some((schema) => requiredBy(schema).includes(key))
    if (isKnown) kept.push([key, prune(root, inner, described)])
  }
  return Object.fromEntries(kept)
}

/** What is sent of an output: no stray keys, no `undefined`, and dates as text. */
export const pruneAsJson = (root: JsonObject, value: unknown): unknown =>
  prune(root, JSON.parse(JSON.stringify(value) ?? "null"))
