import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it } from "vitest"
import * as Resource from "../../../../../src/Resource.ts"
import { listen, openSession, post, readEvents, replyIn } from "../../../../support/http.ts"
import { makeTools, tracked } from "../../../../support/site.ts"
import { call, cancel, eventually, initialize, notification, request, textOf } from "../../../../support/wire.ts"

const note = Resource.make("notes://a", { name: "note", handler: () => Effect.succeed("text") })
const open = async (options = {}, services?) => {
  const tools = makeTools()
  const site = await listen({ items: [...tools.items, note], limits: { drainTimeout: 50 }, ...options }, services)
  return { ...tools, ...site }
}
const ping = request(1, "ping")
const statusOf = async (session) => (await session.post(ping)).status

describe("a session", () => {
  it("opens with a counter-offer to an unknown version, also one in the header", async () => {
    const headers = { "mcp-protocol-version": "2099-01-01" }
    const response = await post(`${(await open()).root}/mcp`, initialize("2099-01-01"), headers)
    expect((await response.json()).result.protocolVersion).toBe("2025-11-25")
    expect(response.headers.get("mcp-session-id")).toMatch(/^[\da-f-]{36}$/)
  })

  it("keeps its revision when a request names none, and refuses one that is unknown", async () => {
    const { root } = await open()
    const { id } = await openSession(root, { revision: "2025-03-26" })
    const miss = call(1, "echo", {})
    expect((await (await post(`${root}/mcp`, miss, { "mcp-session-id": id })).json()).error.code).toBe(-32602)
    expect((await post(`${root}/mcp`, miss, { "mcp-session-id": id, "mcp-protocol-version": "1" })).status).toBe(400)
  })

  it("is needed (400), and must be known (404)", async () => {
    const url = `${(await open()).root}/mcp`
    expect((await post(url, ping)).status).toBe(400)
    for (const id of [crypto.randomUUID(), "nonsense"]) {
      const headers = { "mcp-session-id": id }
      const response = await post(url, ping, headers)
      expect([response.status, (await response.json()).id]).toEqual([404, 1])
      for (const method of ["GET", "DELETE"]) expect((await fetch(url, { method, headers })).status).toBe(404)
    }
  })

  it("gives a notification or a response 202 with no body, and a method's error 200", async () => {
    const session = await openSession((await open()).root)
    for (const message of [notification("notifications/initialized"), { jsonrpc: "2.0", id: 9, result: {} }]) {
      const response = await session.post(message)
      expect([response.status, await response.text()]).toEqual([202, ""])
    }
    expect((await session.post(request(1, "no/such"))).status).toBe(200)
  })

  it("gives two POSTs with one id each its own result", async () => {
    const { root, running, release } = await open()
    const session = await openSession(root)
    const replies = Promise.all(["a", "b"].map((text) => session.ask(call(1, "hold", { text }))))
    await running(2)
    release()
    expect((await replies).map(textOf)).toEqual(["a", "b"])
  })

  it("is out of the reach of another session's cancel, and of its answer to an ask", async () => {
    const { root } = await open()
    const [mine, other] = [await openSession(root, { capabilities: { elicitation: {} } }), await openSession(root)]
    const { inbox } = readEvents(await mine.post(call(1, "confirm")))
    const { id } = await inbox.notice("elicitation/create")
    const answer = (ok) => ({ jsonrpc: "2.0", id, result: { action: "accept", content: { ok } } })
    await other.post(cancel(1))
    await other.post(answer(false))
    await mine.post(answer(true))
    expect(textOf(await inbox.reply(1))).toBe("ok=true")
  })

  it("answers a batch of 2025-03-26 as one, when batches are allowed", async () => {
    const session = await openSession((await open({ limits: { maxBatchSize: 3 } })).root, { revision: "2025-03-26" })
    const replies = await session.ask([ping, notification("any"), call(2, "echo", { text: "a" })])
    expect(replies.map(({ id }) => id)).toEqual([1, 2])
    expect((await session.post([notification("any")])).status).toBe(202)
  })

  it("ends on DELETE, with its calls and its streams", async () => {
    const { root, running, seen } = await open()
    const session = await openSession(root)
    const streams = [readEvents(await session.get()), readEvents(await session.post(call(1, "hold", {}, tracked)))]
    expect((await session.end()).status).toBe(200)
    await running(0)
    await eventually(() => streams.every(({ ended }) => ended))
    expect(seen.interrupted).toBe(1)
    expect(await statusOf(session)).toBe(404)
  })
})

describe("idle sessions", () => {
  it("expire after sessionTimeout, unless they are used or have a call running", async () => {
    const { root, runtime, release } = await open({ capacity: { sessionTimeout: "1 minute" } }, TestClock.layer())
    const [idle, used, busy] = [await openSession(root), await openSession(root), await openSession(root)]
    const held = readEvents(await busy.post(call(1, "hold", {}, tracked)))
    await runtime.runPromise(TestClock.adjust(60_000))
    expect(await statusOf(used)).toBe(200)
    await runtime.runPromise(TestClock.adjust(1))
    release()
    await held.inbox.reply(1)
    expect(await Promise.all([idle, used, busy].map(statusOf))).toEqual([404, 200, 200])
  })

  it("make room at the cap, the least recently used first", async () => {
    const { root } = await open({ capacity: { maxSessions: 2 } })
    const [first, second] = [await openSession(root), await openSession(root)]
    await statusOf(first)
    const third = await openSession(root)
    expect(await Promise.all([first, second, third].map(statusOf))).toEqual([200, 404, 200])
  })

  it("are the only ones to make room: with none, a handshake gets 503", async () => {
    const { root, release } = await open({ capacity: { maxSessions: 2 } })
    const [calling, listening] = [await openSession(root), await openSession(root)]
    const held = readEvents(await calling.post(call(1, "hold", {}, tracked)))
    readEvents(await listening.get())
    const refused = await post(`${root}/mcp`, initialize())
    expect([refused.status, refused.headers.get("retry-after")]).toEqual([503, "1"])
    expect(await refused.json()).toMatchObject({ id: "init", error: { code: -31000 } })
    release()
    await held.inbox.reply(1)
    const third = await openSession(root)
    expect(await Promise.all([calling, listening, third].map(statusOf))).toEqual([404, 200, 200])
  })
})

