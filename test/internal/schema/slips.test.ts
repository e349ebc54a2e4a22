/** An argument reaches its handler with the meaning that it was sent with, or the call is refused. */
import { toStandardJsonSchema } from "@valibot/to-json-schema"
import { type } from "arktype"
import * as AiTool from "effect/ai/Tool"
import * as AiToolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as Getter from "effect/SchemaGetter"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { compile, decodeLeniently } from "../../../src/internal/schema/compile.ts"
import { finderOf, maxRemembered } from "../../../src/internal/schema/slips.ts"
import * as Prompt from "../../../src/Prompt.ts"
import * as Toolkit from "../../../src/Toolkit.ts"
import { clients, connectClient } from "../../support/clients.ts"
import { listen } from "../../support/http.ts"
import * as Api from "../../support/restApi.ts"
import { probe, serve, tool } from "../../support/tools.ts"
import { request, textOf } from "../../support/wire.ts"

const rawJob = { type: "object", properties: { id: { type: "string" }, dryRun: { type: "boolean" } }, required: ["id"] }
const rawOther = { type: "object", properties: { name: { type: "string" }, dry_run: {} }, required: ["name"] }
const effectJob = { id: S.String, dryRun: S.optional(S.Boolean) }

/** In each kind: an object with an optional `dryRun`, one that allows other keys too, and ways to nest them. */
const kinds = {
  Effect: {
    job: S.Struct(effectJob),
    open: S.StructWithRest(S.Struct(effectJob), [S.Record(S.String, S.Unknown)]),
    other: S.Struct({ name: S.String, dry_run: S.optional(S.Unknown) }),
    record: S.Record(S.String, S.Unknown),
    object: S.Struct,
    list: S.Array,
    map: (value) => S.Record(S.String, value),
    union: (...members) => S.Union(members)
  },
  zod: {
    job: z.object({ id: z.string(), dryRun: z.boolean().optional() }),
    open: z.looseObject({ id: z.string(), dryRun: z.boolean().optional() }),
    other: z.object({ name: z.string(), dry_run: z.any().optional() }),
    record: z.record(z.string(), z.any()),
    object: z.object,
    list: z.array,
    map: (value) => z.record(z.string(), value),
    union: (...members) => z.union(members)
  },
  valibot: {
    job: v.object({ id: v.string(), dryRun: v.optional(v.boolean()) }),
    open: v.looseObject({ id: v.string(), dryRun: v.optional(v.boolean()) }),
    other: v.object({ name: v.string(), dry_run: v.optional(v.any()) }),
    record: v.record(v.string(), v.any()),
    object: v.object,
    list: v.array,
    map: (value) => v.record(v.string(), value),
    union: (...members) => v.union(members),
    root: toStandardJsonSchema
  },
  ArkType: {
    job: type({ id: "string", "dryRun?": "boolean" }),
    open: type({ id: "string", "dryRun?": "boolean", "[string]": "unknown" }),
    other: type({ name: "string", "dry_run?": "unknown" }),
    record: type("Record<string, unknown>"),
    object: type,
    list: (item) => item.array(),
    map: (value) => type({ "[string]": value }),
    union: (a, b) => a.or(b)
  },
  "JSON Schema": {
    job: rawJob,
    open: { ...rawJob, additionalProperties: true },
    other: rawOther,
    record: { type: "object" },
    object: (properties) => ({ type: "object", properties, required: Object.keys(properties), $defs: { rawJob } }),
    list: () => ({ type: "array", items: { allOf: [{ $ref: "#/$defs/rawJob" }] } }),
    map: (value) => ({ type: "object", additionalProperties: value }),
    union: (...anyOf) => ({ anyOf })
  }
}

const misspelt = { id: "1", dry_run: true }
const n8n = { sessionId: "s", action: "sendMessage", chatInput: "Hello", toolCallId: "c" }
const refusal = /dry_run: Unexpected key\. The declared keys are (?:id, dryRun|dryRun, id)$/

