/** The fixture has the scripts of the first release, which knows nothing of accounts. It is never edited. */
import { createClient } from "redis"
import { expect, it, onTestFinished } from "vitest"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import scripts from "../../../fixtures/redis-format-1-scripts.json" with { type: "json" }
import { describeRedis, useCluster } from "../../../support/redis.ts"
import { full, onRedis, range, record, sized } from "../../../support/store.ts"

const named = (name: string, count: number) => range(count).map((index) => `${name}${index}`)
const large = sized("", MiB - KiB)
const uri = sized("", 64 * KiB - 64)

describeRedis("A node beside one of the first release", () => {
  const cluster = useCluster()
  const start = async (maxSessions: number) => {
    const prefix = crypto.randomUUID()
    const client = await createClient({ url: cluster.redis.url }).connect()
    onTestFinished(() => client.destroy())
    const run = (name: string, ...args) =>
      client.eval([...scripts.prelude, ...scripts[name]].join("\n"), { arguments: [`${prefix}:`, ...args.map(String)] })
    // A client chooses its own name, which must not pass for the owner.
    const peer = { ...record.peer, client: { name: '\ud800,"owner":"quiet"}', version: "1" } }
    const openAll = async (owner, ...ids) => {
      for (const id of ids)
        await run("open", id, JSON.stringify({ v: 1, ...record, peer, owner }), 600_000, maxSessions)
    }
    const store = await onRedis(cluster, prefix)({ maxSessions })
    return { store, old: { run, openAll }, client, key: (name: string) => `${prefix}:${name}` }
  }

  it.each(["greedy", undefined])("learns whose sessions the other opened, most of them %s's", async (greedy) => {
    const { store, old } = await start(200)
    await old.openAll("quiet", "q0")
    await store.as("quiet").openAll("q1")
    await old.openAll(greedy, ...named("g", 198))
    await store.as("new").openAll("n0", "n1")
    expect(await store.alive("q0", "q1", "g0", "g1", "g2")).toEqual(["q0", "q1", "g2"])
  })

  it("does not count sessions that the other has closed, nor take one that it has just used", async () => {
    const { store, old } = await start(40)
    await store.as("quiet").openAll(...named("q", 30))
    await store.as("greedy").openAll(...named("g", 10))
    for (const id of named("q", 30).slice(1)) await old.run("close", id)
    await old.openAll("greedy", ...named("h", 29))
    await old.run("get", "g0", 600_000)
    await store.as("new").openAll("n")
    expect(await store.alive("q0", "g0", "g1", "g2")).toEqual(["q0", "g0", "g2"])
  })

  it("keeps its index small while the other closes all that it opens", async () => {
    const { store, old, client, key } = await start(1000)
    for (const id of named("s", 200)) {
      await store.as(id).openAll(id)
      await store.subscribe(id, "x://1")
      await old.run("close", id)
    }
    for (const name of ["session-order", "session-shares", "subscription-order"]) {
      expect(await client.zCard(key(name))).toBe(1)
    }
  })

  it.each(["entries", "order", "shares"])("keeps the cap if Redis evicts the index's %s", async (part) => {
    const { store, client, key } = await start(5)
    await store.as("quiet").openAll("q")
    await store.openAll(...named("a", 4))
    await client.del(key(`session-${part}`))
    await store.openAll(...named("b", 10))
    expect(await store.alive("q", ...named("a", 4), ...named("b", 10))).toEqual(["q", ...named("b", 10).slice(-4)])
  })

  it("learns whose streams the other kept, and forgets those that it dropped", async () => {
    const { store, old } = await start(10)
    await old.openAll("greedy", "g")
    for (const name of named("p", 15)) await store.as("quiet").append("q", name, 1, { events: [large], finished: true })
    for (const name of named("p", 15)) await old.run("append", `g:${name}`, 600_000, 1, 1, large)
    await store.as("new").append("n", "p", 1, { events: [large], finished: true })
    const kept = async (id, name) => (await store.replay(id, name, 1)) !== undefined
    expect([await kept("q", "p14"), await kept("g", "p0"), await kept("g", "p1")]).toEqual([true, false, true])
  })

  it("writes streams that the other reads, and reads the other's", async () => {
    const { store, old } = await start(10)
    await store.append("a", "p", 1, { events: ["one"], finished: false, ifLost: "lost" })
    await old.run("append", "b:p", 600_000, 0, 1, "two")
    expect(await old.run("replay", "a:p", 0)).toEqual(["v1 open", "one"])
    expect(await store.replay("a", "p", 0)).toEqual({ events: ["one"], finished: false, ifLost: "lost" })
    expect(await store.replay("b", "p", 0)).toEqual({ events: ["two"], finished: false })
  })

  it("does not hold subscriptions that the other has ended against their caller", async () => {
    const { store, old } = await start(200)
    for (const id of named("q", 60))
      await store
        .as("quiet")
        .openAll(id)
        .then(() => store.subscribe(id, uri))
    for (const id of named("q", 60)) await old.run("close", id)
    await old.openAll("greedy", ...named("g", 64))
    for (const id of named("g", 64)) await old.run("subscribe", id, uri, 600_000)
    await old.openAll("quiet", ...named("r", 5))
    for (const id of named("r", 4)) await store.subscribe(id, uri)
    await expect(store.subscribe("r4", uri)).rejects.toMatchObject(full)
  })
})
