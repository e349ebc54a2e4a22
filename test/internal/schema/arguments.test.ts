import { toStandardJsonSchema } from "@valibot/to-json-schema"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as S from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { keeping, probe, serve, tool } from "../../support/tools.ts"
import { revisions } from "../../support/wire.ts"

/** One schema, of each kind. Every field is optional. */
const kinds = {
  Effect: S.Struct({
    n: S.optional(S.Number),
    yes: S.optional(S.Boolean),
    text: S.optional(S.String),
    either: S.optional(S.Union([S.String, S.Number])),
    nullable: S.optional(S.NullOr(S.Number)),
    rows: S.optional(S.Array(S.Struct({ id: S.Number })))
  }),
  zod: z
    .object({
      n: z.number(),
      yes: z.boolean(),
      text: z.string(),
      either: z.union([z.string(), z.number()]),
      nullable: z.number().nullable(),
      rows: z.array(z.object({ id: z.number() }))
    })
    .partial(),
  valibot: toStandardJsonSchema(
    v.partial(
      v.object({
        n: v.number(),
        yes: v.boolean(),
        text: v.string(),
        either: v.union([v.string(), v.number()]),
        nullable: v.nullable(v.number()),
        rows: v.array(v.object({ id: v.number() }))
      })
    )
  ),
  "JSON Schema": {
    type: "object",
    properties: {
      n: { type: "number" },
      yes: { type: "boolean" },
      text: { type: "string" },
      either: { type: ["string", "number"] },
      nullable: { anyOf: [{ type: "number" }, { type: "null" }] },
      rows: { type: "array", items: { $ref: "#/$defs/row" } }
    },
    $defs: { row: { type: "object", properties: { id: { type: "number" } }, required: ["id"] } }
  }
}

describe.each(Object.entries(kinds))("%s", (_, schema) => {
  it.each([
    [
      { n: "5", yes: "false" },
      { n: 5, yes: false }
    ],
    [{ rows: '[{"id":"1"}]' }, { rows: [{ id: 1 }] }],
    [{ rows: ['{"id":1}'] }, { rows: [{ id: 1 }] }],
    ['{"n":1}', { n: 1 }],
    [{ n: null, text: null, nullable: null }, { nullable: null }],
    [
      { n: "5", text: "5", either: "5" },
      { n: 5, text: "5", either: "5" }
    ]
  ])("repairs %j, unless the tool is strict", async (sent, value) => {
    expect(await (await probe(schema)).decode(sent)).toEqual({ value })
    expect(await (await probe(schema, { strict: true })).decode(sent)).not.toHaveProperty("value")
  })

  it("refuses what has no one reading", async () => {
    const { decode } = await probe(schema)
    const unreadable = [" ", "0x10", "NaN", "1e999", "9007199254740993", '"5"', "true"].map((n) => ({ n }))
    for (const sent of [...unreadable, { yes: "1" }, { text: 5.5 }, { rows: [{ id: null }] }, { rows: '{"id":1}' }]) {
      expect(await decode(sent), JSON.stringify(sent)).toHaveProperty("miss")
    }
  })

  it("refuses a number that JSON reads as infinite", async () => {
    const { send, inbox } = await probe(schema)
    send('{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"probe","arguments":{"n":1e999}}}')
    // valibot's `number()` takes infinities by design.
    expect((await inbox.reply(1)).result.isError).toBe(schema === kinds.valibot ? undefined : true)
  })

  it("reads absent and null arguments as empty", async () => {
    const { decode } = await probe(schema, { strict: true })
    expect([await decode(undefined), await decode(null)]).toEqual([{ value: {} }, { value: {} }])
  })

  it("drops unknown keys at every depth, those of Object.prototype too", async () => {
    const all = { n: 1, yes: true, text: "", either: 1, nullable: null }
    const sent = { ...all, ...JSON.parse('{"__proto__":{"n":1},"constructor":1,"rows":[{"id":1,"extra":2}]}') }
    expect(await (await probe(schema)).decode(sent)).toStrictEqual({ value: { ...all, rows: [{ id: 1 }] } })
  })

  it("names the path of the first miss, and never the value", async () => {
    const rows = [{ id: 1 }, ...Array.from({ length: 1000 }, () => ({ id: "hunter2" }))]
    const { miss } = await (await probe(schema)).decode({ rows })
    expect(miss).toMatch(/^rows\[1\]\.id: [\w :]*number$/)
  })
})

