import { expect, it } from "vitest"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { openSession, openSse, post, readEvents } from "../../../support/http.ts"
import { at, describeRedis, startNode, startProxy, useCluster } from "../../../support/redis.ts"
import { call, eventually, request, textOf } from "../../../support/wire.ts"

describeRedis("Nodes that come and go", () => {
  const cluster = useCluster()
  const startTwo = () => Promise.all(["a", "b"].map((name) => startNode(name, cluster.redis.url)))

  it("go on with the sessions of one that was killed", async () => {
    const [a, b] = await startTwo()
    const [session, sse] = [await openSession(a.root), await openSse(a.root)]
    await session.ask(request(1, "resources/subscribe", { uri: "notes://1" }))
    const standing = readEvents(await session.get())
    const finished = readEvents(
      await session.post(call(1, "work", { tag: "kept", ms: 0 }, { _meta: { progressToken: 1 } }))
    )
    await eventually(() => finished.ended)
    const official = await connectClient(httpClients[0], await startProxy(a, b))
    await a.stop("SIGKILL")

    const survivor = at(b, session)
    expect(await survivor.call("where")).toBe("b")
    for (const _ of [1, 2]) expect((await official.call("where")).content[0].text).toBe("b")
    const replayed = readEvents(await survivor.get({ "last-event-id": finished.events[0].id }))
    expect(textOf(await replayed.inbox.reply(1))).toBe("kept")
    const { inbox } = readEvents(await survivor.get({ "last-event-id": standing.events[0].id }))
    expect((await inbox.notice("notifications/resources/updated")).params.uri).toBe("notes://1")
    // An HTTP+SSE session is its stream, and dies with it.
    expect((await post(sse.endpoint.replace(a.root, b.root), call(1, "where"))).status).toBe(503)
  })

  it("lose no call, and run none twice, in a rolling restart under load", async () => {
    const nodes = await startTwo()
    const proxy = await startProxy(...nodes)
    const answers = { "elicitation/create": () => ({ action: "accept", content: { ok: true } }) }
    const options = { ...proxy, capabilities: { elicitation: {} }, answers }
    const kinds = httpClients.filter(({ transport }) => transport === "http")
    const clients = await Promise.all(kinds.map((kind) => connectClient(kind, options)))

    const [tags, wrong] = [[], []]
    const load = { on: true }
    const check = (expected: string, result) =>
      result.then(
        ({ content }) => content[0].text === expected || wrong.push(content),
        (error) => wrong.push(`${error}`)
      )
    const work = async (client, ms: number) => {
      while (load.on) {
        const tag = `${tags.length}`
        tags.push(tag)
        await check(tag, client.call("work", { tag, ms }))
        await check("ok=true", client.call("confirm"))
      }
    }
    const workers = clients.flatMap((client) => [20, 700].map((ms) => work(client, ms)))
    for (const [index, name] of ["a", "b"].entries()) {
      const old = nodes[index]
      await eventually(() => old.stderr.split("started").length > 10)
      expect(await old.stop("SIGTERM")).toBe(0)
      const fresh = await startNode(name, cluster.redis.url, { port: Number(new URL(old.root).port) })
      nodes.push(fresh)
      await eventually(() => fresh.stderr.includes("started"))
    }
    load.on = false
    await Promise.all(workers)

    expect(wrong).toEqual([])
    const started = () => nodes.flatMap(({ stderr }) => stderr.match(/(?<=started )\d+/g))
    await eventually(() => started().length >= tags.length)
    expect(started().toSorted((x, y) => x - y)).toEqual(tags)
  })
})
