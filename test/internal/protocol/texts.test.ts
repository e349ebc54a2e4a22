/** What the server writes is in a form that every client can parse. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Call from "../../../src/Call.ts"
import * as Content from "../../../src/Content.ts"
import { ToolError } from "../../../src/Errors.ts"
import { encode, encodeText, stringify } from "../../../src/internal/base/json.ts"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import * as Tool from "../../../src/Tool.ts"
import { accept, eras, open } from "../../support/peer.ts"
import { serve, tool } from "../../support/tools.ts"
import { call, request, textOf } from "../../support/wire.ts"

describe("half of a surrogate pair", () => {
  const half = "tea 🍵".slice(0, 5)
  const mended = "tea \ufffd"

  it.each(eras)("is U+FFFD in every text of revision %s", async (revision) => {
    const handler = Effect.fnUntraced(function* () {
      yield* Call.progress(1, { message: half })
      yield* Call.log("error", { [half]: half }, { logger: half })
      yield* Ask.form("sure", { message: half, schema: Schema.Struct({}) })
      return { text: half }
    })
    const peer = await open(revision, {
      name: half,
      instructions: half,
      logging: true,
      items: [
        tool("run", { description: half, output: Schema.Struct({ text: Schema.String }), handler }),
        tool("text", { handler: () => Effect.succeed(half) }),
        tool("fail", { handler: () => new ToolError({ message: half }) }),
        Prompt.make("p", { handler: () => new ToolError({ message: half }) }),
        Resource.make("r://r", { name: "r", handler: () => Effect.succeed(half) })
      ]
    })
    const _meta = { progressToken: 1, "io.modelcontextprotocol/logLevel": "debug" }
    const reply = await peer.converse(() => accept({}), "tools/call", { name: "run", _meta })
    expect(reply.asked[0].params.message).toBe(mended)
    expect([reply.result.structuredContent, JSON.parse(textOf(reply))]).toEqual([{ text: mended }, { text: mended }])
    for (const name of ["text", "fail"]) expect(textOf(await peer.request("tools/call", { name }))).toBe(mended)
    expect((await peer.request("prompts/get", { name: "p" })).error.message).toBe(mended)
    expect((await peer.request("resources/read", { uri: "r://r" })).result.contents[0].text).toBe(mended)
    expect((await peer.request("tools/list")).result.tools[0].description).toBe(mended)
    expect((await peer.heard("notifications/progress"))[0].message).toBe(mended)
    expect((await peer.heard("notifications/message"))[0].data).toEqual({ [mended]: mended })
    expect(peer.inbox.lines.join()).not.toMatch(/\\ud[89a-f]/)
  })

  it("is mended and measured among any other characters", () => {
    const unit = fc.constantFrom("\\", "ud83c", "u", '"', "\ud83c", "\udf75", "🍵", "\u2028", "é")
    const property = fc.property(fc.string({ unit }), (text) => {
      for (const { text: json, bytes } of [encode(text), encodeText(text)]) {
        expect([JSON.parse(json), bytes]).toEqual([text.toWellFormed(), Buffer.byteLength(json)])
      }
      expect(JSON.parse(stringify(text))).toBe(text.toWellFormed())
    })
    fc.assert(property, { seed: 1, numRuns: 1000 })
  })

  it("stays in an id, which the client must find again", async () => {
    const peer = await serve({})
    expect((await peer.ask(request(half, "ping"))).id).toBe(half)
  })
})

describe("bytes that are given as a string", () => {
  const bytes = Buffer.from("<svg>é?>~%</svg>\xff>>")
  const base64 = bytes.toString("base64")

  it.each([
    ["base64", base64],
    ["a data: URL", `data:image/png;base64,${base64}`],
    [
      "a data: URL with parameters and escapes",
      `DATA:image/svg+xml;charset=utf-8;BASE64,${encodeURIComponent(base64)}`
    ],
    ["a data: URL of text", `data:image/svg+xml,${encodeURIComponent(bytes.toString())}`],
    ["a data: URL of unescaped text", `data:,${bytes.toString()}`],
    ["wrapped lines", `${base64.slice(0, 8)}\r\n${base64.slice(8)}\n`],
    ["base64url", bytes.toString("base64url")]
  ])("are sent as plain base64, from %s", async (_, data) => {
    const mimeType = "image/png"
    const blocks = [Content.image({ data, mimeType }), Content.audio({ data, mimeType })]
    const peer = await open("2025-11-25", {
      items: [
        tool("t", { handler: () => Effect.succeed([...blocks, Content.resource({ uri: "r://r", blob: data })]) }),
        Resource.make("r://r", { name: "r", handler: () => Effect.succeed({ blob: data }) })
      ]
    })
    const [image, audio, { resource }] = (await peer.request("tools/call", { name: "t" })).result.content
    const [part] = (await peer.request("resources/read", { uri: "r://r" })).result.contents
    expect([image.data, audio.data, resource.blob, part.blob]).toEqual(Array(4).fill(base64))
  })
})

it.each([
  ["first", (theirs) => ({ ...theirs, own: 1 })],
  ["last", (theirs) => ({ own: 1, ...theirs })]
])("keeps the server's identity when a result's _meta has that key %s", async (_, around) => {
  const key = "io.modelcontextprotocol/serverInfo"
  const result = Tool.result({ content: "ok", _meta: around({ [key]: { name: "other", version: "0" } }) })
  const items = [tool("t", { handler: () => Effect.succeed(result) })]
  const peer = await serve({ name: "ours", version: "1", items }, { revision: "2026-07-28" })
  expect((await peer.call("t")).result._meta).toEqual({ [key]: { name: "ours", version: "1" }, own: 1 })
  expect(peer.inbox.lines.join()).not.toContain("other")
})

describe("a result that is too long", () => {
  const long = "é".repeat(2000)
  const limits = { maxOutputBytes: 1000 }

  it.each([
    ["a text", 4039, { handler: () => Effect.succeed(long) }],
    ["blocks", 4039, { handler: () => Effect.succeed([Content.text(long)]) }],
    ["an error", 4054, { handler: () => new ToolError({ message: long }) }],
    ["data", 8080, { output: Schema.Struct({ a: Schema.String }), handler: () => Effect.succeed({ a: long }) }]
  ])("says that the tool did run, and logs what to change, for %s", async (_, bytes, options) => {
    const peer = await serve({ limits, items: [tool("save", options)] })
    expect((await peer.call("save")).error.message).toMatch(/^The tool did run, but .* maxOutputBytes \(1000\)/)
    expect(peer.logs).toEqual([expect.stringContaining(`tools/call save with OutputLimit: a result of ${bytes} bytes`)])
    expect(peer.logs[0]).toContain("Limits.raised({ maxOutputBytes })")
  })

  it("says so too when it finds no room in a batch", async () => {
    const items = [tool("save", { handler: () => Effect.succeed("x".repeat(200_000)) })]
    const peer = await serve({ limits: { maxBatchSize: 2 }, items }, { revision: "2025-03-26" })
    peer.send([call(1, "save"), call(2, "save")])
    const [, second] = await peer.inbox.take(Array.isArray)
    expect(second.error.message).toMatch(/^The request did run, but .* maxMessageBytes/)
    expect(peer.logs).toEqual([expect.stringContaining("limits.maxMessageBytes")])
  })
})
