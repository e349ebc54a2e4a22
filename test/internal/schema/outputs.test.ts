import { toStandardJsonSchema } from "@valibot/to-json-schema"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as S from "effect/Schema"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { withRedactedHidden } from "../../../src/internal/schema/redacted.ts"
import { keeping, serve, setupError, tool } from "../../support/tools.ts"
import { revisions, textOf } from "../../support/wire.ts"

const returning = async (output, value, revision?) => {
  const peer = await serve({ items: [tool("t", { output, handler: () => Effect.succeed(value) })] }, { revision })
  return { ...peer, ...(await peer.call("t")), published: (await peer.list())[0].outputSchema }
}

class User extends S.Class<User>("User")({ id: S.Number }) {}
const user = { type: "object", properties: { id: { type: "number" } } }
const raw = (a, more = {}) => ({
  type: "object",
  properties: { a },
  $defs: { user, alias: { $ref: "#/$defs/user" } },
  ...more
})
const tagged = (tag, properties) => ({
  type: "object",
  properties: { tag: { const: tag }, ...properties },
  required: ["tag"]
})
const clean = { id: 1 }
const stray = { id: 1, password: "hunter2" }

describe("a stray field", () => {
  it.each([
    ["a struct", S.Struct({ a: S.Struct({ id: S.Number }) }), stray, clean],
    ["an empty struct", S.Struct({ a: S.Struct({}) }), stray, {}],
    ["a class", S.Struct({ a: User }), Object.assign(new User(clean), stray), clean],
    [
      "a union in a record",
      S.Struct({ a: S.Record(S.String, S.NullOr(S.Struct({ id: S.Number }))) }),
      { k: stray },
      { k: clean }
    ],
    ["zod", z.object({ a: z.object({ id: z.number() }) }), stray, clean],
    ["valibot", toStandardJsonSchema(v.object({ a: v.object({ id: v.number() }) })), stray, clean],
    ["JSON Schema", raw(user), stray, clean],
    ["a closed object", raw(user, { additionalProperties: false }), stray, clean],
    ["a chain of references", raw({ $ref: "#/$defs/alias" }), stray, clean],
    ["an anchor", raw({ $ref: "#user" }, { $defs: { user: { ...user, $anchor: "user" } } }), stray, clean],
    ["an $id", raw({ $ref: "urn:test:user" }, { $defs: { user: { ...user, $id: "urn:test:user" } } }), stray, clean],
    ["a library that keeps unknown keys", keeping(raw(user)), stray, clean],
    ["anyOf", raw({ anyOf: [{ $ref: "#/$defs/user" }, { type: "null" }] }), stray, clean],
    ["allOf", raw({ allOf: [user, { properties: { b: {} } }] }), { ...stray, b: 2 }, { id: 1, b: 2 }],
    [
      "a tagged oneOf",
      raw({ oneOf: [tagged("a", { id: {} }), tagged("b", { password: {} })] }),
      { ...stray, tag: "a" },
      { id: 1, tag: "a" }
    ],
    [
      "alternatives of what is required",
      raw({ ...user, anyOf: [{ required: ["id"] }, { required: ["b"] }] }),
      stray,
      clean
    ],
    ["a map", raw({ additionalProperties: user }), { k: stray }, { k: clean }],
    ["patternProperties", raw({ patternProperties: { "^k": user } }), { k: stray, password: "hunter2" }, { k: clean }],
    ["a tuple", raw({ prefixItems: [user], items: user }), [stray, stray], [clean, clean]]
  ])("is not sent from %s", async (_, output, a, sent) => {
    const { result } = await returning(output, { a, token: "hunter2" })
    expect(result).toEqual({ structuredContent: { a: sent }, content: [{ type: "text", text: expect.any(String) }] })
    expect(JSON.parse(result.content[0].text)).toEqual({ a: sent })
  })

  it("cannot hide behind a reference that is not followed", async () => {
    const $defs = { user: { ...user, $id: "https://example.com/user" } }
    const output = raw({ $ref: "user" }, { $id: "https://example.com/root", $defs })
    expect((await setupError({ items: [tool("t", { output })] })).message).toContain('its reference "user" must be')
  })

  it.each([
    ["names no keys", { type: "object" }],
    ["allows more", { ...user, additionalProperties: true }],
    ["requires it", { ...user, required: ["password"] }],
    ["names it under a condition", { ...user, if: { required: ["b"] }, else: { properties: { password: {} } } }],
    ["has a branch for any object", { anyOf: [user, { type: "object" }] }]
  ])("is no stray where JSON Schema %s", async (_, a) => {
    expect((await returning(raw(a), { a: stray })).result.structuredContent).toEqual({ a: stray })
  })
})

describe("a value that misses its output", () => {
  it.each([
    ["Effect", S.Struct({ id: S.Number }), "hunter2"],
    ["Effect, by being NaN", S.Struct({ id: S.Number }), Number.NaN],
    ["zod", z.object({ id: z.number() }), "hunter2"],
    ["JSON Schema", user, "hunter2"],
    ["JSON Schema, by being infinite", user, Infinity]
  ])("is an internal error, whose path is in the log, for %s", async (_, output, id) => {
    const { error, logs } = await returning(output, { id })
    expect(error).toMatchObject({ code: -32603, message: expect.stringMatching(/^Internal error \(reference \w+\)$/) })
    expect(logs).toEqual([expect.stringContaining("The result misses its output schema: id: ")])
  })
})

