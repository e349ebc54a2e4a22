/** Corrects the JSON Schema that valibot writes, which knows nothing of flags, transformations or fallbacks. */
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { type Node, wordingOf } from "./keywords.ts"
import { needsFlags } from "./patterns.ts"
import { givesUndefined, orValue } from "./promises.ts"
import { memoiseLazy } from "./valibot.ts"

interface Converted {
  readonly valibotAction: JsonObject
  readonly valibotSchema: JsonObject
  readonly jsonSchema: Node
}

/** An action such as `trim` or `check` has no keyword. Returning the schema lets it pass, and it is enforced all the same. */
const checked = ({ valibotAction: { requirement }, jsonSchema }: Converted): Node => {
  if (needsFlags(requirement) && jsonSchema.pattern === requirement.source) delete jsonSchema.pattern
  return jsonSchema
}

/** What is still known of a value after a transformation. */
const after = (action: string, node: Node): Node => {
  if (/^(?:brand|flavor|guard|readonly)$/.test(action)) return node
  if (/^(?:trim.*|normalize|to_.*_case|to_string|stringify_json)$/.test(action)) return { type: "string" }
  if (/^(?:to|parse)_boolean$/.test(action)) return { type: "boolean" }
  if (action === "to_number") return { type: "number" }
  if (/^to_m.._value$/.test(action) && /^(?:number|integer)$/.test(String(node.type))) return { type: "number" }
  if (/^(?:filter|sort)_items$/.test(action) && node.prefixItems === undefined)
    return { type: "array", items: node.items }
  return action === "map_items" ? { type: "array" } : {}
}

const transformed = (converted: Converted): Node => {
  const { kind, type } = converted.valibotAction
  const node = checked(converted)
  if (kind !== "transformation") return node
  const { default: _, examples: __, ...said } = wordingOf(node)
  return { ...said, ...after(String(type), node) }
}

/** Whether a schema may have rules beyond its type, which is all that the compiler holds a fallback to. */
const hasRules = (part: unknown): boolean =>
  typeof part === "object" &&
  part !== null &&
  (Array.isArray(objectOrEmpty(part).pipe) ||
    objectOrEmpty(part).type === "lazy" ||
    Object.values(Object.getOwnPropertyDescriptors(part)).some(({ value }) => hasRules(value)))

/** valibot sends a fallback without checking it, and shows a pipe that has one to no hook but its parent's. */
const orFallback = (node: unknown, schema: unknown): unknown => {
  const { fallback } = objectOrEmpty(schema)
  if (fallback === undefined || !hasRules(schema)) return node
  return typeof fallback === "function" ? wordingOf(objectOrEmpty(node)) : orValue(objectOrEmpty(node), fallback)
}

const withFallbacks = ({ valibotSchema, jsonSchema: node }: Converted): Node => {
  const { type, entries, item, items, options, rest, value, wrapped, getter } = valibotSchema
  const inner: unknown = typeof getter === "function" ? Reflect.apply(getter, undefined, [undefined]) : wrapped
  memoiseLazy({ valibotSchema })
  for (const [keyword, child] of Object.entries({ items: item ?? rest, additionalProperties: value ?? rest }))
    if (keyword in node) node[keyword] = orFallback(node[keyword], child)
  const children = items ?? options
  for (const keyword of ["prefixItems", "anyOf", "oneOf", "allOf"]) {
    const members = node[keyword]
    if (Array.isArray(members) && Array.isArray(children))
      node[keyword] = members.map((member, at) => orFallback(member, children[at]))
  }
  for (const [key, entry] of Object.entries(objectOrEmpty(entries))) {
    const properties = node.properties as Node
    properties[key] = orFallback(properties[key], entry)
  }
  const result = objectOrEmpty(orFallback(node, inner))
  const isOptional = type === "optional" || type === "nullish" || type === "undefinedable"
  return isOptional ? { ...result, [givesUndefined]: node.default === undefined } : result
}

/** valibot writes the same for an object that keeps other keys as for one that drops them. */
const withOtherKeys = ({ valibotSchema, jsonSchema }: Converted): Node | undefined => {
  memoiseLazy({ valibotSchema })
  return valibotSchema.type === "loose_object" ? { ...jsonSchema, additionalProperties: true } : undefined
}

/** Describes what a schema checks. */
export const valibotChecks: Record<string, unknown> = { overrideAction: checked, overrideSchema: withOtherKeys }

/** Describes what a schema gives. */
export const valibotResults: Record<string, unknown> = { overrideAction: transformed, overrideSchema: withFallbacks }