describe("a miss", () => {
  it.each(revisions)("is a result from 2025-11-25 and an error before, in %s", async (revision) => {
    const peer = await serve({ items: [tool("t", { input: kinds.Effect })] }, { revision })
    const { result, error } = await peer.call("t", { n: "x" })
    const text = "Invalid arguments for t: n: Expected number"
    if (revision >= "2025-11-25") expect(result).toMatchObject({ isError: true, content: [{ type: "text", text }] })
    else expect(error).toMatchObject({ code: -32602, message: text })
  })

  it.each([[[]], [5], ["text"]])("is -32602 for the arguments %j", async (sent) => {
    expect(await (await probe(undefined)).decode(sent)).toMatchObject({ error: { code: -32602 } })
  })

  it.each([
    ["zod", z.strictObject({})],
    ["valibot", toStandardJsonSchema(v.strictObject({}))],
    ["JSON Schema", { type: "object", additionalProperties: false }]
  ])("names an unknown key that %s forbids, cut short and on one line", async (_, schema) => {
    const { miss } = await (await probe(schema)).decode({ [`extra\n${"k".repeat(5000)}`]: "hunter2" })
    expect(miss).toMatch(/^.*extra.{0,600}$/)
    expect(miss).not.toContain("hunter2")
  })

  it.each([
    ["hunter2", (value) => `${value} is taken`, "a: Does not match the schema"],
    [123456, (value) => `${value} is taken`, "a: Does not match the schema"],
    ["hunter2", () => "Not received yet", "a: Not received yet"]
  ])("passes on a Standard Schema's own message only if it does not quote %j", async (a, word, miss) => {
    const schema = z.object({ a: z.any().refine(() => false, { error: ({ input }) => word(input) }) })
    expect(await (await probe(schema)).decode({ a })).toEqual({ miss })
  })

  it.each([
    ["Effect", (see) => S.Struct({ rows: S.Array(S.Number.check(S.makeFilter(see))) })],
    ["zod", (see) => z.object({ rows: z.array(z.number().refine(see)) })]
  ])("stops %s from looking further", async (_, make) => {
    const seen = new Set()
    const { decode } = await probe(make((n) => seen.add(n).has(n)))
    expect(await decode({ rows: [1, true, 3] })).toHaveProperty("miss")
    expect([...seen]).toEqual([1])
  })
})

describe("repair", () => {
  it("follows the tag of a union, and leaves an untagged one alone", async () => {
    const tagged = S.Union([S.TaggedStruct("N", { x: S.Number }), S.TaggedStruct("T", { x: S.String })])
    const untagged = S.Union([S.Struct({ x: S.Number }), S.Struct({ x: S.Boolean })])
    const { decode } = await probe(S.Struct({ tagged, untagged: S.optional(untagged) }))
    expect(await decode({ tagged: { _tag: "N", x: "1" } })).toEqual({ value: { tagged: { _tag: "N", x: 1 } } })
    expect(await decode({ tagged: { _tag: "T", x: "" }, untagged: { x: "1" } })).toHaveProperty("miss")
  })

  it("gives a field its default in place of null", async () => {
    const { decode } = await probe(S.Struct({ n: S.Number.pipe(S.withDecodingDefault(Effect.succeed(5))) }))
    expect(await decode({ n: null })).toEqual({ value: { n: 5 } })
  })

  it("holds JSON text to maxDepth", async () => {
    const { decode } = await probe(S.Struct({ a: S.Array(S.Unknown) }))
    // The envelope, the params and the arguments are three of the 128 levels.
    const nested = (levels) => "[".repeat(levels) + "]".repeat(levels)
    expect(await decode({ a: nested(125) })).toHaveProperty("value")
    expect(await decode({ a: nested(126) })).toHaveProperty("miss")
  })
})

describe("keys that Object.prototype has", () => {
  it.each([
    ["a record", S.Record(S.String, S.Number)],
    ["a struct", S.Struct({ ["__proto__"]: S.Number, constructor: S.Number, toString: S.optional(S.Number) })],
    ["JSON Schema", { type: "object", additionalProperties: { type: "number" } }]
  ])("stay plain data in %s, through repair", async (_, schema) => {
    const { value } = await (await probe(schema)).decode(JSON.parse('{"__proto__":1,"constructor":"2"}'))
    expect(JSON.stringify(value)).toBe('{"__proto__":1,"constructor":2}')
  })

  it.each([
    ["a struct", S.Struct({ constructor: S.Unknown })],
    ["JSON Schema", { type: "object", required: ["constructor"] }]
  ])("do not stand in for a required key of %s", async (_, schema) => {
    expect(await (await probe(schema)).decode({})).toEqual({ miss: "constructor: Missing key" })
  })
})