describe("what is sent is JSON", () => {
  it.each([
    ["Effect", S.Struct({ at: S.Date, none: S.optional(S.String) })],
    ["zod", z.object({ at: z.date(), none: z.string().optional() })],
    ["JSON Schema", { type: "object", properties: { at: { type: "string" }, none: { type: "string" } } }]
  ])("with a date as text and no null for an absent field, for %s", async (_, output) => {
    const { result } = await returning(output, { at: new Date(0), none: undefined })
    expect(result.structuredContent).toEqual({ at: "1970-01-01T00:00:00.000Z" })
  })

  it("and promises no length that a string of astral characters would break", async () => {
    const { published, result } = await returning(S.Struct({ a: S.String.check(S.isMinLength(2)) }), { a: "😀" })
    expect([published.properties.a.minLength, result.structuredContent]).toEqual([1, { a: "😀" }])
  })
})

describe.each(revisions)("an output that is not an object, in %s", (revision) => {
  it("is wrapped in its schema and its value alike, until 2026-07-28", async () => {
    const reply = await returning(S.Array(S.Number), [1], revision)
    const list = { type: "array", items: { type: "number" } }
    const [schema, value] =
      revision === "2026-07-28"
        ? [list, [1]]
        : [{ type: "object", properties: { result: list }, required: ["result"] }, { result: [1] }]
    expect([reply.published, reply.result.structuredContent]).toEqual(
      revision < "2025-06-18" ? [undefined, undefined] : [schema, value]
    )
    expect(JSON.parse(textOf(reply))).toEqual(value)
  })
})

describe("a Redacted", () => {
  const secret = S.Redacted(S.String)
  const token = Redacted.make("hunter2")
  class Login extends S.Class<Login>("Login")({ token: secret }) {}
  const Chain = S.Struct({ next: S.optional(S.suspend(() => Chain)), last: S.optional(S.suspend(() => secret)) })
  const places = [
    ["a field", secret, token],
    ["an annotated field", secret.annotate({ description: "The token" }), token],
    ["an optional field", S.optionalKey(secret), token],
    ["a field that decodes from text", S.RedactedFromValue(S.String), token],
    ["a list", S.Array(S.Tuple([S.NullOr(secret)])), [[token]]],
    ["a record", S.Record(S.String, secret), { key: token }],
    ["a class", Login, new Login({ token })],
    ["a map", S.ReadonlyMap(S.String, S.RedactedFromValue(S.String)), new Map([["key", token]])],
    ["JSON text", S.fromJsonString(S.toCodecJson(S.Struct({ token: secret }))), { token }],
    ["a recursive schema", Chain, { next: { last: token } }]
  ]

  it.each(places)("in %s of an output stops the start", async (_, a) => {
    const error = await setupError({ items: [tool("t", { output: S.Struct({ a }) })] })
    expect(error._tag).toBe("InvalidToolSchema")
    expect(error.message).toMatch(/field "a[.\w]*" is a Redacted.*Redacted\.value/)
  })

  it("as the whole output stops the start", async () => {
    expect((await setupError({ items: [tool("t", { output: secret })] })).message).toContain("it is a Redacted")
  })

  it.each(places)("in %s can be hidden", (_, a, value) => {
    const encoded = S.encodeUnknownSync(S.toCodecJson(withRedactedHidden(S.Struct({ a }))))({ a: value })
    expect(JSON.stringify(encoded)).toContain("<redacted>")
    expect(JSON.stringify(encoded)).not.toContain("hunter2")
  })

  it.each([S.Struct({ a: S.Unknown }), z.object({ a: z.any() }), { type: "object" }])(
    "is not opened where the schema takes anything (%#)",
    async (output) => {
      const { result, error } = await returning(output, { a: token })
      expect(JSON.stringify(result ?? error)).not.toContain("hunter2")
    }
  )
})

describe.each([
  ["Effect", S.Struct({ n: S.optional(S.Number) })],
  ["zod", z.object({ n: z.number().optional() })],
  ["JSON Schema", { type: "object", properties: { n: { type: "number" } } }]
])("a result in the protocol's own format, for an optional output in %s", (_, output) => {
  const content = [{ type: "text", text: "Out of stock" }]

  it.each([{ content }, { content: "Out of stock" }, { content, code: 5 }])("is an error with %j", async (fields) => {
    expect((await returning(output, { ...fields, isError: true })).result).toEqual({ content, isError: true })
    const peer = await serve({
      items: [tool("t", { output, handler: undefined, execute: async () => ({ ...fields, isError: true }) })]
    })
    expect((await peer.call("t")).result).toEqual({ content, isError: true })
  })

  it("is an error beside data", async () => {
    const { result } = await returning(output, { n: 1, isError: true })
    expect(result).toMatchObject({ structuredContent: { n: 1 }, isError: true })
  })

  it("has its structured content checked and sent", async () => {
    const { result } = await returning(output, { content, structuredContent: { n: 1, stray: 2 } })
    expect(result).toEqual({ content, structuredContent: { n: 1 } })
    expect((await returning(output, { content })).error.code).toBe(-32603)
  })
})

it.each([
  [z.object({ content: z.string(), isError: z.boolean() }), { content: "A log line", isError: true }],
  [z.object({ content: z.array(z.any()) }), { content: [{ type: "text", text: "A paragraph" }] }],
  [{ type: "object" }, { content: [{ type: "text", text: "A paragraph" }] }]
])("data may have the fields of a result, if its schema does (%#)", async (output, value) => {
  const { result } = await returning(output, value)
  expect([result.isError, result.structuredContent]).toEqual([undefined, value])
})
