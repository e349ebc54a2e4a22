/** Every connection to a server of our own gets an answer, and every request keeps its async context. */
import { AsyncLocalStorage } from "node:async_hooks"
import { subscribe, unsubscribe } from "node:diagnostics_channel"
import { once } from "node:events"
import { connect } from "node:net"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../../src/Auth.ts"
import * as Tool from "../../../../../src/Tool.ts"
import { listen } from "../../../../support/http.ts"
import { makeTools, openSocket, rawPost, send } from "../../../../support/site.ts"
import { clock } from "../../../../support/clock.ts"
import { call, eventually } from "../../../../support/wire.ts"

const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-user"] ?? Auth.anonymous)
const open = async (options = {}) => {
  const tools = makeTools()
  return { ...tools, ...(await listen({ items: tools.items, caller, limits: { drainTimeout: 50 }, ...options })) }
}
const times = (count: number, make) => Promise.all(Array.from({ length: count }, (_, at) => make(at)))
const echo = rawPost(call(1, "echo", { text: "a" }))
const hold = (user?: string) => rawPost(call(1, "hold"), { "x-user": user })

/** The server's ends of the connections that it accepts from now on. */
const watchAccepted = (onAccept = (_socket) => {}) => {
  const accepted = []
  const listener = ({ socket }) => onAccept(accepted[accepted.push(socket) - 1])
  subscribe("net.server.socket", listener)
  onTestFinished(() => void unsubscribe("net.server.socket", listener))
  return accepted
}
const sendOn = async (root: string, bytes: string) => {
  const peer = await openSocket(root)
  peer.socket.write(bytes)
  return peer
}
/** The first status on a connection, or none if it closed without one. */
const statusOn = async (peer) => {
  await eventually(() => peer.statuses().length > 0 || peer.socket.closed)
  return peer.statuses()[0]
}
const expectRefusal = (text: string) => {
  expect(text).toMatch(/^HTTP\/1.1 503.*retry-after: 1\r\n/s)
  expect(JSON.parse(text.split("\r\n\r\n")[1]).error.message).toContain("connections are in use")
}

describe("at the connection cap", () => {
  /** 16 connections may carry requests, and 32 may be open. */
  const capacity = { maxStreams: 4, maxRunning: 8 }

  it("each of 1,000 connections gets 200 or 503, and the log says why", async () => {
    const { root, logs } = await open({ capacity: { maxStreams: 100, maxRunning: 256 } })
    const peers = await times(1000, () => sendOn(root, echo))
    expect((await Promise.all(peers.map(statusOn))).filter((status) => status !== 200 && status !== 503)).toEqual([])
    await eventually(() => peers.filter(({ socket }) => !socket.closed).length === 570)
    await eventually(() => logs.join().includes("all 456 connections are in use"))
  })

  it.each([
    ["silent", ""],
    ["dribbling", "POST /mcp HTTP/1.1\r\nhost: loc"],
    ["kept-alive", echo]
  ])("the oldest %s connection makes room, and no busy one", async (_, bytes) => {
    const { root, running, release } = await open({ capacity })
    const accepted = watchAccepted()
    const busy = await sendOn(root, hold())
    await running(1)
    const idle = []
    while (idle.length < 31) {
      idle.push(await sendOn(root, bytes))
      if (bytes === echo) await statusOn(idle.at(-1))
    }
    await eventually(() => accepted.length === 32)
    expect(accepted.filter((socket) => !socket.writable)).toEqual([])
    expect(await statusOn(await sendOn(root, echo))).toBe(200)
    await eventually(() => idle[0].socket.closed)
    expect(idle.filter(({ socket }) => socket.closed)).toHaveLength(1)
    release()
    expect(await statusOn(busy)).toBe(200)
  })

  it.each([undefined, "greedy"])("a crowd of the caller %s closes its own idle connections", async (user) => {
    const { root } = await open({ capacity })
    const echoAs = (name) => rawPost(call(1, "echo", { text: "a" }), { "x-user": name })
    const quiet = await sendOn(root, echoAs("quiet"))
    await statusOn(quiet)
    const crowd = []
    while (crowd.length < 64) await statusOn(crowd[crowd.push(await sendOn(root, echoAs(user))) - 1])
    await eventually(() => crowd[0].socket.closed)
    quiet.socket.write(echoAs("quiet"))
    await eventually(() => quiet.statuses().length === 2)
    expect(quiet.statuses()).toEqual([200, 200])
  })

  it("a request that crosses the close of its connection gets 503 with no reset, and never runs", async () => {
    const { root, seen } = await open({ capacity })
    const accepted = watchAccepted()
    const late = connect({ port: Number(new URL(root).port), host: "127.0.0.1", allowHalfOpen: true })
    await once(late, "connect")
    await times(32, () => openSocket(root))
    await eventually(() => accepted[0]?.writableEnded)
    const bytes = rawPost(call(1, "hold", { text: "x".repeat(200_000) }))
    let text = ""
    late.end(bytes).on("data", (chunk) => (text += chunk))
    await once(late, "close")
    await eventually(() => accepted[0].closed)
    expectRefusal(text)
    expect([accepted[0].bytesRead, seen.peak]).toEqual([bytes.length, 0])
  })

  it("refused connections that never close are bounded too", async () => {
    const { root } = await open({ capacity })
    let peak = 0
    const accepted = watchAccepted(() => (peak = Math.max(peak, accepted.filter((each) => !each.destroyed).length)))
    const address = { port: Number(new URL(root).port), host: "127.0.0.1", allowHalfOpen: true }
    const sockets = await times(1200, () => connect(address).on("error", () => {}))
    onTestFinished(() => sockets.forEach((socket) => socket.destroy()))
    await eventually(() => accepted.length === 1200)
    expect(peak).toBeLessThanOrEqual(32 + 1024 + 1)
  })

  it("a caller who holds them all is refused, while another and /health are served", async () => {
    const { root, release } = await open({ capacity: { maxStreams: 1, maxRunning: 14 } })
    const greedy = await times(100, () => sendOn(root, hold("greedy")))
    await eventually(() => greedy.filter((peer) => peer.text.endsWith("}")).length === 100 - 16)
    for (const { text } of greedy) if (text !== "") expectRefusal(text.replace(/(?<=\})HTTP.*/s, ""))
    const waiting = greedy.filter(({ text }) => text === "")
    expect(await statusOn(await sendOn(root, rawPost(call(1, "whoami"), { "x-user": "quiet" })))).toBe(200)
    expect((await send(`${root}/health`)).status).toBe(200)
    release()
    expect(await Promise.all(waiting.map(statusOn))).toEqual(Array(16).fill(200))
    expect(await statusOn(await sendOn(root, hold("greedy")))).toBe(200)
  })
})

