/** When a pool of a store is full, whoever holds most of it gives way. */
import { describe, expect, it } from "vitest"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { describeRedis, useCluster } from "../../../support/redis.ts"
import { full, inMemory, onRedis, range, sized } from "../../../support/store.ts"

const named = (name: string, count: number) => range(count).map((index) => `${name}${index}`)
const finished = (bytes: number) => ({ events: [sized("", bytes)], finished: true })

/** `later` is how many full sessions each of three callers gets after a greedy one. */
const contract = (open, later: Array<number>) => {
  it.each([
    ["a caller", "greedy", "quiet"],
    ["anonymous peers", undefined, "quiet"],
    ["a caller, beside anonymous peers,", "greedy", undefined],
    ["a caller whose name starts another's", "a", "a-b"]
  ])("takes sessions from %s who opened most", async (_, greedy, quiet) => {
    const store = await open({ maxSessions: 10 })
    await store.as(quiet).openAll("q0", "q1")
    await store.as(greedy).openAll(...named("g", 50))
    await store.as(quiet).openAll("q2")
    expect(await store.alive(...named("q", 3), ...named("g", 50))).toEqual([
      ...named("q", 3),
      ...named("g", 50).slice(-7)
    ])
  })

  it("takes the asker's session before an equal's, and else the least recently used of equals", async () => {
    const store = await open({ maxSessions: 3 })
    for (const name of "bac") await store.as(name).openAll(name)
    await store.as("c").openAll("c2")
    await store.get("b")
    await store.as("d").openAll("d")
    expect(await store.alive("a", "b", "c", "c2", "d")).toEqual(["b", "c2", "d"])
  })

  it("refuses the caller with most sessions when its own are busy, and serves another", async () => {
    const store = await open({ maxSessions: 5 })
    await store.as("quiet").openAll("q0", "q1")
    await store.openAll(...named("g", 3))
    for (const id of named("g", 3)) store.busy.add(id)
    await expect(store.openAll("g3")).rejects.toMatchObject(full)
    await store.as("quiet").openAll("q2")
    expect(await store.alive(...named("q", 3))).toEqual(["q1", "q2"])
  })

  it("never takes a session from one who has fewer than another, in a seeded mix of operations", async () => {
    const store = await open({ maxSessions: 12 })
    const live = new Map<string, string>()
    let seed = 7
    const below = (bound: number) => (seed = (seed * 48_271) % 2_147_483_647) % bound
    const held = (owner) => [...live].filter(([, its]) => its === owner).map(([id]) => id)
    for (const step of range(300)) {
      const owner = "aaabbcde"[below(8)]
      if (below(4) === 0) {
        const [id = "none"] = held(owner).slice(-1)
        await store.close(id)
        live.delete(id)
        continue
      }
      await store.as(owner).openAll(`${step}`)
      const alive = []
      for (const id of live.keys()) alive.push(...(await store.alive(id)))
      const gone = [...live.keys()].filter((id) => !alive.includes(id))
      expect(gone).toHaveLength(live.size === 12 ? 1 : 0)
      for (const id of gone) {
        expect(held(live.get(id))).toHaveLength(Math.max(...Array.from(live.values(), (each) => held(each).length)))
        expect(held(live.get(id))[0]).toBe(id)
        live.delete(id)
      }
      await store.get(`${step}`)
      live.set(`${step}`, owner)
    }
  })

  it.each([
    [70, 250 * KiB],
    [20, MiB - KiB]
  ])("keeps one caller's replay through another's %i of %i bytes", async (count, bytes) => {
    const store = await open()
    await store.as("quiet").append("q", "p", 1, finished(bytes))
    for (const id of named("g", count)) await store.append(id, "p", 1, finished(bytes))
    await store.as(undefined).append("late", "p", 1, finished(bytes))
    const kept = []
    for (const id of ["q", ...named("g", count), "late"]) if (await store.replay(id, "p", 1)) kept.push(id)
    const room = Math.floor((16 * MiB) / (bytes + 512 + 64))
    expect(kept).toEqual(["q", ...named("g", count).slice(2 - room), "late"])
  })

  it("leaves room to subscribe for each who comes after the greedy, within 4.5 MiB", async () => {
    const store = await open()
    const fill = async (owner: string) => {
      const caller = store.as(owner)
      for (let count = 0; ; count++) {
        await caller.openAll(`${owner}${count}`)
        const refusal = await caller.subscribe(`${owner}${count}`, sized(count, 64 * KiB - 64)).catch((error) => error)
        if (refusal !== undefined) return count
      }
    }
    expect([await fill("a"), await fill("b"), await fill("c"), await fill("d")]).toEqual([64, ...later])
    await store.as(undefined).openAll("quiet")
    await store.subscribe("quiet", "x://1")
    await expect(store.subscribe("a64", "x://1")).rejects.toMatchObject(full)
    await store.unsubscribe("b0", sized(0, 64 * KiB - 64))
    for (let at = 1; at < later[0]; at++) await store.close(`b${at}`)
    await store.subscribe(`b${later[0]}`, sized(0, 64 * KiB - 64))
  })
}

describe("The memory store", () => {
  contract(inMemory, [2, 2, 2])

  it.each([1, 5000])("looks at one session to make room among 5,000 of %i callers", async (callers) => {
    let looks = 0
    const busy = { has: () => ++looks < 0, keys: () => [] }
    const store = await inMemory({ maxSessions: 5000, busy })
    for (const index of range(5100)) await store.as(`${index % callers}`).openAll(`${index}`)
    expect(looks).toBe(100)
  })
})

describeRedis("The Redis store", () => {
  const cluster = useCluster()
  contract(onRedis(cluster), [4, 2, 1])

  it.each([1, 2000])("runs under 150 commands to make room among 2,000 sessions of %i callers", async (callers) => {
    const store = await onRedis(cluster)({ maxSessions: 2000 })
    await Promise.all(range(2000).map((index) => store.as(`${index % callers}`).openAll(`${index}`)))
    await cluster.redis.cli("CONFIG", "RESETSTAT")
    await store.as("new").openAll("new")
    const stats = (await cluster.redis.cli("INFO", "stats")).join("\n")
    expect(Number(/total_commands_processed:(\d+)/.exec(stats)[1])).toBeLessThan(150)
  })

  it("serves one caller while another has all the commands on their way that it may", async () => {
    const store = await onRedis(cluster)()
    const append = (caller, id) => caller.append(`${id}`, "p", 1, finished(MiB))
    await append(store, "first")
    const flood = Promise.allSettled(range(40).map((id) => append(store, id)))
    await Promise.all(["q0", "q1"].map((id) => append(store.as("quiet"), id)))
    const refused = (await flood).filter(({ status }) => status === "rejected")
    expect(refused.map(({ reason }) => reason.message)).toEqual(
      range(9).map(() => expect.stringContaining("on their way"))
    )
  })

  it("reads for one caller ahead of most of another's waiting reads", async () => {
    const store = await onRedis(cluster)()
    await store.replay("a", "p", 0)
    const order = []
    const read = (caller, name) => caller.replay("a", "p", 0).then(() => order.push(name))
    await Promise.all([...range(100).map(() => read(store, "greedy")), read(store.as("quiet"), "quiet")])
    expect(order.indexOf("quiet")).toBeLessThan(8)
  })
})
