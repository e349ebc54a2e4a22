/** An argument reaches its handler with the meaning that it was sent with, or the call is refused. */
import { toStandardJsonSchema } from "@valibot/to-json-schema"
import { type } from "arktype"
import * as AiTool from "effect/ai/Tool"
import * as AiToolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { compile, decodeLeniently } from "../../../src/internal/schema/compile.ts"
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

it('reads "false" as false for a coerced boolean', async () => {
  const { decode } = await probe(z.object({ force: z.coerce.boolean() }))
  expect(await decode({ force: "false" })).toEqual({ value: { force: false } })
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