it("serves the connections that it had not yet accepted when it was told to stop", async () => {
  const { root, runtime } = await open()
  // Requests that are on their way are served for only a quarter of a second.
  clock.stop()
  const stopped = new Promise((resolve) => {
    const accepted = watchAccepted(() => accepted.length === 1 && resolve(runtime.dispose()))
  })
  const peers = await times(50, () => sendOn(root, echo))
  expect(await Promise.all(peers.map(statusOn))).toEqual(Array(50).fill(200))
  for (const { socket } of peers) socket.destroy()
  clock.start()
  await stopped
})

it("accepts a burst of connections ahead of handlers that keep the processor busy", async () => {
  let started = 0
  const spin = Tool.make("spin", {
    handler: () =>
      Effect.sync(() => {
        started++
        for (const end = performance.now() + 10; performance.now() < end;);
        return "spun"
      })
  })
  const { root } = await open({ items: [spin] })
  const bytes = rawPost(call(1, "spin"))
  const busy = await times(100, () => openSocket(root))
  await send(`${root}/health`)
  for (const { socket } of busy) socket.on("data", () => socket.write(bytes)).write(bytes)
  await eventually(() => started > 0)
  const before = started
  const peers = await times(1000, () => sendOn(root, "GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"))
  expect(await Promise.all(peers.map(statusOn))).toEqual(Array(1000).fill(200))
  // With a handler in each turn of the event loop, there would be one for each connection.
  expect(started - before).toBeLessThan(500)
  for (const { socket } of busy) socket.destroy()
})

it("cuts the connection with most pipelined requests when all together have too many", async () => {
  const { root, running, release } = await open()
  const queue = (count: number) => sendOn(root, hold() + "GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(count))
  const [longest, others] = [await queue(256), await times(16, () => queue(240))]
  await running(17)
  expect(longest.socket.closed).toBe(false)
  const quiet = await queue(1)
  await eventually(() => longest.socket.closed || quiet.socket.closed)
  release()
  await eventually(() => quiet.statuses().length === 2)
  expect([longest, ...others].filter(({ socket }) => socket.closed)).toEqual([longest])
})

it("keeps new connections when pipelined requests fill the memory", async () => {
  const { root, logs } = await open({ limits: { drainTimeout: 50, memory: 32 * 2 ** 20 } })
  const newcomers = await times(100, () => openSocket(root))
  await send(`${root}/health`)
  const queued = "GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(200)
  const flood = await times(20, () => sendOn(root, hold("greedy") + queued))
  await eventually(() => logs.join().includes("too many pipelined requests (4096)"))
  await eventually(() => flood.filter(({ socket }) => socket.closed).length > 5)
  expect(newcomers.map(({ text }) => text).join("")).toBe("")
  newcomers[0].socket.write(rawPost(call(1, "whoami"), { "x-user": "quiet" }))
  expect(await statusOn(newcomers[0])).toBe(200)
})

describe("a handler runs in the async context in which Node emitted its request", () => {
  const traced = async () => {
    const storage = new AsyncLocalStorage()
    const trace = Tool.make("trace", { handler: () => Effect.sync(() => `<${String(storage.getStore())}>`) })
    const { root } = await open({ items: [trace] })
    const accepted = watchAccepted()
    await send(`${root}/health`)
    const { server } = accepted[0]
    const emit = server.emit.bind(server)
    // As tracing libraries do.
    server.emit = (name, ...args) =>
      name === "request" ? storage.run(args[0].headers["x-trace"], emit, name, ...args) : emit(name, ...args)
    return { root }
  }
  const tracing = (id: number) => rawPost(call(id, "trace"), { "x-trace": id })
  const tracesOn = async (peer, count = 1) => {
    await eventually(() => peer.text.split(">").length > count)
    return [...peer.text.matchAll(/<(\w+)>/g)].map(([, id]) => Number(id))
  }

  it("when many arrive in one turn", async () => {
    const { root } = await traced()
    const peers = await times(12, () => openSocket(root))
    await send(`${root}/health`)
    peers.forEach(({ socket }, id) => socket.write(tracing(id)))
    expect(await times(12, (id) => tracesOn(peers[id]))).toEqual(await times(12, (id) => [id]))
  })

  it("when it was pipelined", async () => {
    const peer = await sendOn((await traced()).root, [1, 2, 3].map(tracing).join(""))
    expect(await tracesOn(peer, 3)).toEqual([1, 2, 3])
  })

  it("when its body comes late", async () => {
    const { root } = await traced()
    const peer = await sendOn(root, tracing(7).slice(0, -1))
    await send(`${root}/health`)
    peer.socket.write(tracing(7).slice(-1))
    expect(await tracesOn(peer)).toEqual([7])
  })
})
