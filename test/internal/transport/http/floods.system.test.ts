/** A quiet caller beside a greedy one, at each pool of a server. `neighbours.system.test.ts` has the pools in the stores. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Http from "../../../../src/Http.ts"
import * as Limits from "../../../../src/Limits.ts"
import * as Resource from "../../../../src/Resource.ts"
import { clock } from "../../../support/clock.ts"
import { range } from "../../../support/dispatch.ts"
import { listen, mirrorsOf, openSession, post, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { connect } from "../../../support/memory.ts"
import { makeTools, openSocket, rawPost, tracked } from "../../../support/site.ts"
import { tool } from "../../../support/tools.ts"
import { call, eventually, request, stateless, textOf } from "../../../support/wire.ts"

const MiB = 1024 * 1024
const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-caller"] ?? Auth.anonymous)
const [quiet, greedy] = [{ "x-caller": "quiet" }, { "x-caller": "greedy" }]
const floods = [
  ["a known caller", greedy],
  ["anonymous peers", {}]
]
const waiting = (server, count: number) => eventually(() => Effect.runSync(server.stats).waiting >= count)
const expectServed = async (root: string, times: number, headers = quiet) => {
  for (const _ of range(times)) {
    const reply = await replyIn(await postStateless(root, call(1, "blob", { bytes: 20_000 }), { headers }))
    expect(reply).toHaveProperty("result.content.0.text.length", 20_000)
  }
}

describe.each(floods)("beside %s", (_, headers) => {
  it("with 400 calls waiting for a tool's concurrency, a call starts after one of them at most", async () => {
    const starts = []
    const turns = []
    const handler = ({ who }) =>
      Effect.callback((resume) => {
        starts.push(who)
        turns.push(() => resume(Effect.succeed("ok")))
      })
    const { root, server } = await listen({ items: [tool("turn", { concurrency: 4, handler })], caller })
    for (const _call of range(400))
      (await openSocket(root)).socket.write(rawPost(call(1, "turn", { who: "greedy" }), headers))
    await waiting(server, 396)
    const reply = postStateless(root, call(1, "turn", { who: "quiet" }), { headers: quiet })
    await waiting(server, 397)
    await eventually(() => (turns.shift()?.(), starts.includes("quiet")))
    expect(starts.indexOf("quiet")).toBeLessThanOrEqual(5)
    turns.forEach((finish) => finish())
    expect((await reply).status).toBe(200)
  })

  it("with 54 /sse streams that are never read, every call is served", async () => {
    const { root } = await listen({ items: makeTools().items, caller, capacity: { maxBufferedBytes: 4 * MiB } })
    const named = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`)
    const endpoints = []
    for (const _stream of range(54)) {
      const peer = await openSocket(root)
      peer.socket.write(`GET /sse HTTP/1.1\r\nhost: localhost\r\n${named.join("")}\r\n`)
      endpoints.push((await eventually(() => /data: (\S+)\n/.exec(peer.text)))[1])
      peer.socket.pause()
    }
    // The system takes some megabytes from each socket before the server holds anything.
    let refused = false
    for (let id = 0; !refused; id++) {
      const endpoint = endpoints[Math.floor(id / 24) % endpoints.length]
      const { status } = await post(root + endpoint, call(id, "blob", { bytes: 250_000 }), headers)
      refused = status !== 202
    }
    await expectServed(root, 20)
  })

  it("with every stream open, a stream is given at the cost of one of theirs", async () => {
    const { root } = await listen({ caller, capacity: { maxStreams: 6 } })
    const open = async (as) => readEvents(await fetch(`${root}/sse`, { headers: as }))
    const theirs = []
    for (const _stream of range(6)) theirs.push(await open(headers))
    const mine = await open(quiet)
    await eventually(() => mine.events.length === 1 && theirs[0].ended)
    expect((await fetch(`${root}/sse`, { headers })).status).toBe(503)
    expect([mine, ...theirs].filter(({ ended }) => ended)).toHaveLength(1)
  })

  it("with all the subscriptions that they can have, there is room to subscribe", async () => {
    const notes = Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed("") })
    const { root } = await listen({ items: [notes], caller, limits: { memory: 32 * MiB } })
    const subscribe = async (as, uris) => {
      const session = await openSession(root, { headers: as })
      const stream = readEvents(await session.get())
      for (const uri of uris) {
        if ("error" in (await session.ask(request(1, "resources/subscribe", { uri })))) return false
      }
      return !stream.ended
    }
    const long = range(8).map((index) => `notes://${index}${"x".repeat(7000)}`)
    let sessions = 0
    while (await subscribe(headers, long)) sessions++
    expect(sessions).toBeGreaterThan(30)
    expect(await subscribe(quiet, long)).toBe(true)
  })
})

it("counts a caller's calls against its waiting room, wherever they wait", async () => {
  const { items, release } = makeTools()
  const turn = tool("turn", { concurrency: 1, handler: () => Effect.never })
  const options = { items: [...items, turn], caller, limits: { maxWaitingRequests: 3, drainTimeout: 1 } }
  const { root, server } = await listen(options)
  for (const _ of range(4)) (await openSocket(root)).socket.write(rawPost(call(1, "turn"), greedy))
  await waiting(server, 3)
  const { error } = await (await postStateless(root, call(1, "turn"), { headers: greedy })).json()
  expect(error.message).toContain("maxWaitingRequests")
  await expectServed(root, 1)
  release()
})

it("gives the event loop its turns between handlers that work after an await", async () => {
  const turnsSeen = []
  let turns = 0
  const work = async () => {
    await Promise.resolve()
    for (const end = performance.now() + 6; performance.now() < end;);
    return String(turnsSeen.push(turns))
  }
  const peer = await connect({ items: [tool("work", { concurrency: 1, handler: () => Effect.promise(work) })] })
  const count = () => {
    turns++
    if (turnsSeen.length < 10) setImmediate(count)
  }
  count()
  peer.send(...range(10).map((id) => stateless(call(id, "work"))))
  await peer.inbox.reply(9)
  expect(new Set(turnsSeen).size).toBe(10)
})

it("serves small calls beside one that has arguments of 10 MiB", async () => {
  const { items, running, release } = makeTools()
  const { root } = await listen({ items, caller, limits: Limits.raised({ maxInputBytes: 11 * MiB }) })
  const large = postStateless(root, call(1, "hold", { padding: "x".repeat(10 * MiB) }), { headers: greedy })
  await running(1)
  await expectServed(root, 3)
  release()
  expect((await large).status).toBe(200)
})

it("keeps the last eighth of the slots for callers who run nothing, and interrupts no call for them", async () => {
  const { items, running, release, seen } = makeTools()
  const { root } = await listen({ items, caller, capacity: { maxRunning: 16 } })
  const crowd = range(16).map(() => postStateless(root, call(1, "hold")))
  await running(14)
  await expectServed(root, 3)
  expect((await Promise.race(crowd)).status).toBe(503)
  release()
  await Promise.all(crowd)
  expect(seen.interrupted).toBe(0)
})

it("lets a caller who is quick to identify past any number who are slow", async () => {
  let slow = 0
  const slowly = Effect.flatMap(caller, (name) => (name === "quiet" ? Effect.succeed(name) : (slow++, Effect.never)))
  const capacity = { maxBufferedBytes: MiB }
  const { root } = await listen({ items: makeTools().items, caller: Effect.delay(slowly, 1), capacity })
  const peers = await Promise.all(range(33).map(() => openSocket(root)))
  const refused = () => peers.filter((peer) => peer.statuses()[0] === 503).length
  for (const { socket } of peers.slice(1)) socket.write(rawPost(call(1, "whoami")))
  await eventually(() => slow === 32)
  expect(refused()).toBe(0)
  peers[0].socket.write(rawPost(call(1, "whoami")))
  await eventually(() => refused() === 1)
  await expectServed(root, 3)
})

describe("calls whose clients have hung up", () => {
  const drop = async (session, id: number) => {
    const stream = readEvents(await session.post(call(id, "hold", {}, tracked)))
    const place = { "last-event-id": (await eventually(() => stream.events[0])).id }
    await stream.close()
    return place
  }

  it("keep half of the slots, and the oldest one's error waits for its client", async () => {
    const { items, running, release } = makeTools()
    const { root } = await listen({ items })
    const sessions = []
    for (const _ of range(32)) {
      const session = await openSession(root)
      sessions.push({ session, places: await Promise.all(range(8).map((id) => drop(session, id))) })
    }
    await running(128)
    await expectServed(root, 5, {})
    release()
    const replies = sessions.flatMap(({ session, places }) =>
      places.map(async (place) => replyIn(await session.get(place)))
    )
    const errors = (await Promise.all(replies)).flatMap(({ error }) => error?.message ?? [])
    expect(errors).toEqual(Array(128).fill(expect.stringContaining("hung up")))
  })

  it("give up a tool's concurrency to another caller, down to half of it", async () => {
    const { items, running, seen } = makeTools()
    const hold = tool("hold", { ...items[0].options, concurrency: 4 })
    const { root } = await listen({ items: [hold], caller, limits: { drainTimeout: 1 } })
    const session = await openSession(root)
    for (const id of range(4)) await drop(session, id)
    await running(4)
    for (const _ of range(2)) await postStateless(root, call(1, "hold", {}, tracked), { headers: quiet })
    expect(seen).toMatchObject({ running: 4, interrupted: 2 })
  })

  it("do not count while a client is resuming them", async () => {
    const { items, running, release, seen } = makeTools()
    const { root } = await listen({ items, capacity: { maxRunning: 4 } })
    const session = await openSession(root)
    const resumed = readEvents(await session.get(await drop(session, 1)))
    await eventually(() => resumed.events.length > 0)
    for (const id of [2, 3, 4]) await drop(session, id)
    await eventually(() => seen.interrupted === 1)
    await running(3)
    release()
    expect(textOf(await resumed.inbox.reply(1))).toBe("released")
  })
})

it("holds a web handler's unread results to the budget, and has its room back when they are read or dropped", async () => {
  const options = { items: makeTools().items, caller, capacity: { maxBufferedBytes: 4 * MiB } }
  const { handler, dispose } = Http.toWebHandler(options)
  onTestFinished(dispose)
  // A reply that has been unread for long would be cut.
  clock.stop()
  const message = call(1, "blob", { bytes: 250_000 })
  const send = (as) => {
    const headers = { "content-type": "application/json", ...mirrorsOf(message), ...as }
    return handler(
      new Request("http://localhost/mcp", { method: "POST", body: JSON.stringify(stateless(message)), headers })
    )
  }
  const fill = async () => {
    const responses = []
    for (const _ of range(400)) responses.push(await send(greedy))
    return responses.filter(({ status }) => status === 200)
  }
  const fits = Math.ceil((4 * MiB) / 250_000)
  for (const letGo of [(response) => response.text(), (response) => response.body.cancel()]) {
    const unread = await fill()
    expect(unread).toHaveLength(fits)
    await Promise.all(unread.map(letGo))
  }
  await fill()
  expect(textOf(await (await send(quiet)).json())).toHaveLength(250_000)
})

it("answers 200 waiting calls with 503 when it stops, though the running ones keep finishing", async () => {
  let started = 0
  const handler = () =>
    Effect.delay(
      Effect.sync(() => String(started++)),
      50
    )
  const { root, server, runtime } = await listen({
    items: [tool("slow", { concurrency: 1, handler })],
    limits: { drainTimeout: 300 }
  })
  const peers = await Promise.all(range(200).map(() => openSocket(root)))
  for (const { socket } of peers) socket.write(rawPost(call(1, "slow")))
  await waiting(server, 150)
  await runtime.dispose()
  await eventually(() => peers.every((peer) => peer.statuses().length === 1))
  const refused = peers.filter((peer) => peer.statuses()[0] === 503)
  expect(refused).toHaveLength(200 - started)
  expect(refused.length).toBeGreaterThan(100)
  expect(refused[0].text).toContain("the server is stopping")
})

it("says in /health and in the log that 256 uninterruptible handlers hold every slot", async () => {
  const ends = []
  const handler = () => Effect.uninterruptible(Effect.callback((resume) => void ends.push(resume)))
  const { root, logs } = await listen({ items: [tool("stuck", { timeout: 1, handler })] })
  const health = async () => (await fetch(`${root}/health`)).status
  const stick = async () => (await postStateless(root, call(1, "stuck"))).text()
  await Promise.all(range(255).map(stick))
  expect(await health()).toBe(200)
  await stick()
  await clock.advance(1000)
  expect(await health()).toBe(503)
  expect(logs).toContainEqual(expect.stringMatching(/No call can be served.*uninterruptible/))
  ends.forEach((resume) => resume(Effect.succeed("late")))
  expect(await health()).toBe(200)
})
