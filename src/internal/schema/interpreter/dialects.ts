/** The dialects of JSON Schema: the keywords that each has, and what their values must be. */
import type { JsonObject } from "../../base/json.ts"

/** A meta-schema, with all of its vocabularies in one document. */
export interface Dialect extends JsonObject {
  readonly $id: string
  readonly properties: Readonly<Record<string, JsonObject>>
}

const each = (keywords: string, shape: JsonObject): Record<string, JsonObject> =>
  Object.fromEntries(keywords.split(" ").map((keyword) => [keyword, shape]))

const text = { type: "string" }
const flag = { type: "boolean" }
const count = { type: "integer", minimum: 0 }
const names = { type: "array", items: text, uniqueItems: true }
const typeName = { enum: ["array", "boolean", "integer", "null", "number", "object", "string"] }
const schema = { type: ["object", "boolean"], $ref: "#" }
const schemas = { type: "array", minItems: 1, items: schema }
const recordOf = (member: JsonObject): JsonObject => ({ type: "object", additionalProperties: member })
// oxlint-disable-next-line unicorn/no-thenable
const oneOrList = (one: JsonObject, list: JsonObject): JsonObject => ({ if: { type: "array" }, then: list, else: one })

const common = {
  ...each("$id $schema $ref $comment title description pattern format contentMediaType contentEncoding", text),
  ...each("readOnly uniqueItems", flag),
  ...each("maximum minimum exclusiveMaximum exclusiveMinimum", { type: "number" }),
  ...each("maxLength minLength maxItems minItems maxProperties minProperties", count),
  ...each("not if then else contains additionalProperties propertyNames", schema),
  ...each("allOf anyOf oneOf", schemas),
  ...each("definitions properties patternProperties", recordOf(schema)),
  ...each("enum examples", { type: "array" }),
  ...each("const default", {}),
  type: oneOrList(typeName, { items: typeName, minItems: 1, uniqueItems: true }),
  multipleOf: { type: "number", exclusiveMinimum: 0 },
  required: names,
  dependencies: recordOf(oneOrList(schema, names))
}

const before2020 = { items: oneOrList(schema, schemas), additionalItems: schema }

const since2019 = {
  ...each("$dynamicRef $recursiveRef", text),
  ...each("deprecated writeOnly", flag),
  ...each("maxContains minContains", count),
  ...each("unevaluatedItems unevaluatedProperties contentSchema", schema),
  ...each("$defs dependentSchemas", recordOf(schema)),
  $id: { ...text, pattern: "^[^#]*#?$" },
  $vocabulary: recordOf(flag),
  dependentRequired: recordOf(names)
}

const dialect = ($id: string, properties: Dialect["properties"], more?: JsonObject): Dialect => ({
  $id,
  type: schema.type,
  properties: { ...common, ...properties },
  ...more
})

const dialects = [
  dialect("https://json-schema.org/draft/2020-12/schema", {
    ...since2019,
    ...each("$anchor $dynamicAnchor $recursiveAnchor", { ...text, pattern: "^[A-Za-z_][-A-Za-z0-9._]*$" }),
    prefixItems: schemas,
    items: schema
  }),
  dialect("https://json-schema.org/draft/2019-09/schema", {
    ...since2019,
    ...before2020,
    $anchor: { ...text, pattern: "^[A-Za-z][-A-Za-z0-9.:_]*$" },
    $recursiveAnchor: flag
  }),
  dialect(
    "http://json-schema.org/draft-07/schema",
    { ...before2020, enum: { type: "array", minItems: 1, uniqueItems: true } },
    // Schemas of this draft borrow these by their published names.
    {
      definitions: {
        ...each("nonNegativeInteger nonNegativeIntegerDefault0", count),
        schemaArray: schemas,
        simpleTypes: typeName,
        stringArray: names
      }
    }
  )
]

export const dialectOf = ({ $schema }: JsonObject): Dialect => {
  if (typeof $schema !== "string") return dialects[0]!
  const named = dialects.find(({ $id }) => $schema.includes($id.replace(/^https?:\/\//, "")))
  if (named === undefined) throw new Error("its $schema is not one of JSON Schema 2020-12, 2019-09 and draft-07")
  return named
}
