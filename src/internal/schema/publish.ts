/** Shapes generated JSON Schema for hosts. One schema that a host dislikes can cost the server its whole tool list. */
import { isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import type { Side } from "./codec.ts"
import {
  dropImpliedBounds,
  joinConstants,
  joinObjects,
  keepPatterns,
  makeBoundsInclusive,
  type Node,
  spellConstants,
  spellKeys,
  spellUnion,
  wording
} from "./keywords.ts"

const holdsSchema = new Set([
  "items",
  "additionalProperties",
  "not",
  "if",
  "then",
  "else",
  "contains",
  "propertyNames",
  "additionalItems",
  "unevaluatedItems",
  "unevaluatedProperties"
])
const holdsList = new Set(["allOf", "anyOf", "oneOf", "prefixItems", "items"])
const holdsRecord = new Set([
  "properties",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
  "$defs",
  "definitions"
])

/** A copy of a schema with `change` applied to each subschema, innermost first. Data such as `default` is left alone. */
export const mapSchema = (schema: JsonObject, change: (node: Node) => JsonObject): JsonObject => {
  const go = (value: unknown): unknown => (isObject(value) ? mapSchema(value, change) : value)
  const entries = Object.entries(schema).map(([keyword, value]) => {
    if (holdsList.has(keyword) && Array.isArray(value)) return [keyword, value.map(go)]
    if (holdsSchema.has(keyword)) return [keyword, go(value)]
    if (!holdsRecord.has(keyword) || !isObject(value)) return [keyword, value]
    return [keyword, Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, go(inner)]))]
  })
  return change(Object.fromEntries(entries) as Node)
}

/** The subschemas directly under a schema, and not copies of them. */
export const childrenOf = (schema: JsonObject): Array<JsonObject> =>
  Object.entries(schema)
    .flatMap(([keyword, value]): unknown => {
      if (holdsList.has(keyword) || holdsSchema.has(keyword)) return value
      return holdsRecord.has(keyword) ? Object.values(objectOrEmpty(value)) : []
    })
    .filter(isObject)

/** A schema and all of its subschemas. */
export const subschemasOf = (schema: JsonObject): Array<JsonObject> => {
  const found: Array<JsonObject> = []
  mapSchema(schema, (node) => {
    found.push(node)
    return node
  })
  return found
}

export const refOf = (node: JsonObject): unknown => node.$ref ?? node.$dynamicRef ?? node.$recursiveRef

const named = new WeakMap<JsonObject, ReadonlyMap<unknown, JsonObject>>()

/** The subschemas that have an `$id` or an anchor, by the references to them. */
const namedIn = (root: JsonObject): ReadonlyMap<unknown, JsonObject> => {
  const found = new Map<unknown, JsonObject>()
  mapSchema(root, (node) => {
    for (const anchor of [node.$anchor, node.$dynamicAnchor])
      if (typeof anchor === "string") found.set(`#${anchor}`, node)
    if (typeof node.$id === "string") found.set(node.$id, node)
    return node
  })
  named.set(root, found)
  return found
}

/** The subschema that a local `$ref` points to. */
export const resolve = (root: JsonObject, ref: unknown): JsonObject | undefined => {
  if (typeof ref !== "string") return undefined
  if (ref !== "#" && !ref.startsWith("#/")) return (named.get(root) ?? namedIn(root)).get(ref)
  const keys = ref.split("/").slice(1)
  const found = keys.reduce<unknown>(
    (node, key) => objectOrEmpty(node)[decodeURIComponent(key).replaceAll("~1", "/").replaceAll("~0", "~")],
    root
  )
  return isObject(found) ? found : undefined
}

/** Moves the members of an `allOf`, or of a union of one, into the node itself, unless their keywords collide. */
const hoist = (node: Node, keyword: "allOf" | "anyOf"): void => {
  const members = node[keyword]
  if (!Array.isArray(members) || (keyword === "anyOf" && members.length !== 1)) return
  delete node[keyword]
  const kept = members.filter((member: JsonObject) => {
    const collides = Object.entries(member).some(
      ([key, value]) => !wording.has(key) && key in node && node[key] !== value
    )
    if (!collides) Object.assign(node, keyword === "allOf" ? member : { ...member, ...node })
    return collides
  })
  if (kept.length > 0) node.allOf = [...((node.allOf as Array<unknown> | undefined) ?? []), ...kept]
}

const distinct = (members: ReadonlyArray<unknown>): Array<unknown> => [
  ...new Map(members.map((member) => [JSON.stringify(member), member])).values()
]

