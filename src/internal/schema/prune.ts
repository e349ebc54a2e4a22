/** Drops the keys that a JSON Schema does not know, for the kinds of schema that do not do so by themselves. */
import { isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { allowsOthers, anything, combinedBy, describing, elementAt, namesKeys, requiredBy } from "./applying.ts"
import { perNode } from "./branches.ts"
import { isContainer } from "./effort.ts"
import { dropped, mapElements, mapMembers } from "./members.ts"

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

const namesOf = perNode((node) => new Set([...Object.keys(objectOrEmpty(node.properties)), ...requiredBy(node)]))

/** What the subschemas that apply to a value say about its keys. */
interface Reading {
  readonly schemas: ReadonlyArray<JsonObject>
  readonly keepsAll: boolean
  readonly names: ReadonlyArray<ReadonlySet<unknown>>
}

const read = (nodes: ReadonlyArray<unknown>, value: object, root: JsonObject): Reading => {
  const schemas = [...new Set(nodes.flatMap((node) => expand(node, value, root, [])))]
  const keepsAll = schemas.some(isOpen) || !schemas.some(namesKeys)
  return { schemas, keepsAll, names: schemas.map((schema) => namesOf(schema, root)) }
}

/** Without a union, a subschema reads every value alike. */
const fixedReading = perNode((node, root) => {
  const reading = read([node], [], root)
  return reading.schemas.some((schema) => combinedBy(schema, root).isUnion) ? null : reading
})

/**
 * A value without the keys that no part of its schema knows. An object whose schema names no keys keeps them all. What loses
 * no key is not copied.
 */
export const prune = (root: JsonObject, value: unknown, nodes: ReadonlyArray<unknown> = [root]): unknown => {
  if (!isContainer(value)) return value
  const given = nodes.filter(isObject)
  if (given.length === 0) return value
  const { schemas, keepsAll, names } = (given.length === 1 && fixedReading(given[0]!, root)) || read(given, value, root)
  if (schemas.includes(anything)) return value
  if (Array.isArray(value)) {
    const nodesAt = (index: number): Array<unknown> => schemas.map((schema) => elementAt(schema, index))
    return mapElements(value, (element, index) =>
      isContainer(element) ? prune(root, element, nodesAt(index)) : element
    )
  }
  return mapMembers(value as JsonObject, (inner, key) => {
    const isKnown = keepsAll || names.some((each) => each.has(key))
    if (isKnown && !isContainer(inner)) return inner
    const described: Array<unknown> = []
    for (const schema of schemas) described.push(...describing(schema, key, root))
    return isKnown || described.length > 0 ? prune(root, inner, described) : dropped
  })
}

/** What is sent of an output: no stray keys, no `undefined`, and dates as text. */
export const pruneAsJson = (root: JsonObject, value: unknown): unknown =>
  prune(root, JSON.parse(JSON.stringify(value) ?? "null"))
