import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as PubSub from "effect/PubSub"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Tool from "../../../../src/Tool.ts"
import { eras, open } from "../../../support/peer.ts"
import { cancel, eventually, Inbox, request, stateless, toText } from "../../../support/wire.ts"

const idKey = "io.modelcontextprotocol/subscriptionId"
const acknowledged = "notifications/subscriptions/acknowledged"
const updated = "notifications/resources/updated"
const everyList = { toolsListChanged: true, resourcesListChanged: true, promptsListChanged: true }

const handler = () => Effect.succeed("")
const makers = {
  tools: (name, more = {}) => Tool.make(name, { handler, ...more }),
  prompts: (name, more = {}) => Prompt.make(name, { handler, ...more }),
  resources: (name, more = {}) => Resource.make(`r://${name}`, { name, handler, ...more })
}
const oneOfEach = Object.values(makers).map((make) => make("first"))
const notes = (more = {}) => Resource.template("n://{id}", { name: "notes", handler, ...more })
const uris = (count) => Array.from({ length: count }, (_, index) => `n://${index}`)

const listen = async (peer, notifications) => {
  const id = peer.start("subscriptions/listen", { notifications })
  return { id, honoured: (await peer.inbox.notice(acknowledged)).params.notifications }
}

describe.each(eras)("changes in %s", (revision) => {
  const listens = revision === "2026-07-28"
  const openForLists = async (items = oneOfEach) => {
    const peer = await open(revision, { items, listChanged: true })
    if (listens) await listen(peer, everyList)
    return peer
  }
  /** Subscribes, and gives the way to stop. */
  const subscribe = async (peer, uri) => {
    if (!listens) {
      await peer.request("resources/subscribe", { uri })
      return () => peer.request("resources/unsubscribe", { uri })
    }
    const { id } = await listen(peer, { resourceSubscriptions: [uri] })
    return () => {
      peer.send(cancel(id))
      return peer.holds()
    }
  }
  const updates = async (peer) => (await peer.heard(updated)).map(({ uri }) => uri)

  it.each(Object.keys(makers))("tells of each change to the %s that the subscriber can see", async (list) => {
    const peer = await openForLists()
    const { register, remove } = peer.server.registry
    expect(peer.offers[list].listChanged).toBe(true)
    for (const visible of [undefined, Effect.succeed(true), Effect.succeed(false), Effect.fail("broken")]) {
      const item = makers[list]("second", { visible })
      await Effect.runPromise(Effect.andThen(register(item), remove(item)))
    }
    for (const each of Object.keys(makers)) {
      expect(await peer.heard(`notifications/${each}/list_changed`)).toHaveLength(each === list ? 4 : 0)
    }
  })

  it("does not lose a change behind 64 slow checks of visible", async () => {
    const peer = await openForLists()
    const slow = Array.from({ length: 64 }, (_, index) => makers.tools(`t${index}`, { visible: Effect.never }))
    await Effect.runPromise(Effect.forEach(slow, peer.server.registry.register))
    expect(await peer.heard("notifications/tools/list_changed")).toHaveLength(0)
    await Effect.runPromise(peer.server.registry.register(makers.tools("last", { visible: Effect.succeed(true) })))
    expect(await peer.heard("notifications/tools/list_changed")).toHaveLength(1)
  })

  it("says nothing of a list that was not advertised", async () => {
    const peer = await openForLists([makers.tools("first")])
    await Effect.runPromise(peer.server.registry.register(makers.prompts("late")))
    expect(await peer.heard("notifications/prompts/list_changed")).toEqual([])
  })

  it("tells of the subscribed URI alone, until the subscription ends", async () => {
    const peer = await open(revision, { items: [notes()] })
    const stop = await subscribe(peer, "n://1")
    const announce = Effect.forEach(uris(3), (uri) => peer.server.registry.updated(uri))
    await Effect.runPromise(announce)
    await Effect.runPromise(peer.server.registry.updated("n://1", { callers: ["someone else"] }))
    await stop()
    await Effect.runPromise(announce)
    expect(await updates(peer)).toEqual(["n://1"])
  })

  it.each(["unsubscribes", "leaves"])("runs `changes` with the variables, until the client %s", async (how) => {
    const edits = Effect.runSync(PubSub.unbounded())
    let live = 0
    const changes = ({ id }) => {
      live++
      return Stream.fromPubSub(edits).pipe(
        Stream.filter((edited) => edited === id),
        Stream.ensuring(Effect.sync(() => live--))
      )
    }
    const peer = await open(revision, { items: [notes({ changes })] })
    const stop = await subscribe(peer, "n://a%20b")
    await Effect.runPromise(PubSub.publishAll(edits, ["other", "a b"]))
    await peer.inbox.notice(updated)
    expect([await updates(peer), live]).toEqual([["n://a%20b"], 1])
    await (how === "leaves" ? peer.end() : stop())
    await eventually(() => live === 0)
    await peer.holds()
  })

  it("logs a failure of `changes`, and goes on telling of updates", async () => {
    const peer = await open(revision, { items: [notes({ changes: () => Stream.fail(new Error("hunter2")) })] })
    await subscribe(peer, "n://1")
    await eventually(() => peer.logs.join().includes("hunter2"))
    await Effect.runPromise(peer.server.registry.updated("n://1"))
    expect(await updates(peer)).toEqual(["n://1"])
    expect(peer.inbox.lines.join()).not.toContain("hunter2")
  })

  it("tells nothing of a hidden resource", async () => {
    const peer = await open(revision, { items: [notes({ visible: Effect.succeed(false) })] })
    await subscribe(peer, "n://1")
    await Effect.runPromise(peer.server.registry.updated("n://1"))
    expect(await updates(peer)).toEqual([])
  })
})

