/** Where no code may be made from strings, a model must be told what it is told on Node. */
import * as Effect from "effect/Effect"
import fc from "fast-check"
import { expect, it } from "vitest"
import { decodeLeniently } from "../../../src/internal/schema/compile.ts"
import { interpreted } from "../../../src/internal/schema/interpreter/engine.ts"
import { fromJsonSchema } from "../../../src/internal/schema/raw.ts"
import { seeded } from "../../support/stages.ts"

const decoder = (schema, engine?) => {
  const codec = fromJsonSchema(schema, "input", engine)
  const outcome = { onSuccess: (value) => ({ value }), onFailure: ({ message }) => ({ miss: message }) }
  return (value) => Effect.runSync(Effect.match(decodeLeniently(codec, value, 1000), outcome))
}

const expectAgreement = (schema, values) => {
  const [ours, ajvs] = [decoder(schema, interpreted), decoder(schema)]
  for (const value of values) expect(ours(value), JSON.stringify(value)).toEqual(ajvs(value))
}

const key = fc.constantFrom("a", "b", "c/~")
const small = fc.integer({ min: 0, max: 3 })
const scalar = fc.oneof(small, fc.constantFrom(null, true, 0.5, "", "1", "ab", "😀", "[1]"))
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    scalar,
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(key, tie("value"), { noNullPrototype: true })
  )
}))
const type = fc.constantFrom("object", "array", "string", "number", "integer", "boolean", "null")
const keys = fc.uniqueArray(key, { maxLength: 2 })
const bounds = ["imum", "Length", "Items", "Properties", "Contains"].flatMap((end) => [`min${end}`, `max${end}`])
const some = (keywords) =>
  fc
    .array(fc.oneof(...Object.entries(keywords).map(([name, given]) => fc.tuple(fc.constant(name), given))), {
      maxLength: 4
    })
    .map(Object.fromEntries)
const each = (names, given) => Object.fromEntries(names.map((name) => [name, given]))
const plain = {
  type: fc.oneof(type, fc.uniqueArray(type, { minLength: 2, maxLength: 2 })),
  const: value,
  enum: fc.uniqueArray(scalar, { minLength: 1, maxLength: 3 }),
  ...each([...bounds, "exclusiveMinimum", "exclusiveMaximum"], small),
  multipleOf: fc.constantFrom(0.1, 2),
  pattern: fc.constantFrom("^a", "^.$"),
  format: fc.constant("email"),
  uniqueItems: fc.boolean(),
  required: keys
}
const schemaOf = (depth) => {
  if (depth === 0) return fc.oneof(fc.boolean(), some(plain), fc.constant({ $ref: "#/$defs/shared" }))
  const inner = schemaOf(depth - 1)
  const applicators = some({
    ...each(["not", "if", "then", "else", "items", "additionalProperties", "propertyNames"], inner),
    ...each(["anyOf", "oneOf", "allOf", "prefixItems"], fc.array(inner, { minLength: 1, maxLength: 3 })),
    ...each(["properties", "dependentSchemas"], fc.dictionary(key, inner)),
    patternProperties: fc.record({ "^[ac]": inner }),
    dependentRequired: fc.dictionary(key, keys)
  })
  return fc.tuple(some(plain), applicators).map((parts) => Object.assign({}, ...parts))
}
const under = (field, more = {}) => ({ type: "object", properties: { field }, ...more })

it.each([
  "https://json-schema.org/draft/2020-12/schema",
  "https://json-schema.org/draft/2019-09/schema",
  "http://json-schema.org/draft-07/schema#"
])("gives ajv's values, repairs and messages in %s", ($schema) => {
  const agree = (field, shared, values) =>
    expectAgreement(
      under(field, { $schema, $defs: { shared } }),
      values.map((field) => ({ field }))
    )
  fc.assert(
    fc.property(schemaOf(2), some(plain), fc.array(value, { minLength: 30, maxLength: 30 }), agree),
    seeded(300)
  )
})