describe.each(Object.entries(kinds))("an undeclared key in %s", (_, kind) => {
  const { job, open, other, record, object, list, map, union, root = (schema) => schema } = kind
  const decode = async (schema, args, options?) => (await probe(root(schema), options)).decode(args)

  it.each([{}, { strict: true }])("is refused while an optional one is left out, with %j", async (options) => {
    expect((await decode(job, misspelt, options)).miss).toMatch(refusal)
    for (const [schema, a, path] of [
      [job, misspelt, "a"],
      [list(job), [{ id: "0" }, misspelt], "a[1]"],
      [map(job), { key: misspelt }, "a.key"],
      [union(other, job), misspelt, "a"]
    ]) {
      const { miss } = await decode(object({ a: schema }), { a }, options)
      expect(miss).toMatch(refusal)
      expect(miss.startsWith(`${path}.dry_run`)).toBe(true)
    }
  })

  it("is refused when repair uncovers it, or leaves the optional one out", async () => {
    expect((await decode(object({ a: job }), { a: JSON.stringify(misspelt) })).miss).toMatch(refusal)
    for (const dryRun of [null, ""]) expect((await decode(job, { ...misspelt, dryRun })).miss).toMatch(refusal)
  })

  it("is refused if it is an optional one that is left out of another object", async () => {
    const schema = object({ a: job })
    expect((await decode(schema, { a: { id: "1" }, dry_run: true })).miss).toMatch(/^dry_run: Unexpected key/)
    expect(await decode(schema, { a: { id: "1" }, note: true })).toEqual({ value: { a: { id: "1" } } })
  })

  it("is dropped if nothing is left out, unless the tool is strict", async () => {
    const sent = { ...misspelt, dryRun: false }
    expect(await decode(job, sent)).toEqual({ value: { id: "1", dryRun: false } })
    expect((await decode(job, sent, { strict: true })).miss).toMatch(refusal)
  })

  it("is dropped if n8n has added it, unless the tool is strict", async () => {
    expect(await decode(job, { id: "1", ...n8n })).toEqual({ value: { id: "1" } })
    expect((await decode(job, { ...n8n, ...misspelt })).miss).toMatch(refusal)
    expect((await decode(job, { id: "1", action: "x" })).miss).toMatch(/^action: /)
    expect((await decode(object({ a: job }), { a: { id: "1", ...n8n } })).miss).toMatch(/^a\.sessionId: /)
    expect((await decode(job, { id: "1", ...n8n }, { strict: true })).miss).toMatch(/^sessionId: /)
    expect(await decode(object({ action: job }), { ...n8n, action: { id: "1" } })).toEqual({
      value: { action: { id: "1" } }
    })
  })

  it.each([{}, { strict: true }])("is kept where the schema allows it, with %j", async (options) => {
    expect(await decode(open, misspelt, options)).toEqual({ value: misspelt })
    const sent = { a: misspelt, b: { c: misspelt }, c: { name: "n", dry_run: true } }
    expect(await decode(object({ a: open, b: record, c: union(job, other) }), sent, options)).toEqual({ value: sent })
  })
})

