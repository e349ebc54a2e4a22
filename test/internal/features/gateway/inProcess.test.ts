/** Servers of both official SDKs, written as their own guides have them, mounted in this process. */
import * as V2 from "@modelcontextprotocol/server"
import { McpServer as McpServer1 } from "@modelcontextprotocol/sdk/server/mcp.js"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import * as Auth from "../../../../src/Auth.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Server from "../../../../src/Server.ts"
import { forOneClient } from "../../../../src/internal/server/assemble.ts"
import { clock } from "../../../support/clock.ts"
import { connect } from "../../../support/memory.ts"
import { clients, connectClient } from "../../../support/clients.ts"
import { listen, post } from "../../../support/http.ts"
import { accept } from "../../../support/peer.ts"
import { call, eventually, initialize, textOf } from "../../../support/wire.ts"

const text = (value) => ({ content: [{ type: "text", text: String(value) }] })
const question = { message: "Who?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } }

/** What each SDK gives a handler, under one set of names. */
const sdks = {
  "SDK 1": {
    make: () => new McpServer1({ name: "shop", version: "2.0.0" }, { instructions: "Buy." }),
    use: (extra, server) => ({
      ...extra,
      notify: extra.sendNotification,
      ask: () => server.server.elicitInput(question)
    })
  },
  "SDK 2": {
    make: () => new V2.McpServer({ name: "shop", version: "2.0.0" }, { instructions: "Buy." }),
    use: ({ mcpReq, http }) => ({ ...mcpReq, authInfo: http?.authInfo, ask: () => mcpReq.elicitInput(question) })
  }
}

const shopOf = ({ make, use }, seen = { waiting: 0, aborted: 0, closed: 0 }) => {
  const server = make()
  let count = 0
  const tool = (name, run) =>
    server.registerTool(name, { inputSchema: z.object({ value: z.string().optional() }) }, async (args, context) =>
      text(await run(use(context, server), args))
    )
  tool("count", () => ++count)
  tool("echo", (_, { value }) => value)
  tool("long", () => "x".repeat(300_000))
  tool("fail", () => Promise.reject(new Error("Sold out")))
  tool("who", ({ authInfo }) => JSON.stringify(authInfo))
  tool("grow", () => void tool("grown", () => "new"))
  tool("greet", async ({ notify, ask, _meta }, { value }) => {
    await notify({
      method: "notifications/progress",
      params: { progressToken: _meta.progressToken, progress: 1, message: value }
    })
    return `Hello, ${(await ask()).content.name}`
  })
  tool(
    "hang",
    ({ signal }) =>
      new Promise((resolve) => (seen.waiting++, signal.addEventListener("abort", () => resolve(seen.aborted++))))
  )
  server.registerResource("stock", "stock://all", {}, (uri) => ({ contents: [{ uri: uri.href, text: "12" }] }))
  server.server.onclose = () => seen.closed++
  return server
}

const [, , , older, , newer] = clients
const first = ({ content }) => content[0].text
const keys = { ada: "a".repeat(32), bob: "b".repeat(32) }

describe.each(Object.entries(sdks))("a server of %s", (_, sdk) => {
  const mounted = (server = () => shopOf(sdk), options = {}) =>
    listen({ items: [Gateway.mount({ server })], ...options })

  it.each([older, newer])("serves $name under its own name, and tells of a new tool", async (kind) => {
    const { client, call } = await connectClient(kind, await mounted())
    expect([client.getServerVersion(), client.getInstructions()]).toEqual([{ name: "shop", version: "2.0.0" }, "Buy."])
    expect(first(await call("echo", { value: "tea 🍵" }))).toBe("tea 🍵")
    expect(await call("fail")).toMatchObject({ isError: true, content: [{ text: "Sold out" }] })
    expect((await client.readResource({ uri: "stock://all" })).contents[0].text).toBe("12")
    await call("grow")
    await eventually(async () => (await client.listTools()).tools.some(({ name }) => name === "grown"))
  })

  it.each([
    [older, "a new server each time"],
    [newer, "a new server each time"],
    [older, "one server"],
    [newer, "one server"]
  ])("gives two callers at once their own progress and questions ($name, %$)", async (kind, made) => {
    const single = shopOf(sdk)
    const { root } = await mounted(made === "one server" ? () => single : undefined)
    let asked = 0
    const visit = async (name) => {
      const answers = {
        "elicitation/create": async () => (asked++, await eventually(() => asked === 2), accept({ name }))
      }
      const { call } = await connectClient(kind, { root, capabilities: { elicitation: { form: {} } }, answers })
      const steps = []
      return [
        first(
          await call(
            "greet",
            { value: name },
            { onprogress: ({ message }) => message.startsWith("Fulfilling") || steps.push(message) }
          )
        ),
        steps
      ]
    }
    expect(await Promise.all([visit("Ada"), visit("Bob")])).toEqual([
      ["Hello, Ada", ["Ada"]],
      ["Hello, Bob", ["Bob"]]
    ])
  })

  it.each([older, newer])("hears that $name has cancelled, and is closed at the end", async (kind) => {
    const seen = { waiting: 0, aborted: 0, closed: 0 }
    const { root, runtime } = await mounted(() => shopOf(sdk, seen))
    const { call } = await connectClient(kind, { root })
    const abort = new AbortController()
    const reply = call("hang", {}, { signal: abort.signal })
    await eventually(() => seen.waiting === 1)
    abort.abort()
    await expect(reply).rejects.toThrow()
    await eventually(() => seen.aborted === 1)
    await runtime.dispose()
    expect(seen.closed).toBe(kind.stateless ? 1 : 2)
  })

  it("waits for a client on stdio that is slow to speak, and is never closed for it", async () => {
    const seen = { closed: 0 }
    const single = shopOf(sdk, seen)
    const peer = await connect(forOneClient({ items: [Gateway.mount({ server: () => single })] }))
    await clock.advance(200_000)
    expect((await peer.ask(initialize("2025-11-25", { sampling: {} }))).result.serverInfo.name).toBe("shop")
    expect(textOf(await peer.ask(call(1, "count")))).toBe("1")
    expect([seen.closed, single.server.getClientCapabilities().elicitation]).toEqual([0, undefined])
  })

  it("keeps the state of each session apart", async () => {
    const { root } = await mounted()
    const [a, b] = [await connectClient(older, { root }), await connectClient(older, { root })]
    expect([await a.call("count"), await a.call("count"), await b.call("count")].map(first)).toEqual(["1", "2", "1"])
  })

  it("gets our auth and our limits", async () => {
    const { root } = await mounted(undefined, {
      auth: Auth.apiKeys({ keys: Object.fromEntries(Object.entries(keys).map(([caller, key]) => [key, { caller }])) })
    })
    expect((await post(`${root}/mcp`, call(1, "count"))).status).toBe(401)
    const as = (name) => connectClient(newer, { root, headers: { authorization: `Bearer ${keys[name]}` } })
    const [ada, bob] = [await as("ada"), await as("bob")]
    expect([await ada.call("count"), await ada.call("count"), await bob.call("count")].map(first)).toEqual([
      "1",
      "2",
      "1"
    ])
    expect(JSON.parse(first(await bob.call("who")))).toEqual({ token: "", clientId: "bob", scopes: [], extra: {} })
    await expect(ada.call("long")).rejects.toThrow("maxOutputBytes")
    await expect(ada.call("echo", { value: "x".repeat(2_000_000) })).rejects.toThrow()
    expect(first(await ada.call("count"))).toBe("3")
  })

  it("stops the start if it cannot be made, or kept apart as asked", async () => {
    const single = shopOf(sdk)
    const start = (server, options) => Effect.runPromise(Server.make({ items: [Gateway.mount({ server }, options)] }))
    await expect(start(() => single, { isolation: "caller" })).rejects.toThrow("must make a new server each time")
    await expect(start(single)).rejects.toThrow("must be of type function")
    await expect(start(() => ({}))).rejects.toThrow("must give an McpServer")
    await expect(start(() => Promise.reject(new Error("No database")))).rejects.toThrow("has failed: No database")
  })
})
