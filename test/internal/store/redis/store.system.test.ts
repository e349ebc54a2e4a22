import { beforeEach, describe, expect, it } from "vitest"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { describeRedis, useCluster } from "../../../support/redis.ts"
import { full, inMemory, onRedis, range, record, sized } from "../../../support/store.ts"
import { clock } from "../../../support/clock.ts"
import { eventually } from "../../../support/wire.ts"

// A slow machine must not make a node take Redis for lost.
beforeEach(clock.stop)

const contract = (open) => {
  it("keeps a record until it is closed, and does not bring it back", async () => {
    const store = await open()
    await store.open("a", record)
    expect(await store.get("a")).toEqual(record)
    await store.update("a", { ...record, logLevel: "error" })
    expect(await store.get("a")).toEqual({ ...record, logLevel: "error" })
    await store.subscribe("a", "x://1")
    await store.close("a")
    await store.update("a", record)
    await store.subscribe("a", "x://2")
    expect([await store.get("a"), await store.subscriptions("a")]).toEqual([undefined, []])
  })

  it("drops the least recently used session at the cap", async () => {
    const store = await open({ maxSessions: 3 })
    await store.openAll("c", "b", "a")
    await store.get("c")
    await store.openAll("d")
    expect(await store.alive("a", "b", "c", "d")).toEqual(["a", "c", "d"])
  })

  it("never drops a busy session, and refuses when all are", async () => {
    const store = await open({ maxSessions: 2 })
    await store.openAll("a", "b")
    store.busy.add("a")
    await store.openAll("c")
    store.busy.add("c")
    await expect(store.openAll("d")).rejects.toMatchObject(full)
    expect(await store.alive("a", "b", "c", "d")).toEqual(["a", "c"])
  })

  it("expires a session that is idle, with its subscriptions, and none that is used or busy", async () => {
    const store = await open()
    await store.openAll("used", "busy", "idle")
    store.busy.add("busy")
    for (const id of ["used", "busy", "idle"]) await store.subscribe(id, "x://1")
    await store.update("idle", record)
    await store.pass(400_000)
    await store.get("used")
    await store.pass(400_000)
    expect(await store.subscriptions("idle")).toEqual([])
    expect(await store.alive("used", "busy", "idle")).toEqual(["used", "busy"])
    expect([await store.subscriptions("used"), await store.subscriptions("busy")]).toEqual([["x://1"], ["x://1"]])
  })

  it.each([
    ["1,024 subscriptions", 1024, 8],
    ["64 KiB of URIs", 8, 8 * KiB]
  ])("gives a session %s", async (_, count, bytes) => {
    const store = await open()
    await store.openAll("a")
    await Promise.all(range(count).map((index) => store.subscribe("a", sized(index, bytes))))
    await store.subscribe("a", sized(0, bytes))
    await store.unsubscribe("a", "never")
    await expect(store.subscribe("a", "x")).rejects.toMatchObject(full)
    await store.unsubscribe("a", sized(0, bytes))
    await store.subscribe("a", sized("new", bytes))
    expect(await store.subscriptions("a")).toHaveLength(count)
  })

  it.each([
    ["is closed", {}, (store) => store.close("0")],
    ["makes room", { maxSessions: 65 }, (store) => store.openAll("newest")],
    [
      "expires",
      { idleMillis: 600_000 },
      async (store) => {
        store.busy.delete("0")
        for (const _ of [1, 2]) await store.pass(400_000)
      }
    ]
  ])("holds 4 MiB of subscriptions in all, and frees those of a session that %s", async (_, options, free) => {
    const store = await open(options)
    const ids = [...range(64).map(String), "late"]
    if (options.idleMillis) for (const id of ids) store.busy.add(id)
    await store.openAll(...ids)
    for (const id of ids.slice(0, 64)) await store.subscribe(id, sized(id, 64 * KiB - 64))
    await expect(store.subscribe("late", "x")).rejects.toMatchObject(full)
    await free(store)
    await eventually(() =>
      store.subscribe("late", "x").then(
        () => true,
        () => false
      )
    )
    expect(await store.subscriptions("late")).toEqual(["x"])
  })

  it("replays the events after a given one, of that session's stream only", async () => {
    const store = await open()
    await store.append("a", "p", 1, { events: [], finished: false })
    expect(await store.replay("a", "p", 0)).toEqual({ events: [], finished: false })
    await store.append("a", "p", 1, { events: ["one", "雷\n\n"], finished: false })
    await store.append("a", "p", 3, { events: ["three"], finished: true })
    expect(await store.replay("a", "p", 1)).toEqual({ events: ["雷\n\n", "three"], finished: true })
    expect(await store.replay("a", "p", 3)).toEqual({ events: [], finished: true })
    expect([await store.replay("b", "p", 0), await store.replay("a", "q", 0)]).toEqual([undefined, undefined])
  })

  it.each([
    ["1 MiB", [100, MiB - 512 - 128 - 100], [0, 1]],
    ["1 MiB and no byte more", [101, MiB - 512 - 128 - 100], [1]],
    ["the newest event, whatever its size,", [100, 100, 2 * MiB], [2]]
  ])("keeps %s of a stream", async (_, sizes, kept) => {
    const store = await open()
    for (const [index, bytes] of sizes.entries()) {
      await store.append("a", "p", index + 1, { events: [sized(index, bytes)], finished: false })
    }
    expect((await store.replay("a", "p", 0)).events.map((event) => parseInt(event))).toEqual(kept)
  })

  it("keeps 16 MiB of events in all, and drops the stream that has been quiet longest", async () => {
    const store = await open()
    const append = (id, events) => store.append(`${id}`, "p", 1, { events, finished: false })
    const missing = async () => {
      const replays = await Promise.all(range(16).map((id) => store.replay(`${id}`, "p", 1)))
      return range(16).filter((id) => replays[id] === undefined)
    }
    for (const id of range(16)) await append(id, [sized(id, MiB - 512 - 64)])
    await append(0, [])
    expect(await missing()).toEqual([])
    await append("new", [])
    expect(await missing()).toEqual([1])
  })

  it("forgets a stream some time after its last event", async () => {
    const store = await open({ replayMillis: 60_000 })
    await store.append("a", "p", 1, { events: ["one"], finished: true })
    await store.pass(100_000)
    expect(await store.replay("a", "p", 0)).toBeUndefined()
  })
}

