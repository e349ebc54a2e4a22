/** The older revisions with `sessions: false`. */
import { once } from "node:events"
import { createServer } from "node:http"
import * as Effect from "effect/Effect"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Call from "../../../../../src/Call.ts"
import { codes } from "../../../../../src/Errors.ts"
import * as Http from "../../../../../src/Http.ts"
import * as Resource from "../../../../../src/Resource.ts"
import { connectClient, httpClients } from "../../../../support/clients.ts"
import { listen, openSse, post, readEvents, replyIn } from "../../../../support/http.ts"
import { makeTools, tracked } from "../../../../support/site.ts"
import { tool } from "../../../../support/tools.ts"
import { call, cancel, initialize, request, textOf } from "../../../../support/wire.ts"

const note = Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed("text") })
const revision = tool("revision", { handler: () => Effect.map(Call.Call, (port) => port.revision) })
const echo = call(1, "echo", { text: "a" })
const version = (name) => ({ "mcp-protocol-version": name })

const open = async (options = {}) => {
  const tools = makeTools()
  const { root } = await listen({ items: [...tools.items, note, revision], sessions: false, ...options })
  const send = (message, headers = version("2025-11-25"), init = {}) => post(`${root}/mcp`, message, headers, init)
  return { ...tools, root, send, ask: async (...given) => replyIn(await send(...given)) }
}

describe("with a fresh handler for each request", () => {
  it.each(httpClients.filter(({ transport }) => transport === "http"))("$name works", async (kind) => {
    const { items, release } = makeTools()
    const options = {
      items: [...items, note],
      sessions: false,
      logging: true,
      replay: true,
      stateKeys: [new Uint8Array(32).fill(7)]
    }
    const server = createServer((req, res) => {
      const { handler, dispose } = Http.toNodeHandler(options)
      void handler(req, res).then(dispose)
    }).listen(0, "127.0.0.1")
    onTestFinished(() => server.close().closeAllConnections())
    await once(server, "listening")
    const { client, transport, ...peer } = await connectClient(kind, {
      root: `http://127.0.0.1:${server.address().port}`,
      capabilities: { elicitation: {} },
      answers: { "elicitation/create": () => ({ action: "accept", content: { ok: true } }) }
    })
    expect(transport.sessionId).toBeUndefined()
    expect((await client.listTools()).tools).toHaveLength(items.length)
    expect((await client.readResource({ uri: "notes://1" })).contents[0].text).toBe("text")
    expect(textOf({ result: await peer.call("hold", {}, { onprogress: release }) })).toBe("released")
    if (kind.stateless) expect(textOf({ result: await peer.call("confirm") })).toBe("ok=true")
    else await expect(peer.call("confirm")).rejects.toMatchObject({ code: codes.MissingClientCapability })
  })
})

describe("sessions: false", () => {
  it("gives no session id, and ignores one", async () => {
    const { send, ask } = await open({ capacity: { maxSessions: 1 } })
    const opened = await send(initialize("2025-06-18"), {})
    expect(opened.headers.has("mcp-session-id")).toBe(false)
    expect((await opened.json()).result.protocolVersion).toBe("2025-06-18")
    expect(textOf(await ask(echo, { "mcp-session-id": crypto.randomUUID() }))).toBe("a")
  })

  it("takes the revision from the header, or else 2025-03-26", async () => {
    const { ask, send } = await open()
    expect(textOf(await ask(call(1, "revision"), version("2025-06-18")))).toBe("2025-06-18")
    expect(textOf(await ask(call(1, "revision"), {}))).toBe("2025-03-26")
    expect((await send(echo, version("1999-01-01"))).status).toBe(400)
    expect((await send("{")).status).toBe(400)
  })

  it("serves only POST, and HTTP+SSE only when told to", async () => {
    const { root } = await open()
    for (const method of ["GET", "DELETE", "PUT"]) {
      const { status, headers } = await fetch(`${root}/mcp`, { method, headers: { "mcp-session-id": "a" } })
      expect([status, headers.get("allow")]).toEqual([405, "POST"])
    }
    expect((await fetch(`${root}/sse`)).status).toBe(404)
    const sse = await openSse((await open({ sse: true })).root)
    await sse.post(echo)
    expect(textOf(await sse.inbox.reply(1))).toBe("a")
  })

  it.each([
    [false, {}, {}],
    [true, { listChanged: true }, { subscribe: true, listChanged: true }]
  ])("advertises change notifications only with sessions: %s", async (sessions, tools, resources) => {
    const { capabilities } = (await (await open({ sessions, listChanged: true })).ask(initialize())).result
    expect([capabilities.tools, capabilities.resources]).toEqual([tools, resources])
  })

  it("accepts a log level, and refuses a subscription", async () => {
    const { ask } = await open({ logging: true })
    expect((await ask(request(1, "logging/setLevel", { level: "debug" }))).result).toEqual({})
    expect((await ask(request(1, "resources/subscribe", { uri: "notes://1" }))).error.code).toBe(-32601)
  })

  it("lets no cancel or response reach another request, alone or in a batch", async () => {
    const { send, ask, running, release } = await open({ limits: { maxBatchSize: 4 } })
    const held = ask(call(1, "hold"))
    await running(1)
    for (const message of [cancel(1), [cancel(1)], { jsonrpc: "2.0", id: 1, result: {} }])
      expect((await send(message, {})).status).toBe(202)
    expect((await ask([cancel(1), call(2, "echo", { text: "b" })], {})).map(textOf)).toEqual(["b"])
    release()
    expect(textOf(await held)).toBe("released")
  })

  it("cancels the calls of a dropped POST, and offers no event to resume from", async () => {
    const { send, running, seen } = await open({ limits: { maxBatchSize: 4 } })
    const abort = new AbortController()
    const batch = send([call(1, "hold"), call(2, "hold")], {}, { signal: abort.signal }).catch(() => {})
    const stream = readEvents(await send(call(1, "hold", {}, tracked)))
    await Promise.all([running(3), stream.inbox.notice("notifications/progress")])
    abort.abort()
    await Promise.all([batch, running(1)])
    await Promise.all([stream.close(), running(0)])
    expect([seen.interrupted, stream.text.includes("id: ")]).toEqual([3, false])
  })

  it("holds a known caller to its limits, in batches too", async () => {
    const limits = { maxConcurrentRequests: 1, maxWaitingRequests: 4, maxBatchSize: 4 }
    const { ask, running, release, seen } = await open({ limits, caller: Effect.succeed("ann") })
    const replies = [ask(call(1, "hold")), ask(call(1, "hold")), ask([call(1, "hold")], {})]
    await running(1)
    await ask(request(1, "ping"))
    release()
    await Promise.all(replies)
    expect([seen.peak, seen.finished]).toEqual([1, 3])
  })
})
