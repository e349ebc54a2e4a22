/** Shapes generated JSON Schema for hosts. One schema that a host dislikes can cost the server its whole tool list. */
import { isObject, type JsonObject, objectOrEmpty } from "../json.ts"

type Node = Record<string, unknown>

const holdsSchema = new Set(["items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"])
const holdsList = new Set(["allOf", "anyOf", "oneOf", "prefixItems"])
const holdsRecord = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"])

/** A copy of a schema with `change` applied to each subschema, innermost first. Data such as `default` is left alone. */
export const mapSchema = (schema: JsonObject, change: (node: Node) => JsonObject): JsonObject => {
  const go = (value: unknown): unknown => (isObject(value) ? mapSchema(value, change) : value)
  const entries = Object.entries(schema).map(([keyword, value]) => {
    if (holdsSchema.has(keyword)) return [keyword, go(value)]
    if (holdsList.has(keyword) && Array.isArray(value)) return [keyword, value.map(go)]
    if (!holdsRecord.has(keyword) || !isObject(value)) return [keyword, value]
    return [keyword, Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, go(inner)]))]
  })
  return change(Object.fromEntries(entries) as Node)
}

/** The subschema that a local `$ref` points to. */
export const resolve = (root: JsonObject, ref: unknown): JsonObject | undefined => {
  if (typeof ref !== "string" || !(ref === "#" || ref.startsWith("#/"))) return undefined
  const keys = ref.split("/").slice(1)
  const found = keys.reduce<unknown>(
    (node, key) => objectOrEmpty(node)[decodeURIComponent(key).replaceAll("~1", "/").replaceAll("~0", "~")],
    root
  )
  return isObject(found) ? found : undefined
}

const wording = new Set(["title", "description"])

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

const tidy = (node: Node): JsonObject => {
  hoist(node, "allOf")
  hoist(node, "anyOf")
  // This is how Effect describes a struct with no fields.
  if (JSON.stringify(node.not) === '{"type":"null"}' && node.type === undefined) {
    delete node.not
    node.type = "object"
  }
  if (node.additionalProperties === true) delete node.additionalProperties
  if (node.type === "object") node.properties ??= {}
  if (node.type === "array" && !isObject(node.items)) {
    const { prefixItems } = node
    if (Array.isArray(prefixItems) && node.items === false) node.maxItems = prefixItems.length
    // Past a closed tuple's end `items` never applies; a host that ignores `prefixItems` reads it for every element.
    const closed = Array.isArray(prefixItems) && prefixItems.length > 0 && node.maxItems === prefixItems.length
    if (closed) node.items = { anyOf: prefixItems }
    else node.items ??= {}
  }
  return node
}

/** A generated schema with its root in plain view, no dialect, and none of the forms that hosts are known to refuse. */
export const normalise = (generated: JsonObject): JsonObject => {
  const whole = mapSchema(generated, tidy)
  const { $schema: _, $defs, $ref, ...root } = whole
  const target = resolve(whole, $ref) ?? ($ref === undefined ? {} : { $ref })
  return { ...target, ...root, ...(Object.keys(objectOrEmpty($defs)).length > 0 && { $defs }) }
}

/** The schema of `{ result: value }`, for the revisions in which structured content must be an object. */
export const wrap = (schema: JsonObject): JsonObject => {
  const { $schema, $defs, ...result } = mapSchema(schema, (node) =>
    typeof node.$ref === "string" && /^#(?:$|\/(?!\$defs\/))/.test(node.$ref)
      ? { ...node, $ref: `#/properties/result${node.$ref.slice(1)}` }
      : node
  )
  return { $schema, type: "object", properties: { result }, required: ["result"], $defs }
}
