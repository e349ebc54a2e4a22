/** Keeps a Standard Schema's output from promising what its library does not ensure. Clients refuse a result that breaks it. */
import { isObject, type JsonObject, objectOrEmpty, own } from "../base/json.ts"
import { branchesOf } from "./branches.ts"
import { keepPatterns, type Node, rulesOf, wording, wordingOf } from "./keywords.ts"
import { countsUnits } from "./patterns.ts"
import { mapSchema, resolve } from "./publish.ts"

/** Where a library's checks are as strict as those of JSON Schema. */
export interface Rigour {
  /** Others are laxer: every library takes a URL with a space in it, which is no `uri`. */
  readonly formats: ReadonlyArray<string>
  /** Whether a length is in characters, and not in UTF-16 units. */
  readonly countsCharacters: boolean
}

/** A note of ours on a subschema, which is never published: whether its library may give `undefined` there. */
export const givesUndefined = "sluice-mcp/givesUndefined"

/** What may hold anything may hold `undefined` too. */
const mayBeUndefined = (node: unknown, root: JsonObject, trail: ReadonlyArray<unknown> = []): boolean => {
  if (trail.includes(node)) return false
  const schema = objectOrEmpty(node)
  const { [givesUndefined]: noted, $ref, anyOf, oneOf, allOf } = schema
  const go = (inner: unknown): boolean => mayBeUndefined(inner, root, [...trail, node])
  const members = anyOf ?? oneOf
  if (typeof noted === "boolean") return noted
  if ($ref !== undefined) return go(resolve(root, $ref))
  if (schema.type !== undefined) return false
  if (Array.isArray(members)) return members.some(go)
  return Array.isArray(allOf) ? allOf.every(go) : Object.keys(schema).every((key) => wording.has(key))
}

/** A schema that also allows `value`, for a default or a fallback that is sent unchecked. */
export const orValue = (node: JsonObject, value: unknown): Node => ({
  ...wordingOf(node),
  anyOf: [rulesOf(node), { enum: [JSON.parse(JSON.stringify(value) ?? "null")] }]
})

/** JSON leaves `undefined` out of an object, and writes it as `null` in an array. */
const allowingUndefined = (root: JsonObject): JsonObject =>
  mapSchema(root, (node) => {
    const { properties, additionalProperties: others, required, items, prefixItems } = node
    const isUnsure = (inner: unknown): boolean => mayBeUndefined(inner, root)
    const orNull = (item: unknown): unknown =>
      isObject(item) && isUnsure(item) && branchesOf(item, "null", root).length === 0 ? orValue(item, null) : item
    if (items !== undefined) node.items = orNull(items)
    if (Array.isArray(prefixItems)) node.prefixItems = prefixItems.map(orNull)
    if (Array.isArray(required))
      node.required = required.filter((key: string) => !isUnsure(own(objectOrEmpty(properties), key) ?? others))
    if (
      node.minProperties !== undefined &&
      [others ?? [], Object.values(objectOrEmpty(properties))].flat().some(isUnsure)
    )
      delete node.minProperties
    return node
  })

export const promisingLess = (described: JsonObject, { formats, countsCharacters }: Rigour): JsonObject =>
  mapSchema(allowingUndefined(described), (node) => {
    delete node[givesUndefined]
    keepPatterns(node, (pattern) => !countsUnits(pattern))
    if (!formats.includes(String(node.format))) delete node.format
    if (typeof node.minLength === "number" && !countsCharacters) node.minLength = Math.ceil(node.minLength / 2)
    return node
  })