const number = { type: "number" }
const draft7 = { $schema: "http://json-schema.org/draft-07/schema#" }
const draft2019 = { $schema: "https://json-schema.org/draft/2019-09/schema" }

it.each([
  [{ contains: number }],
  [{ contains: number, minContains: 2, maxContains: 2 }],
  [{ items: [number], additionalItems: false }, draft7],
  [{ items: [number], additionalItems: { type: "string" } }, draft7],
  [{ dependencies: { a: ["b"], b: { maxProperties: 2 } } }, draft7],
  [{ prefixItems: [number], unevaluatedItems: false }],
  [{ allOf: [{ prefixItems: [number] }], unevaluatedItems: { type: "string" } }],
  [{ allOf: [{ properties: { a: true } }], unevaluatedProperties: false }],
  [{ anyOf: [{ properties: { a: number } }, { properties: { b: number } }], unevaluatedProperties: { type: "null" } }],
  [{ nullable: true, type: "object", allOf: [{ required: ["a"] }] }],
  [{ $ref: "#/components/a~1b/allOf/0" }, { components: { "a/b": { allOf: [number] } } }],
  [{ $ref: "#n" }, { $defs: { n: { $anchor: "n", ...number } } }],
  [{ $ref: "#n" }, { ...draft7, definitions: { n: { $id: "#n", ...number } } }],
  [
    { $ref: "other" },
    {
      $id: "https://example.com/root",
      $defs: { o: { $id: "other", items: { $ref: "#/$defs/n" }, $defs: { n: number } } }
    }
  ],
  [{ $ref: "urn:example:n" }, { $defs: { n: { $id: "urn:example:n", ...number } } }],
  [{ items: { $dynamicRef: "#node" } }, { $dynamicAnchor: "node" }],
  [{ items: { $recursiveRef: "#" } }, { ...draft2019, $recursiveAnchor: true }],
  [{ $ref: "https://json-schema.org/draft/2020-12/schema" }]
])("agrees with ajv on %j", (field, more = {}) => {
  const values = [...fc.sample(value, seeded(300)), { type: 1 }, { items: { minimum: "x" } }, { "\ud800": 1 }]
  expectAgreement(
    under(field, more),
    values.map((field) => ({ field }))
  )
})

it.each([
  [{ type: "text" }, "schema/properties/field/type must be equal to one of the allowed values"],
  [{ items: { minLength: -1 } }, "schema/properties/field/items/minLength must be >= 0"],
  [{ $ref: "#/$defs/lost" }, "can't resolve reference #/$defs/lost"],
  [{ pattern: "(" }, "Invalid regular expression"]
])("refuses the schema %j at start", (field, message) => {
  for (const engine of [interpreted, undefined]) expect(() => decoder(under(field), engine)).toThrow(message)
})

it("takes no inherited key for a property", () => {
  const decode = decoder(under({ required: ["toString"], unevaluatedProperties: false }), interpreted)
  expect(decode({ field: {} })).toEqual({ miss: "field.toString: Missing key" })
  expect(decode({ field: { toString: 1 } })).toEqual({ miss: "field.toString: Unexpected key" })
})

it("gives up on a union whose work doubles at each level, as ajv does", () => {
  const branch = (last) => ({ properties: { next: { $ref: "#/$defs/node" }, [last]: number } })
  const schema = under({ $ref: "#/$defs/node" }, { $defs: { node: { anyOf: [branch("a"), branch("b")] } } })
  let field = { a: true, b: true }
  for (let level = 0; level < 60; level++) field = { next: field }
  for (const engine of [interpreted, undefined])
    expect(decoder(schema, engine)({ field })).toEqual({ miss: "Nested too deeply to check against a union" })
})

it("reads each element a few times to find that a list has no duplicates", () => {
  let reads = 0
  const list = Array.from(
    { length: 2000 },
    (_, id) => new Proxy({ id }, { get: (target, name) => (reads++, target[name]) })
  )
  expect(decoder(under({ uniqueItems: true }), interpreted)({ field: list })).toHaveProperty("value")
  expect(reads).toBeLessThan(10 * list.length)
})
