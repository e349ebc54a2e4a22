import { toStandardJsonSchema } from "@valibot/to-json-schema"
import { type } from "arktype"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { compile, decodeLeniently } from "../../../src/internal/schema/compile.ts"
import { repair } from "../../../src/internal/schema/repair.ts"
import { probe } from "../../support/tools.ts"

const effect = (a) => S.Struct({ a: S.optional(a) })
const zod = (a) => z.object({ a: a.optional() })
const valibot = (a) => toStandardJsonSchema(v.object({ a: v.optional(a) }))
const ark = (a) => type({ "a?": a })
/** A date whose rule is not published. */
const day = z
  .string()
  .refine((text) => text !== "")
  .meta({ format: "date" })
const raw = (a) => ({ type: "object", properties: { a } })

describe('"" for an optional field', () => {
  it.each([
    ["an Effect number", effect(S.Number)],
    ["an Effect date", effect(S.Date)],
    ["a number in a string", effect(S.BigInt)],
    ["a nullable number", zod(z.number().nullable())],
    ["a zod date", zod(z.iso.date())],
    ["a zod time", zod(z.iso.time())],
    ["a zod time with seconds", zod(z.iso.time({ precision: 0 }))],
    ["a local zod date and time", zod(z.iso.datetime({ local: true }))],
    ["a valibot time", valibot(v.pipe(v.string(), v.isoTime()))],
    ["a coerced number", zod(z.coerce.number())],
    ["a valibot date", valibot(v.pipe(v.string(), v.isoDate()))],
    ["a choice", zod(z.enum(["x"]))],
    ["a valibot boolean", valibot(v.boolean())],
    ["an intersection", toStandardJsonSchema(v.intersect([v.object({}), v.object({ a: v.optional(v.number()) })]))],
    ["an ArkType array", ark("string[]")],
    ["a raw object", raw({ type: "object" })]
  ])("is absent for %s, unless the tool is strict or destroys", async (_, schema) => {
    expect(await (await probe(schema)).decode({ a: "" })).toStrictEqual({ value: {} })
    expect(await (await probe(schema, { strict: true })).decode({ a: "" })).toHaveProperty("miss")
    const destroying = await probe(schema, { annotations: { destructiveHint: true } })
    expect(await destroying.decode({ a: "" })).toHaveProperty("miss")
  })

  it.each([
    ["a zod length", zod(z.string().min(1))],
    ["an Effect length", effect(S.NonEmptyString)],
    ["an ArkType length", ark("string > 0")],
    ["an id or a name", zod(z.union([z.number(), z.enum(["me"]), z.string().min(1)]))],
    ["a custom check", effect(S.String.check(S.makeFilter((text) => text !== "")))],
    ["a URL", zod(z.url())],
    ["a pattern with a flag", zod(z.string().regex(/^x$/i))],
    ["a valibot email", valibot(v.pipe(v.string(), v.email()))],
    ["a raw length", raw({ type: "string", minLength: 1 })],
    ["a raw pattern", raw({ type: "string", pattern: "^[\\w-.]+$" })]
  ])("is refused for free text with %s, and is an empty box in a form", async (_, schema) => {
    expect((await (await probe(schema)).decode({ a: "" })).miss).toMatch(/^a: /)
    const codec = await Effect.runPromise(compile(schema, "input"))
    expect(await Effect.runPromise(decodeLeniently(codec, { a: "" }, 8))).toStrictEqual({})
  })

  it("is refused for free text at any depth, while other fields are repaired", async () => {
    const row = z.object({ owner: z.string().min(1).optional(), n: z.number().optional() })
    const { decode } = await probe(z.object({ rows: z.array(row) }))
    expect((await decode({ rows: '[{"n":""},{"owner":""}]' })).miss).toMatch(/^rows\[1\]\.owner: /)
  })

  it.each([{ type: "string" }, { enum: ["", "x"] }, { type: ["number", "string"] }, { format: "date" }, {}])(
    "stays for %j while another field is repaired",
    async (a) => {
      const { decode } = await probe({ type: "object", properties: { a, n: { type: "number" } } })
      expect(await decode({ a: "", n: "1" })).toEqual({ value: { a: "", n: 1 } })
    }
  )

  it("is refused for a required field, and for an element", async () => {
    const { decode } = await probe(z.object({ a: z.number(), list: z.array(z.number()).optional() }))
    expect((await decode({ a: "" })).miss).toMatch(/^a: /)
    expect((await decode({ a: 1, list: [""] })).miss).toMatch(/^list\[0\]: /)
  })

  it("is dropped from every row in one repair", async () => {
    let checks = 0
    const row = z.object({ a: day.optional(), b: day.optional(), note: z.string().optional() })
    const { decode } = await probe(z.object({ first: z.any().refine(() => ++checks), rows: z.array(row) }))
    const rows = Array.from({ length: 100 }, () => ({ a: "", b: "", note: "" }))
    expect(await decode({ first: 1, rows })).toEqual({ value: { first: 1, rows: rows.map(() => ({ note: "" })) } })
    expect(checks).toBe(3)
  })

  it("is repaired for 16 fields with unpublished rules, and not for 17", async () => {
    const keys = Array.from({ length: 17 }, (_, index) => `k${index}`)
    const { decode } = await probe(z.object(Object.fromEntries(keys.map((key) => [key, day.optional()]))))
    const blanks = (count) => Object.fromEntries(keys.slice(0, count).map((key) => [key, ""]))
    expect(await decode(blanks(16))).toEqual({ value: {} })
    expect((await decode(blanks(17))).miss).toMatch(/^k16: /)
  })
})