describe("an undeclared key", () => {
  it.each([
    ["Effect", S.Struct({})],
    ["zod", z.object({})]
  ])("is refused by a strict tool that declares none in %s", async (_, schema) => {
    expect(await (await probe(schema)).decode({ a: 1 })).toEqual({ value: {} })
    expect((await (await probe(schema, { strict: true })).decode({ a: 1 })).miss).toMatch(/^a: Unexpected key/)
  })

  it("is judged by the branch that a tag selects, at any level of recursion", async () => {
    const node = z.discriminatedUnion("op", [
      z.object({ op: z.enum(["cut", "drop"]), dryRun: z.boolean().optional() }),
      z.object({ op: z.literal("all"), dry_run: z.boolean().optional(), of: z.array(z.lazy(() => node)) })
    ])
    const { decode } = await probe(z.object({ a: node }))
    const around = (leaf) => ({ a: { op: "all", dry_run: true, of: [{ op: "all", of: [leaf] }] } })
    expect(await decode(around({ op: "cut", dryRun: true }))).toHaveProperty("value")
    expect((await decode(around({ op: "cut", dry_run: true }))).miss).toMatch(/^a\.of\[0\]\.of\[0\]\.dry_run: /)
  })

  it("is not one that a pattern or a condition declares", async () => {
    const { decode } = await probe({
      ...rawJob,
      patternProperties: { "^x-": {} },
      minProperties: 1,
      dependentSchemas: { id: { properties: { note: {} } } }
    })
    expect(await decode({ id: "1", "x-a": 1, note: 2 })).toEqual({ value: { id: "1", "x-a": 1, note: 2 } })
    expect((await decode(misspelt)).miss).toMatch(/^dry_run: /)
  })

  it("is refused through call_tool", async () => {
    const peer = await serve({ items: [tool("t", { input: kinds.zod.job })], toolSearch: true })
    expect(textOf(await peer.call("call_tool", { name: "t", arguments: misspelt }))).toMatch(refusal)
    expect(textOf(await peer.call("call_tool", { name: "t", arguments: { id: "1" }, ...n8n }))).toBe("ok")
  })

  it("is refused by a prompt", async () => {
    const peer = await serve({ items: [Prompt.make("p", { input: kinds.zod.job, execute: () => "Ran" })] })
    const { error } = await peer.ask(request(1, "prompts/get", { name: "p", arguments: { ...misspelt, dryRun: "" } }))
    expect(error.message).toMatch(refusal)
  })

  it("is refused in the answer to a form only if it looks like a field that is left out", async () => {
    const codec = await Effect.runPromise(compile(kinds.zod.job, "input"))
    const read = (answer) => Effect.runPromise(decodeLeniently(codec, answer, 8))
    await expect(read(misspelt)).rejects.toThrow(refusal)
    expect(await read({ id: "1", note: "x" })).toEqual({ id: "1" })
  })

  it("is refused by a tool of a toolkit", async () => {
    const kit = AiToolkit.make(AiTool.make("t", { parameters: kinds.Effect.job, success: S.String }))
    const services = kit.toLayer({ t: () => Effect.succeed("Ran") })
    const peer = await serve({ items: Toolkit.tools(kit) }, { services })
    expect(textOf(await peer.call("t", misspelt))).toMatch(refusal)
  })

  it("is refused by an OpenAPI tool, which sends no default", async () => {
    const { baseUrl, seen } = await Api.listen()
    const dryRun = { type: "boolean", default: false }
    const document = Api.documentOf({
      find: { method: "get", parameters: [{ name: "dryRun", in: "query", schema: dryRun }] },
      make: Api.bodyOf("application/json", { ...rawJob, properties: { ...rawJob.properties, dryRun } })
    })
    const { call } = await Api.toolsOf(document, { baseUrl })
    expect((await call("find", { dry_run: true })).text).toContain("The declared keys are dryRun")
    expect((await call("make", { body: misspelt })).text).toMatch(refusal)
    await call("make", { body: { id: "1" }, ...n8n })
    expect(seen.map(({ url, body }) => [url, String(body)])).toEqual([["/make", '{"id":"1"}']])
  })

  it.each(clients.filter(({ transport }) => transport === "http"))("is explained to $name", async (kind) => {
    const { call } = await connectClient(kind, await listen({ items: [tool("t", { input: kinds.zod.job })] }))
    const [wrong, right] = await Promise.all([call("t", misspelt), call("t", { id: "1", dryRun: true })])
    expect(wrong).toMatchObject({ isError: true, content: [{ text: expect.stringMatching(refusal) }] })
    expect(right.content[0].text).toBe("ok")
  })
})

