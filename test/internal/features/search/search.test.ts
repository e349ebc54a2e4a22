import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Tracer from "effect/Tracer"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Auth from "../../../../src/Auth.ts"
import { Call } from "../../../../src/Call.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Limits from "../../../../src/Limits.ts"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { clients, connectClient } from "../../../support/clients.ts"
import { newer, serving } from "../../../support/gateway.ts"
import { listen, postStateless, replyIn } from "../../../support/http.ts"
import { accept, eras } from "../../../support/peer.ts"
import { bin } from "../../../support/process.ts"
import { fixture } from "../../../support/programs.ts"
import { connectTasks } from "../../../support/taskClient.ts"
import { tool } from "../../../support/tools.ts"
import { eventually, request } from "../../../support/wire.ts"

const searching = async (revision, items, options = {}) => {
  const peer = await serving(revision, items, { toolSearch: true, ...options })
  const search = async (query, limit?) => (await peer.value("search_tools", { query, limit })).tools
  const found = async (query, limit?) => (await search(query, limit)).map(({ name }) => name)
  return { ...peer, search, found, via: (name, args?) => peer.call("call_tool", { name, arguments: args }) }
}
const echo = Tool.make("echo", { description: "Repeats a text", execute: (input) => JSON.stringify(input) })
const many = (count, options = {}) =>
  Array.from({ length: count }, (_, at) => tool(`note${at}`, { description: "Reads a note", ...options }))
const outcome = ({ result, error }) => result ?? error
const carried = (name, args = {}) => ({ name: "call_tool", arguments: { name, arguments: args } })

describe.each(eras)("tool search in %s", (era) => {
  it("lists two tools, and finds, carries and directly calls the others", async () => {
    const peer = await searching(era, [echo, ...many(30)])
    expect(await peer.names()).toEqual(["search_tools", "call_tool"])
    expect(await peer.search("repeating texts")).toEqual(await (await serving(era, [echo])).list("tools"))
    expect(await peer.found("fetch notes")).toHaveLength(5)
    expect(await peer.found("note7", 1)).toEqual(["note7"])
    expect(await peer.found("call_tool")).toEqual([])
    expect((await peer.via("echo", { a: 1 })).result.content[0].text).toBe('{"a":1}')
    expect(await peer.value("echo", { a: 1 })).toEqual({ a: 1 })
  })

  it("bounds a query and its limit, and refuses a malformed call", async () => {
    const peer = await searching(era, [echo, ...many(30)])
    expect(await peer.found("note".padEnd(500), 20)).toHaveLength(20)
    const filler = (count) => Array.from({ length: count }, (_, at) => `w${at}`).join(" ")
    expect(await peer.found(`${filler(31)} repeat`)).toEqual(["echo"])
    expect(await peer.found(`${filler(32)} repeat`)).toEqual([])
    for (const [name, args] of [
      ["search_tools", { query: "x".repeat(501) }],
      ["search_tools", { query: "x", limit: 21 }],
      ["call_tool", {}],
      ["call_tool", { name: "echo", a: 1 }],
      ["call_tool", carried("echo")]
    ])
      expect((await peer.call(name, args)).result.isError).toBe(true)
  })

  it("searches the first 1,000 characters of a description", async () => {
    const items = [1000, 1001].map((length) => tool(`t${length}`, { description: "zebra".padStart(length) }))
    expect(await (await searching(era, items)).found("zebra")).toEqual(["t1000"])
  })

  it("lets no hidden tool change an answer, or the order of one", async () => {
    const shown = [tool("a", { description: "red" }), tool("b", { description: "blue" })]
    const limits = Limits.raised({ maxInputBytes: 4_000_000 })
    const hidden = many(20, { description: "red", visible: () => false, scopes: ["x"], limits })
    const answers = async (items) => {
      const peer = await searching(era, items)
      const calls = [0, 300_000, 3_000_000, 5_000_000].map((size) => peer.via("note1", { a: "x".repeat(size) }))
      return [await peer.found("red blue"), await peer.found("note1"), (await Promise.all(calls)).map(outcome)]
    }
    expect(await answers([...hidden, ...shown])).toEqual(await answers(shown))
  })

  it("follows tools that come and go", async () => {
    const peer = await searching(era, [echo], { listChanged: true })
    expect(await peer.found("repeat")).toEqual(["echo"])
    await Effect.runPromise(peer.server.registry.remove("echo"))
    await Effect.runPromise(peer.server.registry.register(tool("echo", { description: "Shouts" })))
    expect([await peer.found("repeat"), await peer.found("shout")]).toEqual([[], ["echo"]])
  })

  it("shortens huge definitions to the bound on results", async () => {
    const field = { type: "string", description: '"é\n'.repeat(600) }
    const properties = Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`p${at}`, field]))
    const items = many(5, { input: { type: "object", properties } })
    for (const maxOutputBytes of [512, 3000, 200_000]) {
      const peer = await searching(era, items, { limits: { maxOutputBytes } })
      const { result } = await peer.call("search_tools", { query: "note" })
      expect(JSON.parse(result.content[0].text).tools).toHaveLength(5)
      expect(Buffer.byteLength(JSON.stringify(result.content))).toBeLessThan(Math.min(maxOutputBytes, 65_536))
      if (maxOutputBytes > 3000) expect((await peer.search("note3", 1))[0].inputSchema.properties).toEqual(properties)
    }
  })

  it("applies the tool's rate limit, timeout and concurrency, and shows middleware the tool", async () => {
    const seen = []
    const middleware = (run) => Call.use((call) => (seen.push([call.name, call.arguments]), run))
    const items = [
      tool("once", { rateLimit: { limit: 1, window: "1 hour" } }),
      tool("slow", { timeout: 20, handler: () => Effect.never }),
      tool("single", { concurrency: 1, handler: () => Effect.never })
    ]
    const peer = await searching(era, items, { middleware })
    await peer.via("once", { a: 1 })
    expect(seen).toEqual([["once", { a: 1 }]])
    expect(JSON.stringify(await peer.call("once"))).toMatch(/rate/i)
    expect(outcome(await peer.via("slow"))).toEqual(outcome(await peer.call("slow")))
    for (const params of [{ name: "single" }, carried("single"), carried("single")]) peer.start("tools/call", params)
    await peer.holds({ running: 1, waiting: 2 })
    expect(await peer.found("once")).toEqual(["once"])
  })

  it("holds arguments to exactly the tool's bound, or the server's", async () => {
    const sized = (name, maxInputBytes) => tool(name, { limits: Limits.raised({ maxInputBytes }) })
    const items = [tool("plain"), sized("small", 100), sized("large", 2_000_000)]
    const peer = await searching(era, items, { limits: { maxInputBytes: 1000 } })
    for (const [name, bytes] of Object.entries({ plain: 1000, small: 100, large: 2_000_000 })) {
      const args = (extra) => ({ a: "x".repeat(bytes - '{"a":""}'.length + extra) })
      expect((await peer.via(name, args(0))).result.content[0].text).toBe("ok")
      const { error } = await peer.via(name, args(1))
      expect(error.message).toContain(String(bytes))
    }
  })

  it("carries asks and pages", async () => {
    const schema = Schema.Struct({ name: Schema.String })
    const handler = () => Effect.map(Ask.form("name", { message: "Who?", schema }), ({ name }) => name)
    const items = [
      tool("ask", { handler, rateLimit: { limit: 1, window: "1 hour" } }),
      tool("long", { handler: () => Effect.succeed("x".repeat(2000)) })
    ]
    const peer = await searching(era, items, { paging: { pageBytes: 1000 } })
    const { result } = await peer.converse(() => accept({ name: "Ada" }), "tools/call", carried("ask"))
    expect(result.content[0].text).toBe("Ada")
    expect(await peer.names()).toEqual(["read_more", "search_tools", "call_tool"])
    const cursor = (await peer.via("long")).result._meta["sluice-mcp/nextCursor"]
    expect((await peer.via("read_more", { cursor })).result.content[0].text).toMatch(/^x+$/)
  })

  it("waits for an upstream that is starting, and follows its changes", async () => {
    const peer = await searching(era, [Gateway.mount(newer(), { prefix: "up_" })])
    const [found, called] = await Promise.all([peer.found("numbers"), peer.via("up_mirrored", { region: "eu" })])
    expect([found, called.result.content[0].text]).toEqual([["up_numbers"], '{"region":"eu"}'])
    const params = { ...carried("up_chat", { tag: "t" }), _meta: { progressToken: 7 } }
    expect((await peer.converse(() => accept({ name: "Ada" }), "tools/call", params)).result.content[0].text).toBe(
      '["Ada"]'
    )
    expect((await peer.heard("notifications/progress"))[0]).toMatchObject({ progressToken: 7 })
    await peer.via("up_grow", { name: "zebra" })
    await eventually(async () => (await peer.found("zebra")).length === 1)
  })
})