describe("The memory store", () => contract(inMemory))

describeRedis("The Redis store", () => {
  const cluster = useCluster()
  const under = (prefix?: string) => onRedis(cluster, prefix)
  contract(under())

  it("spares a session that is busy on another node", async () => {
    const options = { maxSessions: 1 }
    const [here, there] = [await under("two")(options), await under("two")(options)]
    await there.openAll("a")
    there.busy.add("a")
    await there.pass(0)
    await expect(here.openAll("b")).rejects.toMatchObject(full)
  })

  it("gives every key an expiry", async () => {
    const store = await under("keys")()
    await store.openAll("a")
    await store.subscribe("a", "x://1")
    await store.update("a", record)
    await store.get("a")
    await store.append("a", "p", 1, { events: [], finished: false })
    await store.append("a", "p", 1, { events: ["one"], finished: true })
    const keys = (await cluster.redis.cli("KEYS", "keys:*")).toSorted()
    expect(keys.map((key) => key.slice("keys:".length))).toEqual([
      "event-bytes",
      "events:a:p",
      "session-entries",
      "session-order",
      "session-shares",
      "session:a",
      "sessions",
      "stream-entries",
      "stream-order",
      "stream-shares",
      "streams",
      "subscription-bytes",
      "subscription-entries",
      "subscription-order",
      "subscription-shares",
      "subscriptions:a"
    ])
    for (const key of keys) expect(Number(await cluster.redis.cli("PTTL", key))).toBeGreaterThan(0)
  })

  it("does not take a stall of its own process for a silent Redis", async () => {
    const store = await under()()
    await store.openAll("a")
    clock.start()
    const reading = store.get("a")
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1600)
    expect(await reading).toBeDefined()
  })
})