describe("a large integer", () => {
  /** The arguments are JSON text, since no number has such digits. */
  const sending = async (input, args, { name = "t", ...options } = {}) => {
    const execute = (value) => JSON.stringify(value)
    const peer = await serve({ items: [tool("t", { input, handler: undefined, execute })], ...options })
    peer.send(`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`)
    const { result } = await peer.inbox.reply(7)
    return result.isError ? `Refused: ${result.content[0].text}` : JSON.parse(result.content[0].text)
  }
  const rows = (item) => ({ type: "object", properties: { a: { type: "array", items: item } } })
  const integers = [
    ["a raw integer", rows({ type: "integer" })],
    ["a nullable raw integer", rows({ anyOf: [{ type: "integer" }, { type: "null" }] })],
    ["an Effect integer", S.Struct({ a: S.Array(S.Int) })],
    ["a zod integer", z.object({ a: z.array(z.int()) })],
    ["a valibot integer", toStandardJsonSchema(v.object({ a: v.array(v.pipe(v.number(), v.integer())) }))],
    ["an ArkType integer", type({ a: "number.integer[]" })]
  ]
  const numbers = [
    ["a raw number", rows({ type: "number" })],
    ["an Effect number", S.Struct({ a: S.Array(S.Number) })],
    ["a coerced zod number", z.object({ a: z.array(z.coerce.number()) })]
  ]

  it.each([...integers, ...numbers])("is refused for %s, if it would be rounded", async (_, input) => {
    for (const a of ["[9007199254740993]", "[1,-1000000000000000001]", '["9007199254740993"]', '"[9007199254740993]"'])
      expect(await sending(input, `{"a":${a}}`), a).toMatch(/^Refused: Invalid arguments for t: a/)
    expect(await sending(input, '{"a":[9007199254740991]}')).toEqual({ a: [Number.MAX_SAFE_INTEGER] })
  })

  it.each(integers)("is refused for %s, however it is written", async (_, input) => {
    for (const n of ["9007199254740992", "9007199254740993.0", "9.007199254740993e15"])
      expect(await sending(input, `{"a":[${n}]}`), n).toMatch(/^Refused: Invalid arguments for t: a\[0\]/)
  })

  it.each(numbers)("passes for %s, if it is a float", async (_, input) => {
    const sent = '{"a":[6.02e23,602000000000000000000000,1000000000000000000,1152921504606846976,1152921504606847000]}'
    expect(await sending(input, sent)).toEqual({ a: [6.02e23, 6.02e23, 1e18, 2 ** 60, 2 ** 60] })
  })

  it("is refused where any value may stand, and through call_tool, but not as text", async () => {
    const args = '{"a":{"b":[0,9007199254740993]}}'
    const named = /t: a\.b\[1\]: An integer beyond/
    expect(await sending(undefined, args)).toMatch(named)
    const carried = `{"name":"t","arguments":${args}}`
    expect(await sending({ type: "object" }, carried, { name: "call_tool", toolSearch: true })).toMatch(named)
    const text = { a: ["9007199254740993"] }
    expect(await sending(rows({ type: ["string", "integer"] }), JSON.stringify(text))).toEqual(text)
  })
})

