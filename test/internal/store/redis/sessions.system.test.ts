import { createServer } from "node:http"
import { expect, it, onTestFinished } from "vitest"
import * as Http from "../../../../src/Http.ts"
import * as Redis from "../../../../src/Redis.ts"
import { openSession, openSse, post, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { at, bind, describeRedis, ownRedis, startNode, useCluster } from "../../../support/redis.ts"
import { call, cancel, eventually, initialize, request, textOf } from "../../../support/wire.ts"

const updated = "notifications/resources/updated"
const subscribe = (uri: string) => request(1, "resources/subscribe", { uri })

describeRedis("Two nodes on one Redis", () => {
  const cluster = useCluster("a", "b")
  const onBoth = async (options = {}) => {
    const session = await openSession(cluster.a.root, options)
    return [at(cluster.a, session), at(cluster.b, session)]
  }

  it("apply a log level that was set at the other", async () => {
    const [a, b] = await onBoth()
    const logsAt = async (node) => {
      const { inbox } = readEvents(await node.post(call(1, "log")))
      await inbox.reply(1)
      return inbox.messages.flatMap(({ params }) => params?.data ?? [])
    }
    await a.ask(request(1, "logging/setLevel", { level: "error" }))
    expect(await logsAt(b)).toEqual(["trouble"])
    await b.ask(request(1, "logging/setLevel", { level: "debug" }))
    expect(await logsAt(a)).toEqual(["chatter", "trouble"])
  })

  it("follow subscriptions made at the other, before the GET and after it", async () => {
    const [a, b] = await onBoth()
    await a.ask(subscribe("notes://before"))
    await a.ask(subscribe("notes://dropped"))
    await a.ask(request(1, "resources/unsubscribe", { uri: "notes://dropped" }))
    const { inbox } = readEvents(await b.get())
    for (const id of ["never", "dropped", "before"]) await a.call("touch", { uri: `notes://${id}` })
    expect((await inbox.notice(updated)).params.uri).toBe("notes://before")

    await a.ask(subscribe("notes://after"))
    await eventually(() => a.call("touch", { uri: "notes://after" }).then(() => inbox.messages.length > 1))
    expect((await inbox.notice(updated)).params.uri).toBe("notes://after")
  })

  it("report an update that follows its subscription at once, however far the listening node lags", async () => {
    const [a, b] = await onBoth()
    const { inbox } = readEvents(await b.get())
    cluster.b.child.kill("SIGSTOP")
    try {
      await a.ask(subscribe("notes://1"))
      await a.call("touch", { uri: "notes://1" })
      await a.call("grow")
    } finally {
      cluster.b.child.kill("SIGCONT")
    }
    await inbox.notice("notifications/tools/list_changed")
    expect(inbox.messages.map(({ method }) => method)).toContain(updated)
  })

  it("end the older GET stream when the other gets a new one", async () => {
    const [a, b] = await onBoth()
    const older = readEvents(await a.get())
    const newer = readEvents(await b.get())
    await eventually(() => older.ended)
    await a.call("grow")
    await newer.inbox.notice("notifications/tools/list_changed")
    expect(older.inbox.messages).toEqual([])
  })

  it("resume a dropped reply at the other, while it runs and when it is over", async () => {
    const [a, b] = await onBoth({ capabilities: { elicitation: {} } })
    const dropped = readEvents(await a.post(call(7, "confirm")))
    const question = await dropped.inbox.notice("elicitation/create")
    await dropped.close()

    const resumed = readEvents(await b.get({ "last-event-id": dropped.events[0].id }))
    expect(await resumed.inbox.take()).toEqual(question)
    await b.post({ jsonrpc: "2.0", id: question.id, result: { action: "accept", content: { ok: false } } })
    await eventually(() => resumed.ended)
    expect(textOf(await resumed.inbox.take())).toBe("ok=false")

    expect(textOf(await replyIn(await b.get({ "last-event-id": dropped.events[1].id })))).toBe("ok=false")
    expect((await b.get({ "last-event-id": resumed.events.at(-1).id })).status).toBe(204)
  })

  it("cancel a request of the session that says so, and not its twin in another", async () => {
    const [[a, b], [other]] = [await onBoth(), await onBoth()]
    const work = (tag: string) => call(1, "work", { tag, ms: 600_000 }, { _meta: { progressToken: 1 } })
    const [mine, twin] = [readEvents(await a.post(work("mine"))), readEvents(await other.post(work("twin")))]
    expect((await b.post(cancel(1))).status).toBe(202)
    await eventually(() => mine.ended && cluster.a.stderr.includes("interrupted mine."))
    await other.call("where")
    expect([twin.ended, cluster.a.stderr.includes("interrupted twin.")]).toEqual([false, false])
  })

  it("end a session's calls and streams on a DELETE at the other", async () => {
    const [a, b] = await onBoth()
    const standing = readEvents(await a.get())
    await a.post(call(1, "work", { tag: "deleted", ms: 600_000 }, { _meta: { progressToken: 1 } }))
    expect((await b.end()).status).toBe(200)
    await eventually(() => standing.ended && cluster.a.stderr.includes("interrupted deleted."))
    expect((await a.post(call(1, "where"))).status).toBe(404)
  })

  it("pass an HTTP+SSE POST to the node with the stream, and its verdict back", async () => {
    const stream = await openSse(cluster.a.root)
    const elsewhere = stream.endpoint.replace(cluster.a.root, cluster.b.root)
    expect((await post(elsewhere, initialize("2024-11-05"))).status).toBe(202)
    expect((await stream.inbox.reply("init")).result.protocolVersion).toBe("2024-11-05")
    expect(textOf(await (await post(elsewhere, call(1, "where"), { "content-type": "text/plain" })).json())).toBe("a")
    expect((await post(elsewhere, "{")).status).toBe(400)
    expect((await post(elsewhere, call(2, "where", { pad: "x".repeat(300_000) }))).status).toBe(202)
    expect((await stream.inbox.reply(2)).error.message).toContain("maxMessageBytes")

    await stream.close()
    await eventually(async () => (await post(elsewhere, call(3, "where"))).status === 404)
  })

  it("share a rate limit", async () => {
    const outcomes = []
    for (const name of "ababab") {
      const reply = await replyIn(await postStateless(cluster[name].root, call(1, "limited")))
      outcomes.push(reply.error?.code ?? textOf(reply))
    }
    expect(outcomes).toEqual(["a", "b", "a", "b", -31001, -31001])
  })

  it.each([
    ["another prefix", "", "other"],
    ["another database", "/1", undefined]
  ])("share nothing with a server on %s", async (_, database, prefix) => {
    const stranger = await startNode("c", `${cluster.redis.url}${database}`, { prefix })
    const session = await openSession(cluster.a.root)
    const a = at(cluster.a, session)
    const c = at(stranger, await openSession(stranger.root))
    expect((await at(stranger, session).post(call(1, "where"))).status).toBe(404)

    await eventually(async () => (await a.ask(call(1, "limited"))).error)
    expect(await c.call("limited")).toBe("c")

    await a.ask(subscribe("notes://1"))
    const { inbox } = readEvents(await a.get())
    await c.call("grow")
    await at(cluster.b, session).call("touch", { uri: "notes://1" })
    await inbox.notice(updated)
    expect(inbox.messages).toHaveLength(1)
  })
})

describeRedis("Two nodes of a server that is inside an application", () => {
  const mount = async (url: string, options) => {
    const { handler, dispose } = Http.toNodeHandler(
      { stateKeys: [new Uint8Array(32)], ...options },
      Redis.layer({ url })
    )
    const server = createServer(handler)
    onTestFinished(() => dispose().then(() => server.close().closeAllConnections()))
    return `http://127.0.0.1:${await bind(server)}`
  }
  const openAtOne = async (options = {}) => {
    const { url } = await ownRedis()
    const [a, b] = [await mount(url, options), await mount(url, options)]
    const stream = await openSse(a)
    return { stream, elsewhere: stream.endpoint.replace(a, b) }
  }

  it("refuse an HTTP+SSE POST that has missed its stream, since its services cannot follow it", async () => {
    const { stream, elsewhere } = await openAtOne()
    const refused = await post(elsewhere, request(1, "ping"))
    expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining("sse: true")])
    expect((await stream.post(request(2, "ping"))).status).toBe(202)
    await stream.inbox.reply(2)
    expect(stream.inbox.messages.map(({ id }) => id)).toEqual([2])
  })

  it("pass it on with sse: true", async () => {
    const { stream, elsewhere } = await openAtOne({ sse: true })
    expect((await post(elsewhere, request(1, "ping"))).status).toBe(202)
    expect((await stream.inbox.reply(1)).result).toEqual({})
  })
})
