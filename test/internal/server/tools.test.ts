import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it } from "vitest"
import { serve, tool } from "../../support/tools.ts"
import { call, cancel, eventually, textOf } from "../../support/wire.ts"

const until = ({ server }, running, waiting) =>
  eventually(() => {
    const stats = Effect.runSync(server.stats)
    return stats.running === running && stats.waiting === waiting
  })

describe("visible", () => {
  it("is asked anew for each list and call", async () => {
    let shown = false
    const peer = await serve({ items: [tool("t", { visible: Effect.sync(() => shown) })] })
    expect(await peer.list()).toEqual([])
    shown = true
    expect([(await peer.list()).length, textOf(await peer.call("t"))]).toEqual([1, "ok"])
  })

  it("makes a hidden tool answer as an unknown one, whatever its schema and rate limit", async () => {
    const hidden = tool("t", {
      visible: Effect.succeed(false),
      input: S.Struct({ n: S.Number }),
      rateLimit: { limit: 1, window: "1 hour" }
    })
    const [hiding, lacking] = [await serve({ items: [hidden] }), await serve({ items: [tool("other")] })]
    for (const args of [{ n: 1 }, {}]) expect(await hiding.call("t", args)).toEqual(await lacking.call("t", args))
  })

  it("refuses the call, in private, when it fails", async () => {
    const { error } = await (await serve({ items: [tool("t", { visible: Effect.fail("hunter2") })] })).call("t")
    expect(error).toMatchObject({ code: -32603, message: expect.not.stringContaining("hunter2") })
  })
})

describe("timeout", () => {
  it.each([
    ["shorter", 1000],
    ["longer", 9000]
  ])("takes the place of requestTimeout when it is %s", async (_, timeout) => {
    const items = [tool("t", { timeout, handler: () => Effect.never })]
    const peer = await serve({ items, limits: { requestTimeout: 5000 } }, { services: TestClock.layer() })
    peer.send(call(1, "t"))
    await until(peer, 1, 0)
    await peer.runtime.runPromise(TestClock.adjust(timeout - 1))
    expect(Effect.runSync(peer.server.stats).running).toBe(1)
    await peer.runtime.runPromise(TestClock.adjust(1))
    expect((await peer.inbox.reply(1)).error).toMatchObject({
      code: -31002,
      message: `Timed out: timeout (${timeout} ms)`
    })
  })

  it("does not count the wait for a slot", async () => {
    const items = [tool("t", { timeout: 1000, concurrency: 1, handler: () => Effect.as(Effect.sleep(900), "ok") })]
    const peer = await serve({ items }, { services: TestClock.layer() })
    peer.send(call(1, "t"), call(2, "t"))
    for (const id of [1, 2]) {
      await until(peer, 1, 2 - id)
      await peer.runtime.runPromise(TestClock.adjust(900))
      expect(textOf(await peer.inbox.reply(id))).toBe("ok")
    }
  })
})

describe("concurrency", () => {
  const limited = async (concurrency) => {
    const release = Deferred.makeUnsafe()
    const started = []
    const handler = ({ id }) =>
      Effect.andThen(
        Effect.sync(() => started.push(id)),
        Deferred.await(release)
      )
    const peer = await serve({ items: [tool("slow", { concurrency, handler }), tool("quick")] })
    const start = (ids) => peer.send(...ids.map((id) => call(id, "slow", { id })))
    return { ...peer, started, start, release: () => Effect.runSync(Deferred.succeed(release, "ok")) }
  }

  it("holds up no other tool, though more calls wait than the peer has slots", async () => {
    const peer = await limited(2)
    const ids = Array.from({ length: 20 }, (_, id) => id)
    peer.start(ids)
    await until(peer, 2, 18)
    expect(textOf(await peer.call("quick"))).toBe("ok")
    expect(peer.started).toEqual([0, 1])
    peer.release()
    await Promise.all(ids.map((id) => peer.inbox.reply(id)))
    expect(peer.started).toEqual(ids)
  })

  it("passes the slot of a cancelled call over a cancelled waiter", async () => {
    const peer = await limited(1)
    peer.start([1, 2, 3])
    await until(peer, 1, 2)
    peer.send(cancel(2), cancel(1))
    await until(peer, 1, 0)
    expect(peer.started).toEqual([1, 3])
  })
})
