import * as Stream from "effect/Stream"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import * as Errors from "../src/Errors.ts"
import {
  ForwardedError,
  MissingExtension,
  NodeLost,
  Preempted,
  ServerFault,
  TokenRefused
} from "../src/internal/base/errors.ts"
import { refusal, resultOf } from "../src/internal/protocol/messages.ts"
import * as Rpc from "../src/Rpc.ts"
import { anyId, anyUnit, fill, maxIdBytes, near, seeded, small, through } from "./support/stages.ts"
import { revisions } from "./support/wire.ts"

const identity = { name: "test", version: "1" }
const reply = (id, fields, revision = "2025-11-25") => ({ _tag: "Reply", id, revision, result: resultOf(fields) })

const encode = async (message, server = identity) => {
  const text = Buffer.concat(await through([message], Rpc.encode(small, server))).toString()
  expect(text).toMatch(/^[^\n\r\u0085\u2028\u2029]+\n$/)
  return text.slice(0, -1)
}

const anyRevision = fc.constantFrom(...revisions)
const idOfAnySize = fc.oneof(
  anyId.map(({ echo }) => echo),
  anyUnit.map((unit) => `"${fill(maxIdBytes - 2, unit)}"`)
)

describe("Rpc.encode", () => {
  it("writes a result as one line that reads back the same, under its id to the letter", async () => {
    const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant("\n\r\u0085\u2028\u2029🍵"))
    const property = fc.asyncProperty(anyId, value, async ({ echo }, any) => {
      const line = await encode(reply(echo, { any }))
      expect(line).toContain(`"id":${echo},`)
      expect(JSON.parse(line).result).toEqual(JSON.parse(JSON.stringify({ any })))
    })
    await fc.assert(property, seeded(200))
  })

  it("writes a reply whose frame is at the bound, and only OutputLimit for one byte more", async () => {
    const servers = fc.constantFrom(identity, { name: fill(600), version: "1" })
    const sizes = near(small.maxMessageBytes)
    const property = fc.asyncProperty(idOfAnySize, anyRevision, sizes, anyUnit, servers, async (...inputs) => {
      const [id, revision, bytes, unit, server] = inputs
      const shell = Buffer.byteLength(await encode(reply(id, { text: "" }, revision), server))
      const line = await encode(reply(id, { text: fill(bytes - shell, unit) }, revision), server)
      const error = { code: -32603, message: "The result exceeds maxMessageBytes (4608); ask for less" }
      if (bytes <= small.maxMessageBytes) expect(Buffer.byteLength(line)).toBe(bytes)
      else expect(JSON.parse(line)).toEqual({ jsonrpc: "2.0", id: JSON.parse(id), error })
    })
    await fc.assert(property, seeded(300))
  })

  it("keeps an error within the bound, whatever it quotes", async () => {
    const texts = fc.tuple(fc.constantFrom("x", "\0", "\u2028", "🌊"), fc.nat(5000)).map(([unit, n]) => unit.repeat(n))
    const errors = texts.chain((text) =>
      fc.constantFrom(
        new Errors.InvalidParams({ message: text }),
        new Errors.ResourceNotFound({ uri: text }),
        new Errors.UnsupportedVersion({ requested: text }),
        new Errors.InsufficientScope({ scopes: [text] })
      )
    )
    const property = fc.asyncProperty(idOfAnySize, anyRevision, errors, async (id, revision, error) => {
      const line = await encode(refusal(error, id, revision))
      expect(Buffer.byteLength(line)).toBeLessThanOrEqual(small.maxMessageBytes)
      expect(JSON.parse(line)).toMatchObject({ id: JSON.parse(id), error: { code: expect.any(Number) } })
    })
    await fc.assert(property, seeded(300))
  })

  it.each([
    [-32700, new Errors.ParseError({ expected: "JSON" }), "not valid JSON"],
    [-32600, new Errors.InvalidRequest({ message: "the rule" }), "the rule"],
    [-32600, new Errors.InputLimit({ limit: "maxDepth", value: 128 }), "maxDepth (128)"],
    [-32600, new Errors.InputEnvelope({ value: 3584 }), "3584"],
    [-32600, new Errors.BatchUnsupported({ message: "the rule" }), "the rule"],
    [-32601, new Errors.MethodNotFound(), "Method not found"],
    [-32602, new Errors.InvalidParams({ message: "the field" }), "the field"],
    [-32602, new Errors.ArgumentLimit({ value: 512 }), "maxInputBytes (512)"],
    [-32602, new Errors.InvalidArgument({ message: "hunter2" }), '"message":"Invalid argument"}'],
    [-32603, new Errors.Internal({ reference: "abc" }), "reference abc"],
    [-32603, new Errors.OutputLimit({ limit: "maxOutputBytes", value: 512 }), "maxOutputBytes (512); ask for less"],
    [-32002, new Errors.ResourceNotFound({ uri: "a://b" }), '"data":{"uri":"a://b"}'],
    [-32020, new Errors.HeaderMismatch({ message: "the header" }), "the header"],
    [-32021, new Errors.MissingClientCapability({ capability: "sampling.tools" }), '{"sampling":{"tools":{}}}'],
    [-32022, new Errors.UnsupportedVersion({ requested: "2099" }), '"2024-11-05"],"requested":"2099"'],
    [-31000, new Errors.Overloaded({ reason: "full" }), '"retryAfterMs":1000'],
    [-31001, new Errors.RateLimited({ retryAfterMs: 1500 }), '"retryAfterMs":1500'],
    [-31002, new Errors.TimedOut({ limit: "requestTimeout", value: 9 }), "requestTimeout (9 ms)"],
    [-31000, new Preempted({ reason: "full" }), 'may have taken effect"}'],
    [-31002, new NodeLost(), "no longer answers for it"],
    [-31003, new TokenRefused({ message: "the check" }), "the check"],
    [-32021, new MissingExtension({ extension: "a.b/c" }), '{"extensions":{"a.b/c":{}}}'],
    [-32603, new ServerFault({ message: "the reason" }), "the reason"],
    [-32099, new ForwardedError({ code: -32099, message: "theirs", data: [1] }), '"message":"theirs","data":[1]']
  ])("gives code %i to %s", async (code, error, told) => {
    const line = await encode(refusal(error, "1", "2025-11-25"))
    expect(JSON.parse(line).error.code).toBe(code)
    expect(line).toContain(told)
    expect(error._tag).toBe(error.constructor.name)
  })

  it("gives a missing resource -32602 from 2026-07-28", async () => {
    const line = await encode(refusal(new Errors.ResourceNotFound({ uri: "a://b" }), "1", "2026-07-28"))
    expect(JSON.parse(line).error.code).toBe(-32602)
  })

  it.each([
    [undefined, null],
    ["2025-06-18", null],
    ["2025-11-25", undefined],
    ["2026-07-28", undefined]
  ])("writes an unreadable id in revision %s as %s", async (revision, id) => {
    expect(JSON.parse(await encode(refusal(new Errors.ParseError({ expected: "JSON" }), undefined, revision))).id).toBe(
      id
    )
  })

  it("adds the result type and the server's identity from 2026-07-28, beside the result's own _meta", async () => {
    const resultIn = async (revision) => JSON.parse(await encode(reply("1", { _meta: { a: 1 } }, revision))).result
    expect(await resultIn("2025-11-25")).toEqual({ _meta: { a: 1 } })
    expect(await resultIn("2026-07-28")).toEqual({
      resultType: "complete",
      _meta: { a: 1, "io.modelcontextprotocol/serverInfo": identity }
    })
  })

  it("joins the messages that are ready into one chunk", async () => {
    const chunks = await through([reply("1", {}), reply("2", {})], Stream.rechunk(2), Rpc.encode(small))
    expect(chunks.map(String)).toEqual(['{"jsonrpc":"2.0","id":1,"result":{}}\n{"jsonrpc":"2.0","id":2,"result":{}}\n'])
  })
})
