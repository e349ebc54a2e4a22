import { toStandardJsonSchema } from "@valibot/to-json-schema"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { probe, setupError, tool } from "../../support/tools.ts"

const said = { description: "said" }
const positive = S.isGreaterThan(0)
const custom = S.makeFilter(() => true)
const number = { type: "number" }
const point = { type: "object", properties: { x: number }, required: ["x"] }
class Point extends S.Class<Point>("Point")({ x: S.Number }) {}

const publishedOf = async (input) => (await probe(input)).published
const fieldOf = async (a) => (await publishedOf(S.Struct({ a }))).properties.a

describe("the root of an input", () => {
  it.each([
    ["no schema", undefined],
    ["an empty struct", S.Struct({})],
    ["a record of anything", S.Record(S.String, S.Unknown)],
    ["an empty zod object", z.object({})]
  ])("has a type and properties for %s", async (_, input) => {
    expect(await publishedOf(input)).toEqual({ type: "object", properties: {} })
  })

  it.each([
    ["a class", Point],
    ["a named struct", S.Struct({ x: S.Number }).annotate({ identifier: "Point" })],
    ["a named zod object", z.object({ x: z.number() }).meta({ id: "Point" })],
    ["a lazy valibot object", toStandardJsonSchema(v.lazy(() => v.object({ x: v.number() })))]
  ])("is inlined, with no dialect and no definitions, for %s", async (_, input) => {
    expect(await publishedOf(input)).toEqual(point)
  })

  it("keeps a definition for recursion alone, under an object", async () => {
    const Tree = S.Struct({ at: Point, kids: S.Array(S.suspend(() => Tree)) })
    const { type, properties, $defs } = await publishedOf(Tree)
    expect([type, properties.at]).toEqual(["object", point])
    expect(Object.keys($defs).map((name) => `#/$defs/${name}`)).toEqual([properties.kids.items.$ref])
  })

  it("inlines a named zod schema beside a recursive one", async () => {
    const Chain = z.object({ next: z.lazy(() => Chain).optional() }).meta({ id: "Chain" })
    const at = z.object({ x: z.number() }).meta({ id: "At" })
    const { properties, $defs } = await publishedOf(z.object({ at: at.describe("said"), chain: Chain }))
    expect(properties.at).toEqual({ ...point, ...said })
    expect(Object.keys($defs)).toEqual(["Chain"])
  })

  it("is as it was given for raw JSON Schema", async () => {
    const given = {
      $schema: "http://json-schema.org/draft-07/schema#",
      type: "object",
      definitions: { point },
      "x-own": 1
    }
    expect(await publishedOf(given)).toEqual(given)
  })

  it("spells a boolean property as an object, which clients insist on", async () => {
    const { properties } = await publishedOf({ type: "object", properties: { any: true, none: false } })
    expect(properties).toEqual({ any: {}, none: { not: {} } })
  })
})

