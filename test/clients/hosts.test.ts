/** Messages that real hosts send. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describe, expect, it } from "vitest"
import * as Call from "../../src/Call.ts"
import * as Tool from "../../src/Tool.ts"
import { connect } from "../support/memory.ts"
import { call, cancel, initialize, notification, request, stateless, textOf } from "../support/wire.ts"

const items = [
  Tool.make("show", { handler: (input) => Effect.succeed(JSON.stringify(input)) }),
  Tool.make("echo", { input: Schema.Struct({ text: Schema.String }), handler: ({ text }) => Effect.succeed(text) }),
  Tool.make("nap", { handler: () => Effect.as(Effect.sleep(20), "slept") }),
  Tool.make("hang", { handler: () => Effect.never }),
  Tool.make("meta", { handler: () => Effect.map(Call.Call, ({ _meta }) => JSON.stringify(_meta)) })
]

const withId = (source: string, message) => JSON.stringify(message).replace('"ID"', source)

describe("absent and unknown fields", () => {
  it.each([{}, { arguments: null }, { arguments: {}, _meta: null }, { _meta: { progressToken: null } }])(
    "reads a call with %j as one with no arguments",
    async (params) => {
      const peer = await connect({ items })
      expect(textOf(await peer.ask(request(1, "tools/call", { name: "show", ...params })))).toBe("{}")
    }
  )

  it.each([
    request(1, "ping", null),
    request(1, "tools/list", null),
    request(1, "tools/list", { cursor: null }),
    request(1, "initialize", null),
    request(1, "initialize", { protocolVersion: "2025-06-18", capabilities: null, clientInfo: null }),
    request(1, "server/discover", null),
    stateless(request(1, "tools/list", { cursor: null })),
    stateless(call(1, "nap", null, { requestState: null, inputResponses: null }))
  ])("serves $method with params $params, and writes no null", async (message) => {
    const peer = await connect({ items })
    expect(await peer.ask(message)).toHaveProperty("result")
    expect(peer.inbox.lines[0]).not.toContain("null")
  })

  it("ignores unknown capabilities and _meta keys, and keeps _meta apart from the arguments", async () => {
    const peer = await connect({ items })
    const _meta = { "example.com/trace": { id: 1 } }
    const hello = initialize("2025-06-18", { experimental: { a: {} }, telepathy: true })
    expect(await peer.ask({ ...hello, params: { ...hello.params, _meta } })).toHaveProperty("result")
    expect((await peer.ask(request(1, "ping", { _meta }))).result).toEqual({})
    expect(textOf(await peer.ask(call(2, "show", { a: 1 }, { _meta })))).toBe('{"a":1}')
    expect(JSON.parse(textOf(await peer.ask(call(3, "meta", {}, { _meta }))))).toEqual(_meta)
  })
})

describe("the opening", () => {
  it.each([
    ["2024-11-05", "2024-11-05"],
    ["2025-03-26", "2025-03-26"],
    ["2025-06-18", "2025-06-18"],
    ["2025-11-25", "2025-11-25"],
    ["2026-07-28", "2025-11-25"],
    ["2099-01-01", "2025-11-25"],
    ["2024-10-07", "2025-11-25"]
  ])("answers initialize for %s with %s", async (asked, protocolVersion) => {
    const peer = await connect({ items })
    expect((await peer.ask(initialize(asked))).result).toEqual({
      protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "carbon-collab-mcp", version: "0.1.0" }
    })
  })

  it("lists tools before notifications/initialized, and does not answer that", async () => {
    const peer = await connect({ items })
    peer.send(initialize(), request(1, "tools/list"), notification("notifications/initialized"))
    await peer.end()
    expect(peer.inbox.messages).toMatchObject([{ id: "init" }, { id: 1, result: { tools: { length: items.length } } }])
  })

  it.each([
    ["with", stateless],
    ["without", (message) => message]
  ])("serves initialize after server/discover %s a version", async (_, spoken) => {
    const peer = await connect({ items })
    expect((await peer.ask(spoken(request(1, "server/discover")))).result.supportedVersions).toContain("2026-07-28")
    expect((await peer.ask(initialize("2025-06-18"))).result.protocolVersion).toBe("2025-06-18")
    expect((await peer.ask(call(2, "show"))).result).toEqual({ content: [{ type: "text", text: "{}" }] })
  })

  it.each([
    ["resources/list", { resources: [] }],
    ["resources/templates/list", { resourceTemplates: [] }],
    ["prompts/list", { prompts: [] }]
  ])("answers %s with an empty list when it has only tools, until 2026-07-28", async (method, result) => {
    const peer = await connect({ items })
    await peer.ask(initialize())
    expect((await peer.ask(request(1, method))).result).toEqual(result)
    expect((await peer.ask(stateless(request(2, method)))).error.code).toBe(-32601)
  })
})

describe("ids and cancels", () => {
  it.each([
    ["7", '"7"'],
    ['"7"', "7"],
    ["0", '""'],
    ['""', "0"],
    ["1790000000000000123", "1790000000000000124"]
  ])("cancels %s, and answers %s to the letter", async (cancelled, kept) => {
    const peer = await connect({ items })
    peer.send(withId(cancelled, call("ID", "hang")), withId(kept, call("ID", "nap")), withId(cancelled, cancel("ID")))
    await peer.end()
    expect(peer.inbox.lines).toEqual([
      `{"jsonrpc":"2.0","id":${kept},"result":{"content":[{"type":"text","text":"slept"}]}}`
    ])
  })

  it("answers only the ping after a call, two cancels of it and some that name nothing, in one write", async () => {
    const peer = await connect({ items })
    peer.send(call(1, "hang"), cancel(1), cancel(1), cancel(99), cancel(null), cancel(undefined), request(2, "ping"))
    await peer.end()
    expect(peer.inbox.messages).toEqual([{ jsonrpc: "2.0", id: 2, result: {} }])
  })
})

it("escapes Unicode's other line breaks in a result, an id and an error", async () => {
  const peer = await connect({ items })
  const text = "a\u2028b\u2029c\u0085"
  expect(textOf(await peer.ask(call(text, "echo", { text })))).toBe(text)
  expect(await peer.ask(call(text, text))).toHaveProperty("error")
  expect(peer.inbox.lines.join()).not.toMatch(/[\u0085\u2028\u2029]/)
})