describe("the GET stream", () => {
  it("carries changes of lists and of subscribed resources", async () => {
    const { root, server } = await open({ listChanged: true })
    const session = await openSession(root)
    const { inbox } = readEvents(await session.get())
    await session.ask(request(1, "resources/subscribe", { uri: note.uri }))
    await Effect.runPromise(Effect.andThen(server.registry.updated(note.uri), server.registry.remove("echo")))
    expect((await inbox.notice("notifications/resources/updated")).params.uri).toBe(note.uri)
    await inbox.notice("notifications/tools/list_changed")
  })

  it("is replaced by a newer one", async () => {
    const { root, server } = await open({ listChanged: true })
    const session = await openSession(root)
    const older = readEvents(await session.get())
    const response = await session.get()
    expect(response.status).toBe(200)
    await Effect.runPromise(server.registry.remove("echo"))
    await readEvents(response).inbox.notice("notifications/tools/list_changed")
    await eventually(() => older.ended)
    expect(older.inbox.messages).toEqual([])
  })

  it("leaves no subscription running, and its session idle, once it is dropped", async () => {
    let watchers = 0
    const watching = Effect.acquireRelease(
      Effect.sync(() => watchers++),
      () => Effect.sync(() => watchers--)
    )
    const changes = Stream.unwrap(Effect.as(watching, Stream.never))
    const live = Resource.make("notes://live", { name: "live", handler: () => Effect.succeed("text"), changes })
    const { root } = await open({ items: [live], capacity: { maxSessions: 1 } })
    const session = await openSession(root)
    const stream = readEvents(await session.get())
    await session.ask(request(1, "resources/subscribe", { uri: live.uri }))
    await eventually(() => watchers === 1)
    await stream.close()
    await eventually(() => watchers === 0)
    expect((await post(`${root}/mcp`, initialize())).status).toBe(200)
  })

  it("tells a client that resumes it of what it may have missed", async () => {
    const { root, server } = await open({ listChanged: true })
    const session = await openSession(root)
    await session.ask(request(1, "resources/subscribe", { uri: note.uri }))
    const dropped = readEvents(await session.get())
    const { id } = await eventually(() => dropped.events[0])
    await dropped.close()
    await Effect.runPromise(server.registry.updated(note.uri))
    const { inbox } = readEvents(await session.get({ "last-event-id": id }))
    expect((await inbox.notice("notifications/resources/updated")).params.uri).toBe(note.uri)
  })
})

describe("a dropped POST", () => {
  const drop = async (more, revision?) => {
    const site = await open()
    const session = await openSession(site.root, { revision })
    const stream = readEvents(await session.post(call(1, "hold", {}, more)))
    await eventually(() => stream.events.length > (more === tracked ? 1 : 0))
    await stream.close()
    const resume = (event) => session.get({ "last-event-id": event.id })
    return { ...site, session, events: stream.events, resume }
  }
  const summary = ({ inbox }) => inbox.messages.map((message) => message.params?.progress ?? textOf(message))

  it("goes on, and a GET gets what follows its last event", async () => {
    const { events, resume, release, seen } = await drop(tracked)
    const resumed = readEvents(await resume(events[1]))
    release()
    await eventually(() => resumed.ended)
    expect(summary(resumed)).toEqual([2, "released"])
    expect(seen.interrupted).toBe(0)
    expect(new Set([...events, ...resumed.events].map(({ id }) => id)).size).toBe(4)
    expect((await resume(resumed.events.at(-1))).status).toBe(204)
  })

  it("is replayed whole after it has finished, but only to its own session", async () => {
    const { root, events, resume, release, running } = await drop(tracked)
    release()
    await running(0)
    const resumed = readEvents(await resume(events[0]))
    await eventually(() => resumed.ended)
    expect(summary(resumed)).toEqual([1, 2, "released"])
    expect((await (await openSession(root)).get({ "last-event-id": events[0].id })).status).toBe(410)
  })

  it("can be resumed even if it was slow in silence", async () => {
    const { events, resume, release } = await drop({})
    release()
    expect(textOf(await replyIn(await resume(events[0])))).toBe("released")
  })

  it("is resumed by at most 8 GETs at once", async () => {
    const { events, resume, release } = await drop(tracked)
    const followers = await Promise.all(Array.from({ length: 8 }, () => resume(events[1])))
    expect((await resume(events[1])).status).toBe(503)
    release()
    for (const follower of followers) expect(textOf(await replyIn(follower))).toBe("released")
    await eventually(async () => (await resume(events[1])).status === 200)
  })

  it("ends its resumed stream without a reply when it is cancelled", async () => {
    const { session, events, resume } = await drop(tracked)
    const resumed = readEvents(await resume(events[1]))
    await session.post(cancel(1))
    await eventually(() => resumed.ended)
    expect(summary(resumed)).toEqual([])
  })

  it.each([
    ["2025-11-25", ""],
    ["2025-06-18", undefined]
  ])("began in %s with an event whose data is %j", async (revision, data) => {
    expect((await drop(tracked, revision)).events[0].data).toBe(data)
  })
})