it("challenges for the tool's scopes, and checks the mirrored headers that are sent", async () => {
  const auth = Auth.apiKeys({ keys: { ["k".repeat(32)]: { caller: "ada", scopes: [] } } })
  const input = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } }
  const items = [tool("write", { scopes: ["notes:write"] }), tool("mirrored", { input })]
  const { root } = await listen({ items, auth, toolSearch: true })
  const send = (params, more = {}) =>
    postStateless(root, request(1, "tools/call", params), {
      headers: { authorization: `Bearer ${"k".repeat(32)}`, ...more }
    })
  const [direct, indirect] = [await send({ name: "write" }), await send(carried("write"))]
  expect([indirect.status, indirect.headers.get("www-authenticate")]).toEqual([
    403,
    direct.headers.get("www-authenticate")
  ])
  const params = carried("mirrored", { region: "eu" })
  expect((await replyIn(await send(params))).result.content[0].text).toBe("ok")
  expect((await send(params, { "mcp-param-region": "us" })).status).toBe(400)
})

it("starts a task", async () => {
  const { root } = await listen(
    { items: [tool("job", { task: true })], toolSearch: true },
    Task.layer({ url: "memory:" })
  )
  const { begin, end } = await connectTasks({ root })
  expect(JSON.stringify(await end(await begin("call_tool", { name: "job" })))).toContain('"ok"')
})

it.each(clients)("serves $name", async (kind) => {
  const { client, call } = await connectClient(
    kind,
    kind.transport === "stdio"
      ? { args: [bin, "proxy", "--tool-search", "--", process.execPath, fixture("upstream-newer")] }
      : await listen({ items: [tool("seen")], toolSearch: true, sse: true })
  )
  expect((await client.listTools()).tools.map(({ name }) => name)).toContain("search_tools")
  expect(JSON.parse((await call("search_tools", { query: "seen" })).content[0].text).tools[0].name).toBe("seen")
  expect((await call("call_tool", { name: "seen" })).isError).toBeFalsy()
})

it("makes one span, which is named after the tool", async () => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => (spans.push(options.name), new Tracer.NativeSpan(options)) })
  const { root } = await listen({ items: [echo], toolSearch: true }, Layer.succeed(Tracer.Tracer, tracer))
  await replyIn(await postStateless(root, request(1, "tools/call", carried("echo"))))
  expect(spans.filter((name) => name.startsWith("tools/call"))).toEqual(["tools/call echo"])
})