describe("a coerced value", () => {
  const { number, boolean, string, date } = z.coerce
  const within = (a, options?) => probe(z.object({ a }), options)

  it.each([
    ["number", number().optional(), {}],
    ["string", string().optional(), {}],
    ["date", date().optional(), {}],
    ["integer", number().int().optional(), {}],
    ["boolean with a default", boolean().default(true), { a: true }]
  ])("is absent if it is null, for an optional %s, unless the tool is strict", async (_, a, value) => {
    expect(await (await within(a)).decode({ a: null })).toStrictEqual({ value })
    expect((await (await within(a, { strict: true })).decode({ a: null })).miss).toMatch(/^a: Expected /)
  })

  it.each([
    ["a number", number(), [null, " ", "\n", [], [5], true, "0x10"]],
    ["a boolean", boolean(), [null, "False", "no", "0", " ", [], {}]],
    ["a string", string(), [null, {}, ["a", "b"]]],
    ["a date", date(), [null, true]],
    ["a number or a word", z.union([number(), z.literal("all")]), [null, "", " "]],
    ["a number with a catch", number().catch(7), [null, " "]],
    ["a list", z.array(number()), [[1, null], [" "]]],
    ["a record", z.record(z.string(), boolean()), [{ k: null }, { k: "no" }]]
  ])("is refused for %s, if it would get another meaning", async (_, schema, sent) => {
    const { decode } = await within(schema)
    for (const a of sent) expect((await decode({ a })).miss, JSON.stringify(a)).toMatch(/^a.*: Expected /)
  })

  it.each([
    [number(), "05", 5],
    [number(), "-1.5e3", -1500],
    [number().nullable(), null, null],
    [z.union([number(), z.literal("all")]), "all", "all"],
    [boolean(), "true", true],
    [boolean(), 0, false],
    [string(), 7, "7"],
    [date(), 0, new Date(0)],
    [z.preprocess((text) => text === "yes", z.boolean()), "yes", true],
    [z.preprocess((text) => text ?? "none", z.string()), null, "none"]
  ])("passes if it keeps its meaning, or its author reads it (%#)", async (schema, a, value) => {
    expect(await (await within(schema, { strict: true })).decode({ a })).toEqual({ value: { a: value } })
  })

  it('is false for "false", and is published with no note', async () => {
    const { decode, published } = await within(boolean())
    expect(await decode({ a: "false" })).toEqual({ value: { a: false } })
    expect(published.properties.a).toEqual({ type: "boolean" })
  })

  it.each([S.NumberFromString, S.FiniteFromString])("is neither blank nor rounded in Effect (%#)", async (a) => {
    const { decode } = await probe(S.Struct({ a: S.optional(a) }))
    for (const blank of ["", " "]) expect((await decode({ a: blank })).miss).toMatch(/^a: Expected a number/)
    for (const n of ["9007199254740993", "-9007199254740993"])
      expect((await decode({ a: n })).miss).toMatch(/^a: An integer/)
    for (const n of [0, 6.02e23, Number.MAX_SAFE_INTEGER])
      expect(await decode({ a: `${n}` })).toEqual({ value: { a: n } })
  })

  it("is not blank for a BigDecimal, which keeps any digits", async () => {
    const { decode } = await probe(S.Struct({ a: S.BigDecimal }))
    expect((await decode({ a: "" })).miss).toMatch(/^a: Expected a number/)
    expect((await decode({ a: "9007199254740993" })).value.a.value).toBe(9007199254740993n)
  })
})