describe("a field of an Effect Schema", () => {
  it.each([
    ["a number", S.Number.check(positive), { ...number, exclusiveMinimum: 0 }],
    ["an optional field", S.optional(S.Number), number],
    ["a nullish field", S.NullishOr(S.Number), { anyOf: [number, { type: "null" }] }],
    ["a date", S.Date, { type: "string", format: "date-time" }],
    ["a DateTime", S.DateTimeUtc, { type: "string", format: "date-time" }],
    ["a tuple", S.Tuple([S.Number]), { type: "array", prefixItems: [number], items: number, minItems: 1, maxItems: 1 }],
    ["an array of anything", S.Array(S.Unknown), { type: "array", items: {} }],
    ["a custom format", S.String.check(custom).annotate({ format: "email" }), { type: "string", format: "email" }],
    ["a pattern with a flag", S.String.check(S.isPattern(/^a$/i)), { type: "string" }],
    [
      "a noted default",
      S.Number.pipe(S.withDecodingDefault(Effect.succeed(5))).annotate({ default: 5 }),
      { ...number, default: 5 }
    ],
    ["a default of another type", S.FiniteFromString.annotate({ default: 5 }), { type: "string" }]
  ])("is plain for %s", async (_, field, expected) => {
    expect(await fieldOf(field)).toEqual(expected)
  })

  it("has no format for a date that is a number", async () => {
    expect(await fieldOf(S.DateFromMillis)).not.toHaveProperty("format")
  })

  it.each([
    ["before a check", S.Number.annotate(said).check(positive)],
    ["after a check", S.Number.check(positive).annotate(said)],
    ["over an earlier one", S.Number.annotate({ description: "old" }).check(positive).annotate(said)],
    ["after a custom check", S.String.check(custom).annotate(said)],
    ["after a struct's custom check", S.Struct({ x: S.Number }).check(custom).annotate(said)],
    ["between the checks of a transformation", S.FiniteFromString.annotate(said).check(positive)],
    [
      "over that of the encoded form",
      S.NonEmptyString.annotate({ description: "old" }).pipe(S.decodeTo(S.Trim)).annotate(said)
    ],
    ["inside optional", S.optional(S.Number.annotate(said))],
    ["outside optional", S.optional(S.Number).annotate(said)],
    ["on the key", S.Date.annotateKey(said)],
    ["on a date", S.Date.annotate(said)],
    ["on a class", Point.annotate(said)],
    ["on a Redacted", S.Redacted(S.String).annotate(said)]
  ])("keeps a description written %s", async (_, field) => {
    const published = await fieldOf(field)
    expect(published).toMatchObject(said)
    expect(published).not.toHaveProperty("allOf")
  })
})

describe("x-mcp-header", () => {
  const header = { "x-mcp-header": "Region" }

  it.each([
    ["an annotation", S.Struct({ a: S.optional(S.NonEmptyString.annotate(header)) })],
    ["a key's annotation", S.Struct({ a: S.String.annotateKey(header) })],
    ["a transformation", S.Struct({ a: S.Trim.annotate(header) })],
    ["a named zod schema", z.object({ a: z.string().meta({ id: "Region", ...header }) })]
  ])("is published from %s", async (_, input) => {
    expect((await publishedOf(input)).properties.a).toMatchObject({ type: "string", ...header })
  })
})

describe("InvalidToolSchema", () => {
  it.each([
    ["a union at the root", S.Union([Point, S.Struct({ y: S.Number })]), /union.*under a key/],
    [
      "a zod union at the root",
      z.union([z.object({ x: z.number() }), z.object({ y: z.number() })]),
      /union.*under a key/
    ],
    ["a string at the root", S.String, /must describe an object/],
    ["a bare record of fields", { a: S.String }, /Schema\.Struct/],
    ["a bare record of zod fields", { a: z.string() }, /z\.object/],
    ["an Effect Schema inside JSON Schema", { type: "object", properties: { a: S.String } }, /"a" holds a schema/],
    ["a zod schema inside JSON Schema", { type: "object", properties: { a: z.string() } }, /"a" holds a schema/],
    ["valibot without its JSON Schema", v.object({}), /toStandardJsonSchema/],
    ["a zod date, which no JSON passes", z.object({ a: z.date() }), /Date cannot be represented/],
    ["a wrong keyword", { type: "object", required: "a" }, /required must be array/],
    ["a dangling reference", { type: "object", properties: { a: { $ref: "#/$defs/none" } } }, /#\/\$defs\/none/],
    ["an unknown dialect", { $schema: "http://json-schema.org/draft-04/schema#", type: "object" }, /\$schema/],
    ["a header inside an array", S.Struct({ a: S.Array(S.String.annotate({ "x-mcp-header": "A" })) }), /x-mcp-header/],
    ["null", null, /not an Effect Schema/]
  ])("refuses %s", async (_, input, message) => {
    const error = await setupError({ items: [tool("t", { input })] })
    expect(error).toMatchObject({ _tag: "InvalidToolSchema", tool: "t", message: expect.stringMatching(message) })
  })

  it.each([null, { type: "text" }])("names the output when that is %j", async (output) => {
    expect((await setupError({ items: [tool("t", { output })] })).message).toMatch(/^Tool "t": its output schema/)
  })
})
