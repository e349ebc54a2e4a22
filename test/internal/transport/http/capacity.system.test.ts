/** The limits on the whole server, and that a client who leaves gives back all that it took. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { describe, expect, it } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Limits from "../../../../src/Limits.ts"
import { clock } from "../../../support/clock.ts"
import {
  listen,
  mirrorsOf,
  openSession,
  openSse,
  post,
  postStateless,
  readEvents,
  replyIn
} from "../../../support/http.ts"
import { makeTools, openSocket, rawPost, send, tracked } from "../../../support/site.ts"
import { call, cancel, eventually, request, stateless, textOf, toText } from "../../../support/wire.ts"

const open = async (options = {}) => {
  const tools = makeTools()
  return { ...tools, ...(await listen({ items: tools.items, limits: { drainTimeout: 50 }, ...options })) }
}
const echo = call(1, "echo", { text: "a" })
const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-user"] ?? Auth.anonymous)
const twoFrames = 2 * 266_240
const times = (count: number, make) => Array.from({ length: count }, (_, at) => make(at))
const sendStateless = (root: string, message, headers = {}) =>
  send(`${root}/mcp`, {
    method: "POST",
    body: toText(stateless(message)),
    headers: { ...mirrorsOf(message), accept: "application/json", ...headers }
  })
const answers = (root: string, status: number) =>
  eventually(async () => (await sendStateless(root, echo)).status === status)

describe("a body past its bound", () => {
  const text = `{"jsonrpc":"2.0","method":"tools/call","params":{"pad":"${"x".repeat(4_000_000)}"},"id":"last"}`

  it.each([
    ["with Content-Length", {}],
    ["without Content-Length", { "transfer-encoding": "chunked" }],
    ["after 100 Continue", { expect: "100-continue" }]
  ])("is refused under its own id %s, though the buffers could not hold it", async (_, framing) => {
    const { root } = await open({ capacity: { maxBufferedBytes: twoFrames } })
    const sendTo = (url, headers) => send(url, { method: "POST", body: text, headers: { ...headers, ...framing } })
    const refusal = { id: "last", error: { code: -32600 } }
    for (const [headers, status] of [
      [mirrorsOf(echo), 413],
      [(await openSession(root)).headers, 200]
    ]) {
      const response = await sendTo(`${root}/mcp`, headers)
      expect([response.status, JSON.parse(response.text)]).toMatchObject([status, refusal])
    }
    const sse = await openSse(root)
    await sendTo(sse.endpoint, {})
    expect(await sse.inbox.reply("last")).toMatchObject(refusal)
  })

  it("gets 413 even if it never ends", async () => {
    const peer = await openSocket((await open()).root)
    peer.socket.write(`POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${2 ** 40}\r\n\r\n{"id":7,"pad":"`)
    await eventually(() => {
      peer.socket.write("x".repeat(16_384))
      return peer.text.includes('"id":7')
    })
    expect(peer.statuses()).toEqual([413])
  })
})

describe("running handlers", () => {
  it("never pass 256 under 2,000 slow calls, each of which gets a result or a 503", async () => {
    const { root, seen, release, server } = await open()
    const responses = []
    const all = times(2000, async (id) => responses.push(await sendStateless(root, call(id, "hold"))))
    // A call that came while there was a slot, and had to wait for the event loop, goes on waiting if that slot is taken.
    const waiting = () => Effect.runSync(server.stats).waiting
    await eventually(() => seen.peak === 256 && responses.length + waiting() === 2000 - 256, 50_000)
    const refused = responses.length
    expect(refused).toBeGreaterThan(0)
    release()
    await Promise.all(all)
    expect(seen.peak).toBe(256)
    const kinds = responses.map(({ status, headers }) => `${status} ${headers["retry-after"]}`)
    expect(kinds).toEqual([...Array(refused).fill("503 1"), ...Array(2000 - refused).fill("200 undefined")])
    expect(new Set(responses.map(({ text }) => JSON.parse(text).id)).size).toBe(2000)
  })

  it("are bounded over all transports together, while pings and cancels pass", async () => {
    const { root, running } = await open({ capacity: { maxRunning: 1 } })
    const [session, sse] = [await openSession(root), await openSse(root)]
    await session.post(call(9, "hold", {}, tracked))
    for (const response of [await postStateless(root, echo), await session.post(echo), await sse.post(echo)]) {
      expect(response.status).toBe(503)
      expect((await response.json()).error).toMatchObject({ message: expect.stringContaining("maxRunning") })
    }
    expect((await session.ask(request(2, "ping"))).result).toEqual({})
    await session.post(cancel(9))
    await running(0)
    expect((await postStateless(root, echo)).status).toBe(200)
  })

  it("of one caller's flood, in and out of sessions, do not hold up another caller", async () => {
    const { root, seen, release, server } = await open({ caller, limits: { maxWaitingRequests: 300 } })
    const headers = { "x-user": "flood" }
    const flood = times(308, (id) => sendStateless(root, call(id, "hold"), headers))
    await eventually(() => Effect.runSync(server.stats).waiting === 300)
    expect((await (await openSession(root, { headers })).post(echo)).status).toBe(503)
    expect((await sendStateless(root, echo, headers)).status).toBe(503)
    expect((await sendStateless(root, echo, { "x-user": "other" })).status).toBe(200)
    release()
    expect((await Promise.all(flood)).filter(({ status }) => status !== 200)).toEqual([])
    expect(seen.peak).toBe(8)
  })
})

describe("maxStreams", () => {
  const listening = request(1, "subscriptions/listen", { notifications: {} })

  it("refuses one stream more, and gives a call its reply without the progress", async () => {
    const { root, release } = await open({ capacity: { maxStreams: 1 } })
    const session = await openSession(root)
    await openSse(root)
    const refused = [await fetch(`${root}/sse`), await session.get(), await postStateless(root, listening)]
    expect(refused.map(({ status }) => status)).toEqual([503, 503, 503])
    release()
    expect(textOf(await (await session.post(call(1, "hold", {}, tracked))).json())).toBe("released")
  })

  it.each([
    ["HTTP+SSE", (root) => fetch(`${root}/sse`)],
    ["a listen", (root) => postStateless(root, listening)],
    ["a stateless call", (root) => postStateless(root, call(1, "hold", {}, tracked))],
    ["a session's call", async (root) => (await openSession(root)).post(call(1, "hold", {}, tracked))],
    ["a session's GET", async (root) => (await openSession(root)).get()]
  ])("gets back the stream of %s that is dropped, once", async (_, openStream) => {
    const { root } = await open({ capacity: { maxStreams: 1 } })
    const response = await openStream(root)
    expect((await fetch(`${root}/sse`)).status).toBe(503)
    await response.body.cancel()
    const next = await eventually(async () => [await fetch(`${root}/sse`)].find(({ ok }) => ok))
    expect((await fetch(`${root}/sse`)).status).toBe(503)
    await next.body.cancel()
  })
})

describe("maxBufferedBytes", () => {
  const capacity = { maxBufferedBytes: twoFrames }
  const big = call(1, "hold", { pad: "x".repeat(255_000) })

  it.each([
    ["bodies that stall", rawPost(big).slice(0, -1)],
    ["the bodies of running calls", rawPost(big)]
  ])("counts %s until their clients leave", async (_, bytes) => {
    const { root } = await open({ capacity })
    // A body that has stalled for long would be cut.
    clock.stop()
    const peers = [await openSocket(root), await openSocket(root)]
    for (const { socket } of peers) socket.write(bytes)
    await answers(root, 503)
    for (const { socket } of peers) socket.destroy()
    await answers(root, 200)
  })

  it("counts replies until they are read, or their clients leave", async () => {
    // More than the kernel takes from a socket that nobody reads. Two such replies fit the budget, and a third fills it.
    const bytes = 16_000_000
    const limits = Limits.raised({ maxOutputBytes: bytes + 100, drainTimeout: 50 })
    const { root } = await open({ limits, capacity: { maxBufferedBytes: 2.5 * bytes } })
    // On a busy machine, the first reply would be cut for not being read before the last had been made.
    clock.stop()
    const peers = await Promise.all(times(3, () => openSocket(root)))
    for (const { socket } of peers) socket.pause().write(rawPost(call(1, "blob", { bytes })))
    await answers(root, 503)
    for (const { socket } of peers) socket.destroy()
    await answers(root, 200)
  })

  it("lets a cancel and a DELETE through when it is used up, since they are what frees it", async () => {
    const { root, running } = await open({ capacity })
    const [session, sse] = [await openSession(root), await openSse(root)]
    const fill = async (id) => readEvents(await session.post(call(id, "hold", big.params.arguments, tracked)))
    await fill(1)
    await fill(2)
    for (const refused of [await postStateless(root, echo), await postStateless(root, big), await sse.post(echo)]) {
      const error = { message: expect.stringContaining("maxBufferedBytes") }
      expect([refused.status, await refused.json()]).toMatchObject([503, { id: 1, error }])
    }
    expect((await session.post(cancel(1))).status).toBe(202)
    await running(1)
    await fill(3)
    expect((await session.end()).status).toBe(200)
    await running(0)
  })

  it("is whole again after every kind of request", async () => {
    const { root, release } = await open({ capacity })
    release()
    const [session, sse] = [await openSession(root), await openSse(root)]
    const targets = [(text) => post(`${root}/mcp`, text, mirrorsOf(big)), session.post, sse.post]
    const pad = " ".repeat(200_000)
    const blob = call(1, "blob", { bytes: 200_000 })
    const streamed = call(1, "hold", { text: pad.slice(100_000) }, tracked)
    for (const message of [blob, streamed, stateless(streamed), cancel(1), "{", "[]", { id: 1, result: {} }, pad]) {
      for (const target of [...targets, ...targets, ...targets]) {
        const response = await target(toText(message).padEnd(message === pad ? 300_000 : 200_000))
        await response.text()
        expect(response.status).not.toBe(503)
      }
    }
    expect(textOf(await replyIn(await postStateless(root, big)))).toBe("released")
  })
})

describe("pipelined requests", () => {
  const held = rawPost(call("first", "hold"))
  /** Hundreds of these reach the server in one read. */
  const short = "GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n"

  it("wait their turn, up to 64, and the next is refused", async () => {
    const { root, release, running } = await open()
    const peer = await openSocket(root)
    peer.socket.write(held + times(65, (id) => rawPost(call(id, "echo", { text: "a" }))).join(""))
    await running(1)
    await answers(root, 200)
    release()
    await eventually(() => peer.statuses().length === 66)
    expect(peer.statuses()).toEqual([...Array(65).fill(200), 503])
    expect([...peer.text.matchAll(/"id":(\d+)/g)].map(([, id]) => Number(id))).toEqual(times(64, (id) => id))
  })

  it("cost their connection past 256, and never run", async () => {
    const { root, seen, running } = await open()
    const { socket } = await openSocket(root)
    socket.write(held + held + short.repeat(256))
    await eventually(() => socket.closed)
    await running(0)
    // Only the first can have started before the cut.
    expect(seen.finished + seen.interrupted).toBeLessThanOrEqual(1)
  })

  it("are bounded over all connections, and give their places back", async () => {
    const { root, running, release } = await open()
    const queue = async (count: number) => {
      const peer = await openSocket(root)
      peer.socket.write(held + short.repeat(count))
      return peer
    }
    const peers = await Promise.all(times(17, () => queue(256)))
    await eventually(() => peers.some(({ socket }) => socket.closed))
    await running(16)
    for (const { socket } of peers) socket.destroy()
    release()
    await running(0)
    await eventually(async () => {
      const late = await queue(256)
      await eventually(() => late.socket.closed || late.statuses().length === 257)
      return !late.socket.closed
    })
  })
})