describe("a key of one branch of a union", () => {
  const libraries = {
    Effect: {
      ...kinds.Effect,
      text: S.String,
      filled: S.String.check(S.makeFilter((text) => text !== "")),
      flag: S.Boolean,
      tag: S.Literal,
      optional: S.optionalKey,
      hidden: (schema) =>
        schema.pipe(
          S.decodeTo(S.String, { decode: Getter.transform(JSON.stringify), encode: Getter.transform(JSON.parse) })
        )
    },
    zod: {
      ...kinds.zod,
      text: z.string(),
      filled: z.string().refine(Boolean),
      flag: z.boolean(),
      tag: z.literal,
      optional: z.optional,
      hidden: (schema) => schema.transform((value) => JSON.stringify(value))
    },
    valibot: {
      ...kinds.valibot,
      text: v.string(),
      filled: v.pipe(v.string(), v.check(Boolean)),
      flag: v.boolean(),
      tag: v.literal,
      optional: v.optional,
      hidden: (schema) => v.pipe(schema, v.transform(JSON.stringify))
    }
  }
  const lost = ": A branch of the union that lacks this key"

  describe.each(Object.entries(libraries))("in %s", (_, library) => {
    const { job, object, list, union, text, filled, flag, tag, optional, hidden, root = (schema) => schema } = library
    const decode = async (schema, a, options?) => (await probe(root(object({ a: schema })), options)).decode({ a })
    const id = object({ id: text })
    const dry = { id: "1", dryRun: true }

    it.each([
      [
        "all keys are optional",
        union(object({ id: optional(text) }), object({ owner: optional(text) })),
        { owner: "ada" },
        "a.owner"
      ],
      ["a shorter branch is first", union(id, job), dry, "a.dryRun"],
      ["its value has the wrong type", union(job, id), { id: "1", dryRun: "true" }, "a.dryRun"],
      [
        "an unpublished rule refuses its value",
        union(object({ id: text, owner: filled }), id),
        { id: "1", owner: "" },
        "a.owner"
      ],
      ["its branch lacks another key", union(object({ name: text, dryRun: flag }), id), dry, "a.dryRun"],
      ["it is further down", union(object({ b: id }), object({ b: job })), { b: dry }, "a.b.dryRun"],
      ["the branches are lists", union(list(id), list(job)), [{ id: "0" }, dry], "a[1].dryRun"],
      ["a transformation hides the loss", hidden(union(id, job)), dry, "a.dryRun"]
    ])("is refused and not dropped, if %s", async (_, schema, a, path) => {
      expect((await decode(schema, a)).miss).toContain(path + lost)
      expect((await decode(schema, a, { strict: true })).miss).toContain(`${path}: `)
    })

    it("reaches the handler if its branch decodes the object", async () => {
      for (const a of [dry, { id: "1" }])
        expect(await decode(union(job, id), a, { strict: true })).toEqual({ value: { a } })
      expect(await decode(union(job, id), { id: "1", dryRun: null })).toEqual({ value: { a: { id: "1" } } })
    })

    const of = (kind) => object({ kind: tag(kind) })
    it.each([
      ["a tag", union(of("x"), object({ kind: tag("y"), n: flag })), { kind: "y", n: true }],
      ["a required key", union(object({ name: text }), job), dry],
      ["a type", union(object({ id: flag }), job), dry],
      [
        "a tag further down",
        union(object({ b: of("x") }), object({ b: of("y"), n: flag })),
        { b: { kind: "y" }, n: true }
      ],
      ["the keys of their elements", union(list(object({ name: text })), list(job)), [dry]]
    ])("passes, even into a transformation, where the branches differ by %s", async (_, schema, a) => {
      expect(await decode(schema, a)).toEqual({ value: { a } })
      expect(JSON.parse((await decode(hidden(schema), a)).value.a)).toEqual(a)
    })
  })

  it("is refused if a coercion lets an earlier branch take the object", async () => {
    const { decode } = await probe(z.object({ a: z.union([z.object({ id: z.coerce.number() }), kinds.zod.job]) }))
    expect((await decode({ a: { id: "1", dryRun: true } })).miss).toContain(`a.dryRun${lost}`)
    expect(await decode({ a: { id: "x", dryRun: true } })).toEqual({ value: { a: { id: "x", dryRun: true } } })
  })

  it("passes into a transformation if the other branches forbid it", async () => {
    const a = z.union([z.strictObject({ id: z.string() }), kinds.zod.job]).transform((job) => job.dryRun)
    expect(await (await probe(z.object({ a }))).decode({ a: { id: "1", dryRun: true } })).toEqual({
      value: { a: true }
    })
  })

  it.each(["ArkType", "JSON Schema"])("is kept by %s", async (name) => {
    const { job, other, object, union } = kinds[name]
    const a = { id: "1", dryRun: true, name: "n" }
    expect(await (await probe(object({ a: union(other, job) }))).decode({ a })).toEqual({ value: { a } })
  })
})