describe("a number where only a string fits", () => {
  describe.each([
    ["Effect", effect(S.String)],
    ["zod", zod(z.string().nullable())],
    ["valibot", valibot(v.string())],
    ["ArkType", ark("string")],
    ["JSON Schema", raw({ type: "string" })]
  ])("in %s", (_, schema) => {
    it("is its digits", async () => {
      const { decode } = await probe(schema)
      for (const a of [7, 0, -7, Number.MAX_SAFE_INTEGER]) expect(await decode({ a })).toEqual({ value: { a: `${a}` } })
    })

    it("is refused if it may have lost digits", async () => {
      const { decode } = await probe(schema)
      for (const a of [1.1, 2 ** 53, 1e21, true]) expect(await decode({ a })).toHaveProperty("miss")
    })
  })

  it.each([
    [effect(S.Array(S.String)), [1, "b"], ["1", "b"]],
    [effect(S.BigInt), 5, 5n],
    [zod(z.enum(["1", "2"])), 2, "2"],
    [zod(z.record(z.string(), z.string())), { k: 1 }, { k: "1" }]
  ])("is repaired at any depth (%#)", async (schema, a, value) => {
    expect(await (await probe(schema)).decode({ a })).toEqual({ value: { a: value } })
  })

  it.each([
    ["a date", effect(S.Date)],
    ["base64", effect(S.Uint8ArrayFromBase64)],
    ["a union that takes other numbers", zod(z.union([z.string(), z.number().max(5)]))]
  ])("is refused for %s", async (_, schema) => {
    expect(await (await probe(schema)).decode({ a: 2024 })).toHaveProperty("miss")
  })
})

describe("an object that is built from parts", () => {
  const n = { type: "object", properties: { n: { type: "number" } } }
  const s = { type: "object", properties: { s: { type: "string" } } }
  const tagged = (tag, { properties }) => ({ properties: { tag: { const: tag }, ...properties }, required: ["tag"] })
  const either = { oneOf: [{ required: ["s"] }, { required: ["t"] }] }
  const within = (a) => probe({ ...raw(a), $defs: { n, s, both: { nullable: true, allOf: [n, s] } } })

  it.each([
    ["allOf", { allOf: [n, s] }],
    ["allOf beside properties", { ...n, allOf: [s] }],
    ["references", { allOf: [{ $ref: "#/$defs/n" }, { allOf: [{ $ref: "#/$defs/s" }] }] }],
    ["a reference beside properties", { ...n, $ref: "#/$defs/s" }],
    ["a nullable allOf", { type: "object", nullable: true, allOf: [n, s] }],
    ["nested nullables", { nullable: true, allOf: [{ $ref: "#/$defs/both" }, { description: "said" }] }],
    ["a field in two parts", { allOf: [{ properties: { n: { minimum: 1 }, s: {} } }, n, s] }],
    ["a tagged union", { allOf: [n, { oneOf: [tagged("x", s), tagged("y", {})] }] }],
    ["a union without tags", { ...n, allOf: [s, either] }]
  ])("is repaired with %s", async (_, a) => {
    const { decode } = await within({ ...a, properties: { tag: {}, ...a.properties } })
    expect((await decode({ a: { tag: "x", n: "", s: 7 } })).value?.a).toSatisfy(
      (got) => got?.s === "7" && !("n" in got)
    )
    expect(await decode({ a: '{"tag":"x","n":"1","s":""}' })).toMatchObject({ value: { a: { n: 1, s: "" } } })
  })

  it("is repaired at the root, and in an array", async () => {
    const list = { allOf: [{ type: "array" }, { items: { allOf: [{ minLength: 1 }, { type: "string" }] } }] }
    const { decode } = await probe({ type: "object", allOf: [n, raw(list)] })
    expect(await decode({ n: "", a: [7] })).toEqual({ value: { a: ["7"] } })
  })

  it("keeps a field that any part requires", async () => {
    const { decode } = await within({ allOf: [n, { required: ["n"] }] })
    expect(await decode({ a: { n: "" } })).toEqual({ miss: "a.n: must be number" })
  })

  it.each([
    [{ nullable: true, allOf: [n, s] }, { a: null }],
    [{ allOf: [{ $ref: "#/$defs/both" }, s] }, {}]
  ])("keeps null only if every part takes it (%#)", async (a, kept) => {
    const { decode } = await probe({
      type: "object",
      properties: { a, ...n.properties },
      $defs: { both: { nullable: true, allOf: [n, s] } }
    })
    expect(await decode({ a: null, n: "1" })).toEqual({ value: { ...kept, n: 1 } })
  })

  it("is repaired where its parts recur", async () => {
    const next = (part) => ({ properties: { ...part.properties, next: { $ref: "#" } } })
    const { decode } = await probe({ type: "object", allOf: [next(n), next(s)] })
    const nested = (leaf) => ({ next: { next: { next: leaf } } })
    expect(await decode(nested({ n: "", s: 7 }))).toEqual({ value: nested({ s: "7" }) })
  })
})

it("gives an integer's digits to a date that is published as a plain string", async () => {
  const { decode } = await probe(valibot(v.pipe(v.string(), v.toDate())))
  expect(await decode({ a: 2024 })).toEqual({ value: { a: new Date("2024") } })
})

it.each(["1000", "4294967294"])("keeps the integer key %s of an object that it mends, and adds none", (key) => {
  const mended = repair(raw({ type: "number" }), { a: "1", [key]: null }, 8)
  expect(Object.entries(mended)).toEqual([
    [key, null],
    ["a", 1]
  ])
})