/** Gives every array an `items` that holds for a host which knows nothing of `prefixItems`, and reads it for all. */
const tidyArray = (node: Node, side: Side): void => {
  const prefix: ReadonlyArray<unknown> = Array.isArray(node.prefixItems) ? node.prefixItems : []
  if (node.items === false) node.maxItems = prefix.length
  const rest = node.maxItems === prefix.length ? [] : [isObject(node.items) ? node.items : {}]
  // After an input's prefix, `items` must stay exact. Clients check outputs, so there it must not be too narrow.
  const members = distinct(rest.length > 0 && side === "input" ? rest : [...prefix, ...rest])
  node.items = members.length > 1 ? { anyOf: members } : (members[0] ?? {})
}

const tidy = (node: Node, side: Side): JsonObject => {
  spellUnion(node)
  spellConstants(node)
  if (Array.isArray(node.anyOf)) node.anyOf = joinConstants(distinct(node.anyOf))
  if (Array.isArray(node.allOf)) node.allOf = joinObjects(node.allOf)
  keepPatterns(node)
  dropImpliedBounds(node)
  // Clients divide in binary, and so find that 19.99 is no multiple of 0.01.
  if (side === "output" && !Number.isInteger(node.multipleOf)) delete node.multipleOf
  hoist(node, "allOf")
  hoist(node, "anyOf")
  if (node.type === "integer") makeBoundsInclusive(node)
  // This is how Effect describes a struct with no fields.
  if (JSON.stringify(node.not) === '{"type":"null"}' && node.type === undefined) {
    delete node.not
    node.type = "object"
  }
  spellKeys(node)
  if (node.type === "object") node.properties ??= {}
  if (node.type === "array") tidyArray(node, side)
  return node
}

/** Under `not`, to leave a rule out would refuse more values and not fewer. */
const withoutLossyNot = (node: Node): JsonObject => {
  const mayLose = (inner: JsonObject): boolean =>
    Object.keys(inner).some((key) => /^(?:pattern|propertyNames|oneOf|multipleOf)/.test(key))
  if (isObject(node.not) && subschemasOf(node.not).some(mayLose)) delete node.not
  return node
}

/** Every `$ref` that can be reached from a schema, through the definitions of `root`. */
const reachable = (root: JsonObject, from: JsonObject, found = new Set<unknown>()): Set<unknown> => {
  const { $defs: _, ...body } = from
  mapSchema(body, (node) => {
    if (node.$ref !== undefined && !found.has(node.$ref)) {
      reachable(root, resolve(root, node.$ref) ?? {}, found.add(node.$ref))
    }
    return node
  })
  return found
}

/** Puts each definition that is not recursive in the place of its references. */
const inline = (root: JsonObject, schema: JsonObject = root): JsonObject =>
  mapSchema(schema, (node) => {
    const { $ref, ...beside } = node
    const target = resolve(root, $ref)
    if (target === undefined || reachable(root, target).has($ref)) return node
    return { ...inline(root, target), ...beside }
  })

/** A generated schema with its root in plain view, no dialect, and none of the forms that hosts are known to refuse. */
export const normalise = (generated: JsonObject, side: Side): JsonObject => {
  const whole = mapSchema(mapSchema(inline(generated), withoutLossyNot), (node) => tidy(node, side))
  const { $schema: _, $defs, $ref, ...beside } = whole
  const root = { ...(resolve(whole, $ref) ?? ($ref === undefined ? {} : { $ref })), ...beside }
  const used = new Set([...reachable(whole, root)].map((ref) => resolve(whole, String(ref).split("/", 3).join("/"))))
  const kept = Object.entries(objectOrEmpty($defs)).filter(([, definition]) => used.has(definition as JsonObject))
  return kept.length === 0 ? root : { ...root, $defs: Object.fromEntries(kept) }
}

/** The schema of `{ result: value }`, for the revisions in which structured content must be an object. */
export const wrap = (schema: JsonObject): JsonObject => {
  const { $schema, $id, $defs, ...result } = mapSchema(schema, (node) =>
    typeof node.$ref === "string" && /^#(?:$|\/(?!\$defs\/))/.test(node.$ref)
      ? { ...node, $ref: `#/properties/result${node.$ref.slice(1)}` }
      : node
  )
  // The `$id` moves up with the definitions, since it is what references are resolved against.
  return { $schema, $id, type: "object", properties: { result }, required: ["result"], $defs }
}