describe("a key in a text that Effect parses as JSON", () => {
  class Job extends S.Class<Job>("Job")(effectJob) {}
  const decode = async (a, sent) => (await probe(S.Struct({ a }))).decode({ a: JSON.stringify(sent) })

  it.each([
    [S.fromJsonString(kinds.Effect.job), (job) => job],
    [S.optional(S.fromJsonString(Job)), (job) => job],
    [S.fromJsonString(S.Array(kinds.Effect.job)), (job) => [job]]
  ])("is judged as any other (%#)", async (a, around) => {
    expect((await decode(a, around(misspelt))).miss).toMatch(refusal)
    expect(await decode(a, around({ id: "1", dryRun: true }))).toEqual({
      value: { a: around({ id: "1", dryRun: true }) }
    })
  })

  it("is kept where any may stand, and is not lost to a union", async () => {
    expect(await decode(S.fromJsonString(S.Unknown), misspelt)).toEqual({ value: { a: misspelt } })
    const a = S.fromJsonString(S.Union([S.Struct({ id: S.String }), kinds.Effect.job]))
    expect((await decode(a, { id: "1", dryRun: true })).miss).toMatch(/^a\.dryRun: A branch/)
  })
})

describe("a default in raw JSON Schema", () => {
  const safe = { type: "object", properties: { dryRun: { type: "boolean", default: true } } }
  const within = (a, $defs = {}) => probe({ type: "object", properties: { a }, $defs: { safe, ...$defs } })

  it.each([{}, { strict: true }])("stands in for a property that is left out, with %j", async (options) => {
    const { decode } = await probe(safe, options)
    expect(await decode({})).toEqual({ value: { dryRun: true } })
    expect(await decode({ dryRun: false })).toEqual({ value: { dryRun: false } })
    expect((await decode({ dry_run: false })).miss).toMatch(/^dry_run: /)
  })

  const tagged = (tag, rest = {}) => ({ properties: { tag: { const: tag }, ...rest }, required: ["tag"] })
  const either = { oneOf: [tagged("x", safe.properties), tagged("y")] }
  it.each([
    ["an array", { type: "array", items: { $ref: "#/$defs/safe" } }, [{}], [{ dryRun: true }]],
    ["a record", { additionalProperties: safe }, { k: {} }, { k: { dryRun: true } }],
    ["an allOf", { allOf: [{ type: "object" }, safe] }, {}, { dryRun: true }],
    ["a nullable object", { anyOf: [{ $ref: "#/$defs/safe" }, { type: "null" }] }, {}, { dryRun: true }],
    ["the branch that a tag selects", either, { tag: "x" }, { tag: "x", dryRun: true }],
    ["no other branch", either, { tag: "y" }, { tag: "y" }],
    ["a default", { ...safe, default: {} }, undefined, { dryRun: true }],
    ["no object that is left out", safe, undefined, undefined],
    ["a reference", { $ref: "#/$defs/safe/properties/dryRun" }, undefined, true],
    ["the place of a null", safe, { dryRun: null }, { dryRun: true }]
  ])("is filled in, in %s", async (_, schema, a, filled) => {
    expect(await (await within(schema)).decode({ a })).toEqual({ value: { a: filled } })
  })

  const all = { type: "boolean", default: true }
  const pick = { properties: { id: {}, all, ...safe.properties }, oneOf: [{ required: ["id"] }, { required: ["all"] }] }
  const range = { properties: { since: {}, days: { default: 7 } }, not: { required: ["days", "since"] } }
  const beside = (b) => ({ properties: { b, ...safe.properties } })
  it.each([
    ["a oneOf", pick, { id: "7" }, { id: "7", dryRun: true }],
    ["a not", range, { since: "2020" }, { since: "2020" }],
    ["its type", beside({ type: "string", default: null }), {}, { dryRun: true }],
    ["its choices", beside({ enum: ["a"], default: "b" }), {}, { dryRun: true }],
    ["a dependency", { ...beside(all), dependentRequired: { b: ["c"] } }, {}, { dryRun: true }],
    [
      "a rule further up",
      { ...beside(safe), not: { properties: { b: { minProperties: 1 } } } },
      { b: {} },
      { b: {}, dryRun: true }
    ],
    ["a rule of its list", { items: safe, uniqueItems: true }, [{}, { dryRun: true }], [{}, { dryRun: true }]],
    ["one row", { items: range }, [{}, { since: "2020" }, {}], [{ days: 7 }, { since: "2020" }, { days: 7 }]],
    [
      "its type, beside one that is nullable",
      { properties: { b: { type: "string", default: 1 }, c: { nullable: true, allOf: [safe], default: null } } },
      {},
      { c: null }
    ]
  ])("is left out alone where it would break %s", async (_, schema, a, filled) => {
    expect(await (await within(schema)).decode({ a })).toEqual({ value: { a: filled } })
  })

  it("does not supply a required key", async () => {
    const confirm = { type: "object", properties: { confirm: { const: true, default: true } }, required: ["confirm"] }
    expect(await (await probe(confirm)).decode({})).toEqual({ miss: "confirm: Missing key" })
    expect(await (await within(confirm)).decode({ a: {} })).toEqual({ miss: "a.confirm: Missing key" })
    expect(await (await within(pick)).decode({ a: {} })).toHaveProperty("miss")
  })

  it("is a new value for each call, and does not recur", async () => {
    const node = { type: "object", properties: { list: { default: [] }, next: { $ref: "#/$defs/node" } }, default: {} }
    const { decode } = await within({ $ref: "#/$defs/node" }, { node })
    ;(await decode({})).value.a.list.push(1)
    expect(await decode({})).toEqual({ value: { a: { list: [] } } })
  })

  it("is not added to an output", async () => {
    const peer = await serve({ items: [tool("t", { output: safe, handler: () => Effect.succeed({}) })] })
    expect((await peer.call("t")).result.structuredContent).toEqual({})
  })
})