describe("resources/subscribe", () => {
  it.each(["x://none", `n://${"雷".repeat(3000)}`])("refuses a URI that it would never tell of", async (uri) => {
    const peer = await open("2025-11-25", { items: [notes()] })
    expect((await peer.request("resources/subscribe", { uri })).error.code).toBe(-32002)
  })

  it("holds 1,024 subscriptions, each once, and has room again after an unsubscribe", async () => {
    const peer = await open("2025-11-25", { items: [notes()] })
    const subscribe = (uri) => peer.request("resources/subscribe", { uri })
    for (const uri of uris(1024)) peer.start("resources/subscribe", { uri })
    expect((await subscribe("n://1023")).result).toEqual({})
    expect((await subscribe("n://more")).error.code).toBe(-31000)
    await peer.request("resources/unsubscribe", { uri: "n://0" })
    expect((await subscribe("n://more")).result).toEqual({})
  })

  it("keeps a subscription's place until its changes have unwound", async () => {
    const unwound = Latch.makeUnsafe()
    const changes = () => Stream.ensuring(Stream.never, unwound.await)
    const peer = await open("2025-11-25", { items: [notes({ changes })] })
    const subscribe = () => peer.request("resources/subscribe", { uri: "n://0" })
    for (const uri of uris(1024)) peer.start("resources/subscribe", { uri })
    await peer.request("resources/unsubscribe", { uri: "n://0" })
    expect((await subscribe()).error.code).toBe(-31000)
    unwound.openUnsafe()
    await peer.request("ping")
    expect((await subscribe()).result).toEqual({})
  })
})

describe("subscriptions/listen", () => {
  const serve = (options = {}) => open("2026-07-28", { items: [...oneOfEach, notes()], listChanged: true, ...options })

  it("acknowledges only what it will send", async () => {
    const wanted = { ...everyList, resourceSubscriptions: ["n://1", "x://none", "n://1"], unknown: true }
    const resourceSubscriptions = ["n://1"]
    expect((await listen(await serve(), wanted)).honoured).toEqual({ ...everyList, resourceSubscriptions })
    expect((await listen(await serve({ listChanged: false }), wanted)).honoured).toEqual({ resourceSubscriptions })
  })

  it("sends each listen what it asked for, under its own id", async () => {
    const peer = await serve()
    const { id } = await listen(peer, { toolsListChanged: true })
    await listen(peer, { toolsListChanged: false, promptsListChanged: true })
    await Effect.runPromise(peer.server.registry.remove("first"))
    expect(await peer.heard("notifications/tools/list_changed")).toEqual([{ _meta: { [idKey]: id } }])
  })

  it("ends with a result when the input ends", async () => {
    const peer = await serve()
    const { id } = await listen(peer, {})
    await peer.end()
    expect((await peer.inbox.reply(id)).result).toMatchObject({ resultType: "complete", _meta: { [idKey]: id } })
  })

  it("allows 16 at once, which take no slot", async () => {
    const peer = await serve()
    const ids = Array.from({ length: 16 }, () => peer.start("subscriptions/listen"))
    expect((await peer.request("subscriptions/listen")).error.code).toBe(-31000)
    expect((await peer.request("tools/call", { name: "first" })).result.resultType).toBe("complete")
    await peer.holds({ listening: 16 })
    peer.send(...ids.map(cancel))
    await peer.holds()
  })

  it("takes 1,024 URIs, and no more", async () => {
    const peer = await serve()
    expect((await listen(peer, { resourceSubscriptions: uris(1024) })).honoured.resourceSubscriptions).toHaveLength(
      1024
    )
    const notifications = { resourceSubscriptions: uris(1025) }
    expect((await peer.request("subscriptions/listen", { notifications })).error.code).toBe(-31000)
  })

  it.each([[[]], [{ resourceSubscriptions: "n://1" }], [{ resourceSubscriptions: [1] }]])(
    "refuses the filter %j",
    async (notifications) => {
      expect((await (await serve()).request("subscriptions/listen", { notifications })).error.code).toBe(-32602)
    }
  )

  it("keeps a failure of visible private", async () => {
    const peer = await serve({ items: [notes({ visible: Effect.fail(new Error("hunter2")) })] })
    const { error } = await peer.request("subscriptions/listen", { notifications: { resourceSubscriptions: uris(1) } })
    expect(error.message).toMatch(/^Internal error \(reference \w+\)$/)
  })

  it("coalesces for a client that does not read, which delays no other and misses no URI", async () => {
    const peer = await serve()
    const busy = "n://".padEnd(4096, "x")
    const reading = Latch.makeUnsafe()
    const slow = new Inbox()
    const notifications = { resourceSubscriptions: [busy, "n://last"] }
    const line = Buffer.from(`${toText(stateless(request(1, "subscriptions/listen", { notifications })))}\n`)
    const output = Sink.forEach((chunk) =>
      Effect.andThen(
        Effect.sync(() => slow.feed(chunk)),
        reading.await
      )
    )
    peer.runtime.runFork(peer.server.serve({ input: Stream.concat(Stream.make(line), Stream.never), output }))
    await slow.notice(acknowledged)
    await listen(peer, { resourceSubscriptions: ["n://last"] })

    const edits = [...Array(5000).fill(busy), "n://last"]
    await Effect.runPromise(Effect.forEach(edits, (uri) => peer.server.registry.updated(uri)))
    await peer.inbox.notice(updated)
    expect(slow.messages).toHaveLength(1)
    reading.openUnsafe()
    await slow.take(({ params }) => params.uri === "n://last")
    // What fills an outbox of 1 MiB, the acknowledgement among it, and then one for each URI.
    expect(slow.messages.length).toBeLessThanOrEqual(256 + 2)
  })
})
