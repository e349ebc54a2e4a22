/** Raw JSON Schema, with ajv as the oracle. */
import { Ajv } from "ajv"
import { Ajv2019 } from "ajv/dist/2019.js"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Effect from "effect/Effect"
import { escapeToken } from "effect/JsonPointer"
import fc from "fast-check"
import { expect, it } from "vitest"
import { pathOf } from "../../../src/internal/schema/check.ts"
import { decodeLeniently } from "../../../src/internal/schema/compile.ts"
import { validatorOf } from "../../../src/internal/schema/interpreter/engine.ts"
import { fromJsonSchema } from "../../../src/internal/schema/raw.ts"
import { seeded } from "../../support/stages.ts"

const decoder = (schema) => {
  const codec = fromJsonSchema(schema, "input")
  const outcome = { onSuccess: (value) => ({ value }), onFailure: ({ message }) => ({ miss: message }) }
  return (value) => Effect.runSync(Effect.match(decodeLeniently(codec, value, 1000), outcome))
}

const dialects = {
  "https://json-schema.org/draft/2020-12/schema": Ajv2020,
  "https://json-schema.org/draft/2019-09/schema": Ajv2019,
  "http://json-schema.org/draft-07/schema#": Ajv
}

const ajvFor = ({ $schema }, options = {}) =>
  new (dialects[$schema] ?? Ajv2020)({ strict: false, validateFormats: false, ownProperties: true, ...options })

/** An error of ajv as we word it. */
const worded = ({ instancePath, message, params }) => {
  const key = params.missingProperty ?? params.additionalProperty ?? params.unevaluatedProperty
  if (key !== undefined)
    return `${instancePath}/${escapeToken(key)} ${key === params.missingProperty ? "Missing" : "Unexpected"} key`
  return `${instancePath} ${message}${params.allowedValues ? `: ${JSON.stringify(params.allowedValues)}` : ""}`
}

/** The verdicts are the same, and our one miss is among those that ajv finds. */
const expectAgreement = (schema, values) => {
  const ours = validatorOf(schema)
  const ajv = ajvFor(schema, { allErrors: true, validateSchema: false, multipleOfPrecision: 9 })
  // ajv's code for noting evaluated keys can throw, as for `patternProperties` beside a union that fails.
  ajv.opts.unevaluated &&= JSON.stringify(schema).includes('"unevaluated')
  const ajvs = ajv.compile(schema)
  for (const value of values) {
    const miss = ours(value)
    expect(miss === undefined, JSON.stringify(value)).toBe(ajvs(value))
    if (miss === undefined) continue
    const pointer = pathOf(miss).map((step) => `/${escapeToken(String(step))}`)
    expect(ajvs.errors.map(worded)).toContain(`${pointer.join("")} ${miss.expected.replace(/\. Also missing.*/, "")}`)
  }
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

it.each(Object.keys(dialects))("gives ajv's verdicts and messages in %s", ($schema) => {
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
  [{ oneOf: [0, 1, 2, 3, null, [1]].map((tag) => ({ properties: { a: { const: tag } }, required: ["a"] })) }],
  [{ anyOf: [0, 1, 2, 3, true].map((tag) => ({ type: "object", properties: { b: { enum: [tag] }, a: number } })) }],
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
  [{ $ref: "http://json-schema.org/draft-07/schema#/definitions/nonNegativeInteger" }, draft7],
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
  [{ allOf: [{ $id: "a" }, { $id: "a", ...number }] }, 'reference "a" resolves to more than one schema'],
  [{ pattern: "(" }, "Invalid regular expression"]
])("refuses the schema %j at start", (field, message) => {
  expect(() => decoder(under(field))).toThrow(message)
})

it.each(Object.keys(dialects))("refuses the schemas that the published meta-schema %s refuses", ($schema) => {
  const ajv = ajvFor({ $schema })
  const named = Object.values(ajv.schemas).flatMap(({ schema }) => Object.keys(schema.properties))
  const lists = [[], ["a"], ["a", "a"], ["string"], [{}], [{ type: 1 }]]
  const records = [{}, { type: 1 }, { a: true }, { a: ["b"] }, { a: [1] }, { a: { type: 1 } }]
  const isValid = (schema) => validatorOf({ $schema, $ref: $schema })(schema) === undefined
  for (const keyword of named) {
    for (const given of [null, true, -1, 0, 1, 0.5, "a", "1#b", "string", ...lists, ...records]) {
      const schema = { not: { [keyword]: given } }
      expect(isValid(schema), JSON.stringify(schema)).toBe(ajv.validate($schema, schema))
    }
  }
})

it.each([
  [{ minimum: "1" }, "minimum must be number, not string"],
  [{ type: "file" }, '"file" is not a type of JSON Schema']
])("refuses %j at start where only a reference leads to it", (part, message) => {
  expect(() => decoder(under({ $ref: "#/components/part" }, { components: { part } }))).toThrow(message)
})

it("resolves a dynamic reference by the way that led to it", () => {
  const list = { $id: "list", items: { $dynamicRef: "#item" }, $defs: { item: { $dynamicAnchor: "item" } } }
  const listOf = (type) => ({ $id: type, $ref: "list", $defs: { item: { $dynamicAnchor: "item", type } } })
  const properties = { a: listOf("boolean"), b: listOf("null"), c: { $ref: "list" } }
  const decode = decoder({ type: "object", properties, $defs: { list } })
  expect(decode({ a: [true], b: [null], c: [1] })).toHaveProperty("value")
  expect(decode({ a: [true], b: [true] })).toEqual({ miss: "b[0]: must be null" })
})

it("counts only the elements that match `contains` as evaluated", () => {
  const decode = decoder(under({ contains: number, unevaluatedItems: { type: "null" } }))
  expect(decode({ field: [1, null] })).toHaveProperty("value")
  expect(decode({ field: [1, true] })).toEqual({ miss: "field[1]: must be null" })
})

it("takes no inherited key for a property", () => {
  const decode = decoder(under({ required: ["toString"], unevaluatedProperties: false }))
  expect(decode({ field: {} })).toEqual({ miss: "field.toString: Missing key" })
  expect(decode({ field: { toString: 1 } })).toEqual({ miss: "field.toString: Unexpected key" })
})

it("gives up on a union whose work doubles at each level", () => {
  const branch = (last) => ({ properties: { next: { $ref: "#/$defs/node" }, [last]: number } })
  const schema = under({ $ref: "#/$defs/node" }, { $defs: { node: { anyOf: [branch("a"), branch("b")] } } })
  let field = { a: true, b: true }
  for (let level = 0; level < 60; level++) field = { next: field }
  expect(decoder(schema)({ field })).toEqual({ miss: "Nested too deeply to check against a union" })
})

it("reads each element a few times to find that a list has no duplicates", () => {
  let reads = 0
  const list = Array.from(
    { length: 2000 },
    (_, id) => new Proxy({ id }, { get: (target, name) => (reads++, target[name]) })
  )
  expect(decoder(under({ uniqueItems: true }))({ field: list })).toHaveProperty("value")
  expect(reads).toBeLessThan(10 * list.length)
})