describe("what is remembered of schemas", () => {
  const codecOf = (json) => ({ json, declared: () => json, convert: Effect.succeed })
  /** Each of these places takes room for two: itself and its subschema. */
  const fill = (finder, room) => Array.from({ length: room / 2 }, () => finder.placeFor([{}]))

  it("has one bound for all of them, at which it is forgotten", () => {
    const [one, other] = [codecOf({}), codecOf({})]
    fill(finderOf(codecOf({})), maxRemembered)
    const finder = finderOf(one)
    fill(finderOf(other), maxRemembered - 6)
    expect(finderOf(one)).toBe(finder)
    fill(finderOf(other), 2)
    expect(finderOf(one)).not.toBe(finder)
  })

  it("does not grow during a search that has passed the bound", () => {
    const tree = { type: "object", properties: { left: { $ref: "#/$defs/tree" } } }
    const finder = finderOf(codecOf({ type: "object", $defs: { tree } }))
    fill(finder, maxRemembered)
    const place = finder.placeFor([tree])
    expect(place.shapeOf({})).not.toBe(place.shapeOf({}))
  })

  it("makes no difference to a verdict", () => {
    const options = { type: "object", properties: { dryRun: { type: "boolean" } } }
    const finder = finderOf(codecOf({ type: "object", properties: { options }, required: ["options"] }))
    const find = () => finder.find({ dry_run: true, options: {} }, "doubtful")?.path
    expect([find(), find()]).toEqual([["dry_run"], ["dry_run"]])
  })
})

describe("a part of the arguments that nothing changes is not copied", () => {
  const properties = {
    rows: { type: "array", items: { type: "object", additionalProperties: { type: "number" } } },
    count: { type: "number" }
  }

  it.each([
    ["no change", properties, { count: 1 }],
    ["a dropped key", properties, { count: 1, stray: 1 }],
    ["a repair", properties, { count: "1" }],
    ["a default", { ...properties, count: { type: "number", default: 1 } }, {}],
    ["the keys of n8n", properties, { count: 1, toolCallId: "a" }]
  ])("with %s beside it", async (_, properties, rest) => {
    const rows = [{ 1023: 0, 2570: 0 }]
    const codec = await Effect.runPromise(compile({ type: "object", properties }, "input"))
    const decoded = Effect.runSync(decodeLeniently(codec, { rows, ...rest }, 64))
    expect(decoded).toEqual({ rows, count: 1 })
    expect(decoded.rows).toBe(rows)
  })
})
