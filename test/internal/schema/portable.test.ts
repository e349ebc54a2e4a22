import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv"
import { toStandardJsonSchema } from "@valibot/to-json-schema"
import { type } from "arktype"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import * as mini from "zod/mini"
import * as zod3 from "zod3"
import * as zod41 from "zod41"
import * as Ask from "../../../src/Ask.ts"
import { accept, open, running } from "../../support/peer.ts"
import { probe, serve, setupError, tool } from "../../support/tools.ts"

const effect = (a) => S.Struct({ a })
const zod = (a) => z.object({ a })
const valibot = (...pipe) => toStandardJsonSchema(v.object({ a: pipe.length > 1 ? v.pipe(...pipe) : pipe[0] }))
const ark = (a) => type({ a })
const string = { type: "string" }
const number = { type: "number" }

const returning = async (output, value) => {
  const peer = await serve({ items: [tool("t", { output, handler: () => Effect.succeed(value) })] })
  return { ...(await peer.call("t")), published: (await peer.list())[0].outputSchema }
}

/** Each row is what is published, a value that passes, one that does not, and the ways to write it. */
const alike = [
  [{ type: "integer" }, 1, 2 ** 53, [effect(S.Int), zod(z.int()), valibot(v.number(), v.safeInteger())]],
  [
    { type: "integer", minimum: 1, maximum: 9 },
    1,
    0,
    [
      effect(S.Int.check(S.isGreaterThan(0), S.isLessThan(10))),
      zod(z.int().positive().lt(9.5)),
      valibot(v.number(), v.integer(), v.minValue(-5), v.gtValue(0), v.ltValue(10)),
      ark("0 < number.integer < 10")
    ]
  ],
  [number, 1.5, true, [zod(z.float64()), zod(z.float32()), ark("number.safe")]],
  [
    { ...string, enum: ["x"] },
    "x",
    "y",
    [effect(S.Literal("x")), zod(z.literal("x")), valibot(v.literal("x")), ark("'x'")]
  ],
  [
    { ...string, enum: ["x", "y"] },
    "y",
    "z",
    [zod(z.literal("x").or(z.literal("y"))), valibot(v.union([v.literal("x"), v.literal("y")]))]
  ],
  [{ anyOf: [string, { type: "null" }] }, null, 1, [effect(S.NullOr(S.String)), zod(z.string().nullable())]],
  [
    { type: "object", properties: {}, additionalProperties: number },
    { kk: 1 },
    { k: 1 },
    [
      effect(S.Record(S.String, S.Number).check(S.isPropertyNames(S.String.check(S.isMinLength(2))))),
      zod(z.record(z.string().min(2), z.number())),
      valibot(v.record(v.pipe(v.string(), v.minLength(2)), v.number()))
    ]
  ],
  [
    { type: "object", properties: { x: number, y: number }, required: ["x", "y"] },
    { x: 1, y: 2 },
    { x: 1 },
    [
      zod(z.record(z.enum(["x", "y"]), z.number())),
      zod(z.object({ x: z.number() }).and(z.object({ y: z.number() }))),
      zod(z.object({ x: z.number(), y: z.number() }).readonly()),
      valibot(v.intersect([v.object({ x: v.number() }), v.object({ y: v.number() })]))
    ]
  ],
  [{ ...string, format: "hostname" }, "example.com", "a b", [zod(z.hostname())]],
  [{ ...string, pattern: "^[(?=]\\(?=" }, "((=", "x", [zod(z.string().regex(/^[(?=]\(?=/))]],
  [{ ...string, pattern: "^x.*" }, "xy", "y", [zod(z.string().startsWith("x"))]],
  ...[/^aa$/i, /^(?!b)/u, /(?<!^)a/u, /^(a)\1$/u, /^(?<first>a)/u, /^\p{L}{2}$/u].map((pattern) => [
    string,
    "aa",
    "b",
    [
      effect(S.String.check(S.isPattern(pattern))),
      zod(z.string().regex(pattern)),
      valibot(v.string(), v.regex(pattern)),
      ark(pattern)
    ]
  ])
].flatMap(([json, good, bad, schemas]) => schemas.map((schema) => ({ json, good, bad, schema })))

it.each(alike)("publishes $json, and enforces what it leaves out (%#)", async ({ json, good, bad, schema }) => {
  const { published, decode } = await probe(schema, { strict: true })
  expect(published.properties.a).toEqual(json)
  expect(await decode({ a: good })).toEqual({ value: { a: good } })
  expect(await decode({ a: bad })).toHaveProperty("miss")
  expect((await returning(schema, { a: good })).published.properties.a).toEqual(json)
  expect(await returning(schema, { a: bad })).toHaveProperty("error")
})

describe("a result", () => {
  const length = v.transform((text) => text.length)
  const long = z.string().min(3)
  const maybe = z.number().optional()
  const positive = v.pipe(v.number(), v.minValue(1))
  const orZero = v.fallback(positive, 0)
  const half = (key) => z.strictObject({ [key]: z.number() }).describe(key)

  it.each([
    ["a flag", zod(z.string().regex(/^[a-z]+$/i)), "ABC"],
    ["a flag among patterns", zod(z.string().regex(/^a$/m).regex(/b/).describe("said").optional()), "b\na"],
    ["a flag in a named schema", zod(z.string().regex(/^a.b$/s).meta({ id: "Flagged" }).min(1)), "a\nb"],
    ["a valibot flag", valibot(v.string(), v.regex(/^a$/i)), "A"],
    ["an ArkType flag", ark(/^a$/i), "A"],
    ["a pattern that counts units", zod(z.string().regex(/^.{2}$/)), "😀"],
    ["an ArkType pattern that counts units", ark(/^[^a][^a]$/), "😀"],
    ["a length in units", valibot(v.string(), v.length(2)), "😀"],
    ["exclusive branches", zod(z.xor([z.string().regex(/^a/i), z.string().regex(/^b/i)])), "A"],
    ["a decimal step", zod(z.number().multipleOf(0.01)), 19.99],
    ["an Effect decimal step", effect(S.Number.check(S.isMultipleOf(0.01))), 19.99],
    ["a lax URL", zod(z.url()), "https://example.com/a b"],
    ["a local time", valibot(v.string(), v.isoDateTime()), "2020-01-01T00:00"],
    ["a late trim", zod(long.trim()), " a "],
    ["a late trim of a named schema", zod(long.meta({ id: "Long" }).trim()), " a "],
    ["a change of case", zod(z.string().lowercase().toUpperCase()), "a"],
    ["an invalid default", zod(long.default("").describe("said")), undefined],
    ["an invalid catch", zod(long.catch("")), "a"],
    ["a missing unknown", zod(z.unknown()), undefined],
    ["strict halves", zod(half("x").and(half("y"))), { x: 1, y: 2 }],
    ["a transform", valibot(v.string(), v.minLength(1), length), "abc"],
    ["a conversion", valibot(v.string(), v.toNumber(), v.minValue(1)), "2"],
    ["a valibot trim", valibot(v.string(), v.minLength(6), v.trim()), "  a   "],
    ["a filter", valibot(v.array(v.number()), v.minLength(2), v.filterItems(Boolean)), [0, 1]],
    ["a map", valibot(v.array(v.number()), v.mapItems(String)), [1]],
    ["a clamp", valibot(v.number(), v.integer(), v.toMaxValue(0.5)), 1],
    ["a fallback", valibot(v.optional(v.fallback(v.pipe(v.number(), v.minValue(1)), 0))), -1],
    ["an undefined field", valibot(v.undefinedable(v.string())), undefined],
    ["an undefined value of a record", zod(z.record(z.enum(["a", "b"]), maybe)), { a: 1 }],
    ["an undefined element", zod(z.array(maybe).min(1).describe("said")), [undefined]],
    ["an undefined in a tuple", zod(z.tuple([maybe, z.string()], maybe)), [undefined, "a", undefined]],
    ["an undefined in a union", zod(z.array(z.string().or(maybe.readonly()))), [undefined]],
    ["an undefined in an intersection", zod(maybe.and(maybe)), undefined],
    ["an undefined in a named schema", zod(z.array(z.lazy(() => maybe.meta({ id: "Maybe" })))), [undefined]],
    ["an undefined after a pipe", zod(z.array(z.preprocess(() => undefined, maybe))), [1]],
    ["an undefined catch", zod(z.array(maybe.catch(undefined))), ["a"]],
    ["a missing unknown in a union", zod(z.unknown().nullable()), undefined],
    ["a valibot undefined element", valibot(v.array(v.optional(positive))), [undefined]],
    ["a valibot undefined in a tuple", valibot(v.strictTuple([v.undefinedable(v.string())])), [undefined]],
    ["a valibot undefined in a union", valibot(v.union([v.string(), v.optional(v.number())])), undefined],
    ["an undefined entry", valibot(v.record(v.string(), v.optional(v.number())), v.minEntries(1)), { k: undefined }],
    ["an Effect undefined element", effect(S.Array(S.UndefinedOr(S.Number))), [undefined]],
    ["an Effect undefined in a tuple", effect(S.Tuple([S.optional(S.Number)])), [undefined]],
    ["an Effect optional element", effect(S.Array(S.optional(S.Number))), [undefined]],
    ["an Effect undefined value", effect(S.Record(S.Literals(["a", "b"]), S.optional(S.Number))), { b: undefined }],
    ["a fallback in a tuple", valibot(v.tupleWithRest([orZero], v.fallback(positive, -1))), [-5, -5]],
    ["a fallback for other keys", valibot(v.objectWithRest({}, orZero)), { k: -1 }],
    ["a fallback in a union", valibot(v.union([v.string(), orZero])), -1],
    ["a fallback in an intersection", valibot(v.intersect([orZero, orZero])), -1],
    ["a fallback in a lazy schema", valibot(v.lazy(() => orZero)), -1],
    ["a fallback around a pipe", valibot(v.fallback(v.object({ n: positive }), { n: 0 })), null],
    ["a computed fallback", valibot(v.strictTuple([v.fallback(positive, () => 0)])), [-1]],
    ["a morph", ark(type("string").pipe((text) => text.length)), "abc"]
  ])("passes a client's check of its schema with %s", async (_, output, a) => {
    const { result, published } = await returning(output, { a })
    expect(new AjvJsonSchemaValidator().getValidator(published)(result.structuredContent)).toMatchObject({
      valid: true
    })
  })

  it.each([
    [zod(z.string().trim().min(3)), { ...string, minLength: 3 }],
    [zod(z.array(z.string().refine(Boolean)).default([])), { type: "array", items: string, default: [] }],
    [zod(z.array(maybe)), { type: "array", items: { anyOf: [number, { type: "null" }] } }],
    [zod(z.array(z.number().nullish())), { type: "array", items: { anyOf: [number, { type: "null" }] } }],
    [zod(z.array(maybe.nonoptional())), { type: "array", items: number }],
    [zod(z.array(maybe.default(1))), { type: "array", items: { ...number, default: 1 } }],
    [zod(z.record(z.enum(["b"]), maybe)), { type: "object", properties: { b: number } }],
    [valibot(v.array(v.optional(v.number(), 1))), { type: "array", items: { ...number, default: 1 } }],
    [valibot(v.fallback(v.array(v.string()), [])), { type: "array", items: string }],
    [zod(long.default("abc")), { ...string, minLength: 3, default: "abc" }],
    [valibot(v.string(), length, v.number(), v.minValue(1)), { ...number, minimum: 1 }],
    [
      valibot(v.number(), v.description("said"), v.minValue(1), v.brand("N")),
      { ...number, description: "said", minimum: 1 }
    ]
  ])("keeps the rules that it is sure to meet (%#)", async (output, json) => {
    expect((await returning(output, {})).published.properties.a).toEqual(json)
  })

  it("stays an object if its root is transformed", async () => {
    const reshaped = (change) => toStandardJsonSchema(v.pipe(v.object({ a: v.number() }), v.transform(change)))
    const { result, published } = await returning(
      reshaped(({ a }) => ({ b: a })),
      { a: 1 }
    )
    expect([published, result.structuredContent]).toEqual([{ type: "object", properties: {} }, { b: 1 }])
    expect(
      await returning(
        reshaped(() => 1),
        { a: 1 }
      )
    ).toHaveProperty("error.code", -32603)
  })
})

describe("a form's field", () => {
  const asking = async (schema, a, revision = "2025-11-25") =>
    (await open(revision, { items: [running(Ask.form("f", { message: "?", schema }))] })).converse(() => accept({ a }))
  const choices = { ...string, enum: ["x"] }

  it.each([
    [zod(z.email().meta({ title: "T", examples: ["e"], own: 1 })), { ...string, format: "email", title: "T" }, "x"],
    [zod(z.string().regex(/a/).regex(/b/).max(5).default("ab")), { ...string, maxLength: 5, default: "ab" }, "a"],
    [effect(S.Int.check(S.isGreaterThan(0), S.isMultipleOf(2))), { type: "integer", minimum: 1 }, 3],
    [valibot(v.number(), v.gtValue(0)), { ...number, minimum: 0 }, 0],
    [ark("string.uuid"), { ...string, description: "a UUID" }, "x"],
    [zod(z.literal(true)), { type: "boolean" }, false],
    [effect(S.Array(S.Literal("x")).check(S.isUnique())), { type: "array", items: choices }, ["x", "x"]],
    [{ type: "object", properties: { a: { const: "x", pattern: "x" } } }, choices, "y"]
  ])("has only the keywords of the specification, and the others are enforced (%#)", async (schema, field, bad) => {
    const { asked, error } = await asking(schema, bad)
    expect(asked[0].params.requestedSchema.properties.a).toEqual(field)
    expect(error).toMatchObject({ code: -32602 })
  })

  it.each([
    [z.string().default("x"), string],
    [z.boolean().default(true), { type: "boolean", default: true }]
  ])("has a default in 2025-06-18 only if it is a boolean (%#)", async (a, field) => {
    const { asked } = await asking(zod(a), undefined, "2025-06-18")
    expect(asked[0].params.requestedSchema.properties.a).toEqual(field)
  })
})

describe("a zod that cannot describe its schemas", () => {
  it.each([
    [zod3, "from zod 3, and zod 4.2 or later is needed"],
    [zod41, "from zod 4.1, and zod 4.2 or later is needed"],
    [mini, 'not "zod/mini"']
  ])("is refused with what to use instead (%#)", async (library, advice) => {
    for (const side of ["input", "output"]) {
      expect((await setupError({ items: [tool("t", { [side]: library.object({}) })] })).message).toContain(advice)
    }
  })

  it("works as zod/mini once it is wrapped as advised", async () => {
    const { decode } = await probe(mini.toJSONSchema(mini.object({ a: mini.number() })))
    expect(await decode({ a: "1" })).toEqual({ value: { a: 1 } })
  })
})