it("gives an Effect Schema its services, to decode and to encode", async () => {
  const Prefix = Context.Service<string>("Prefix")
  const prefixed = SchemaGetter.transformEffect((text) => Effect.map(Prefix, (prefix) => prefix + text))
  const schema = S.Struct({ a: S.String.pipe(S.decode({ decode: prefixed, encode: prefixed })) })
  const items = [tool("t", { input: schema, output: schema, handler: Effect.succeed })]
  const peer = await serve({ items }, { services: Layer.succeed(Prefix, ">") })
  expect((await peer.call("t", { a: "x" })).result.structuredContent).toEqual({ a: ">>x" })
})

it("drops unknown keys for a library that keeps them, and refuses those that it forbids", async () => {
  const inner = { type: "object", properties: { id: {} } }
  const closed = { ...inner, additionalProperties: false }
  const { decode } = await probe(keeping({ type: "object", properties: { inner, closed } }))
  const sent = { id: 1, extra: 2 }
  const value = { inner: { id: 1 }, closed: { id: 1 } }
  expect(await decode({ inner: sent, closed: { id: 1 }, extra: 2 })).toEqual({ value })
  expect((await decode({ inner: sent, closed: sent })).miss).toMatch(/^closed\.extra: Unexpected key/)
})

describe("asynchronous code in a zod schema", () => {
  it.each([
    ["refine", (code) => z.string().refine(code)],
    ["superRefine", (code) => z.string().superRefine(code)],
    ["check", (code) => z.string().check(code)],
    ["transform", (code) => z.string().transform(code)],
    ["preprocess", (code) => z.preprocess(code, z.string())],
    ["lazy", (code) => z.lazy(() => z.string().refine(code))],
    ["a union", (code) => z.union([z.number(), z.string().refine(code).optional()])]
  ])("runs once, and its rejection costs one request, in %s", async (_, make) => {
    let runs = 0
    const { decode } = await probe(z.object({ a: make(() => Promise.reject(new Error(`run ${++runs}`))) }))
    expect(await decode({ a: "x" })).toMatchObject({ error: { code: -32603 } })
    expect(runs).toBe(1)
  })
})

describe("the work of checking raw JSON Schema", () => {
  const unionOf = (kinds) => ({
    type: "object",
    properties: { a: { $ref: "#/$defs/node" } },
    $defs: {
      node: {
        anyOf: kinds.map((kind) => ({
          type: "object",
          properties: { children: { type: "array", items: { $ref: "#/$defs/node" } }, kind }
        }))
      }
    }
  })
  const tree = (levels, leaf) => (levels === 0 ? leaf : { children: [tree(levels - 1, leaf)], kind: "column" })

  it("does not double with each level of a tagged union", async () => {
    const { decode } = await probe(unionOf([{ const: "row" }, { enum: ["column"] }]), { strict: true })
    expect(await decode({ a: tree(60, {}) })).toEqual({ value: { a: tree(60, {}) } })
    expect((await decode({ a: tree(60, { children: 1 }) })).miss).toMatch(/^a\.kind: /)
  })

  it("is given up where it would, and the next call is served", async () => {
    const { decode } = await probe(unionOf([{ pattern: "row" }, { pattern: "column" }]))
    expect(await decode({ a: tree(60, {}) })).toEqual({ miss: "Nested too deeply to check against a union" })
    expect(await decode({ a: tree(5, {}) })).toHaveProperty("value")
  })

  it("finds equal elements among many, whatever the order of their keys", async () => {
    const { decode } = await probe({ type: "object", properties: { a: { uniqueItems: true } } })
    const many = Array.from({ length: 20_000 }, (_, index) => [index])
    expect(await decode({ a: [...many, 1, "1"] })).toHaveProperty("value")
    expect(await decode({ a: [{ x: 1, y: 2 }, ...many, { y: 2, x: 1 }] })).toEqual({
      miss: "a: must NOT have duplicate items"
    })
  })
})
