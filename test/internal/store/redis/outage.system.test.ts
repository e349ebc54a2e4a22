import { expect, it } from "vitest"
import { openSession, openSse, post, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { at, describeRedis, healthOf, startNode, startWire, untilHealthy, useCluster } from "../../../support/redis.ts"
import { call, eventually, initialize, request, textOf } from "../../../support/wire.ts"

const statelessCall = async (node, name: string, args?) =>
  textOf(await replyIn(await postStateless(node.root, call(1, name, args))))

const expectDegraded = async (node, session) => {
  const { post: send, get, end } = at(node, session)
  for (const response of [
    await send(call(1, "where")),
    await get(),
    await end(),
    await post(`${node.root}/mcp`, initialize()),
    await fetch(`${node.root}/sse`)
  ]) {
    expect([response.status, response.headers.get("retry-after")]).toEqual([503, "1"])
    expect((await response.json()).error.code).toBe(-31000)
  }
  expect(await healthOf(node)).toEqual({ code: 503, status: "degraded", redis: "down" })
  expect(await statelessCall(node, "where")).toMatch(/^\w$/)
}

describeRedis("While Redis is away", () => {
  const cluster = useCluster("a", "b")
  const outages = {
    stopped: [(redis) => redis.stop({ save: true }), (redis) => redis.start()],
    frozen: [(redis) => redis.signal("SIGSTOP"), (redis) => redis.signal("SIGCONT")]
  }

  it.each(Object.keys(outages))("%s, sessions get 503, stateless calls go on, and all recovers", async (kind) => {
    const { redis, a, b } = cluster
    const [begin, end] = outages[kind]
    const session = await openSession(a.root)
    await session.ask(request(1, "resources/subscribe", { uri: "notes://1" }))
    const { inbox } = readEvents(await at(b, session).get())
    const logged = a.stderr.length

    await begin(redis)
    await Promise.all([a, b].map((node) => expectDegraded(node, session)))
    expect(await statelessCall(a, "limited")).toBe("a")
    await statelessCall(a, "touch", { uri: "notes://1" })
    await end(redis)

    await untilHealthy(a, b)
    expect(await healthOf(a)).toEqual({ code: 200, status: "ok", redis: "up" })
    expect([await at(a, session).call("where"), await at(b, session).call("where")]).toEqual(["a", "b"])
    expect((await inbox.notice("notifications/resources/updated")).params.uri).toBe("notes://1")
    await eventually(() => a.stderr.includes("Redis is back", logged))
    expect(a.stderr.slice(logged).match(/Redis is (out of reach|back)/g)).toEqual([
      "Redis is out of reach",
      "Redis is back"
    ])
  })

  it("a running call still gets its reply", async () => {
    const { redis, a, b } = cluster
    const session = await openSession(a.root)
    const running = await session.post(call(1, "work", { tag: "done", ms: 500 }, { _meta: { progressToken: 1 } }))
    await redis.stop()
    const reply = await replyIn(running)
    await redis.start()
    await untilHealthy(a, b)
    expect(textOf(reply)).toBe("done")
  })

  it("and comes back empty, a session is told to start again, and an HTTP+SSE stream goes on", async () => {
    const { redis, a, b } = cluster
    const [session, sse] = [await openSession(a.root), await openSse(a.root)]
    await redis.stop()
    await redis.start()
    await untilHealthy(a, b)
    expect((await session.post(call(1, "where"))).status).toBe(404)
    expect(await at(b, await openSession(a.root)).call("where")).toBe("b")
    await eventually(async () => (await post(sse.endpoint.replace(a.root, b.root), call(1, "where"))).status === 202)
    expect(textOf(await sse.inbox.reply(1))).toBe("a")
  })

  it.each(Object.keys(outages))("%s, a node starts, stops on a signal, and joins later", async (kind) => {
    const { redis, a, b } = cluster
    const [begin, end] = outages[kind]
    const session = await openSession(a.root)
    await begin(redis)
    const [late, brief] = await Promise.all([startNode("c", redis.url), startNode("d", redis.url)])
    await expectDegraded(late, session)
    expect(await brief.stop("SIGTERM")).toBe(0)
    await end(redis)

    await untilHealthy(a, b, late)
    const { inbox } = readEvents(await at(late, session).get())
    await at(a, session).call("grow")
    expect(await inbox.notice("notifications/tools/list_changed")).toBeDefined()
  })

  it("from one node only, the others learn that they have missed its changes", async () => {
    const wire = await startWire(cluster.redis)
    const node = await startNode("c", wire.url)
    const { inbox } = readEvents(await (await openSession(cluster.a.root)).get())
    wire.refusing = true
    wire.cut()
    await statelessCall(node, "grow")
    wire.refusing = false
    expect(await inbox.notice("notifications/tools/list_changed")).toBeDefined()
  })

  it("behind connections that stay open and carry nothing, a node makes new ones", async () => {
    const wire = await startWire(cluster.redis)
    const node = await startNode("c", wire.url)
    const session = await openSession(node.root)
    wire.mute()
    expect((await session.post(call(1, "where"))).status).toBe(503)
    await untilHealthy(node)
    const { inbox } = readEvents(await session.get())
    await statelessCall(cluster.a, "grow")
    expect(await inbox.notice("notifications/tools/list_changed")).toBeDefined()
  })

  it.each([
    ["OOM", "maxmemory"],
    ["NOREPLICAS", "min-replicas-to-write"]
  ])("or refuses writes with %s, a node is degraded, says why once, and recovers", async (code, setting) => {
    const { redis } = cluster
    const node = await startNode("c", redis.url)
    await redis.cli("CONFIG", "SET", setting, "1")
    const before = await healthOf(node)
    const statuses = []
    for (const _ of [1, 2, 3]) statuses.push((await post(`${node.root}/mcp`, initialize())).status)
    await redis.cli("CONFIG", "SET", setting, "0")
    expect(before).toEqual({ code: 503, status: "degraded", redis: "down" })
    expect(statuses).toEqual([503, 503, 503])
    expect(await eventually(() => node.stderr.match(/(?<=Redis refuses a command \()\w+/g))).toEqual([code])
    expect((await healthOf(node)).code).toBe(200)
    expect(await at(node, await openSession(node.root)).call("where")).toBe("c")
  })

  it("or has become a replica, a node is degraded until it finds a primary", async () => {
    const { redis, a, b } = cluster
    const session = await openSession(a.root)
    const primary = await startWire(redis)
    primary.refusing = true
    await redis.cli("REPLICAOF", "127.0.0.1", new URL(primary.url).port)
    await expectDegraded(a, session)
    await redis.cli("REPLICAOF", "NO", "ONE")
    await untilHealthy(a, b)
    expect(await at(a, session).call("where")).toBe("a")
  })
})
