import * as Exit from "effect/Exit"
import { describe, expect, it } from "vitest"
import { hold, now, pipeline, range, stuck } from "../../support/dispatch.ts"

const timedOut = (id, limit: string) => ({ id, error: { code: -31002, message: `Timed out: ${limit}` } })

describe("requestTimeout", () => {
  it("interrupts and answers a handler at 10 minutes", async () => {
    const peer = await pipeline()
    await peer.send(hold(1))
    await peer.pass(599_999)
    expect(peer.answered()).toEqual([])
    await peer.pass(1)
    expect(peer.inbox.messages).toMatchObject([timedOut(1, "requestTimeout (600000 ms)")])
    expect(peer.interrupted).toEqual([1])
  })

  it("answers at once, holds the slot until the fiber ends, and drops its late result", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1, requestTimeout: 1000 })
    await peer.send(stuck(1))
    await peer.pass(1000)
    expect(peer.inbox.messages).toMatchObject([timedOut(1, "requestTimeout (1000 ms)")])
    await peer.send(now(2))
    await peer.pass(999)
    expect(peer.started).toEqual([1])

    await peer.finish(1)
    expect(peer.answered()).toEqual([1, 2])
  })

  it("refuses a call that cannot start within it, and never runs that call", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1, requestTimeout: 1000 })
    await peer.send(hold(1), hold(2), now(3))
    await peer.pass(500)
    await peer.finish(1)
    await peer.pass(500)
    const message = expect.stringContaining("could not start within requestTimeout (1000 ms)")
    expect(peer.inbox.messages.at(-1)).toMatchObject({ id: 3, error: { code: -31000, message } })
    await peer.finish(2)
    expect(peer.started).toEqual([1, 2])
  })

  it("does not count the wait for a slot", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1, requestTimeout: 1000 })
    await peer.send(hold(1), hold(2))
    await peer.pass(999)
    await peer.finish(1)
    await peer.pass(999)
    expect(peer.answered()).toEqual([1])
  })
})

describe("the end of input", () => {
  it("ends the stream at once when nothing runs", async () => {
    const peer = await pipeline()
    await peer.end()
    expect(peer.exit()).toEqual(Exit.void)
  })

  it("lets running and waiting requests finish for as long as replies keep coming", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 2 })
    await peer.send(...range(5).map((id) => hold(id)))
    await peer.end()
    for (const id of range(5)) {
      await peer.pass(4999)
      await peer.finish(id)
    }
    expect(peer.inbox.messages).toEqual(range(5).map((id) => ({ jsonrpc: "2.0", id, result: {} })))
    expect(peer.exit()).toEqual(Exit.void)
    expect(peer.timers()).toBe(0)
  })

  it("answers the rest after drainTimeout with no reply, and starts none of those that wait", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1, drainTimeout: 2000 })
    await peer.send(hold(1), now(2))
    await peer.end()
    await peer.pass(2000)
    expect(peer.inbox.messages).toMatchObject([1, 2].map((id) => timedOut(id, "drainTimeout (2000 ms)")))
    expect([peer.started, peer.interrupted]).toEqual([[1], [1]])
    expect(peer.exit()).toEqual(Exit.void)
  })

  it("abandons a handler that will not stop, a second after answering for it", async () => {
    const peer = await pipeline()
    await peer.send(stuck(1))
    await peer.end()
    await peer.pass(5000)
    expect(peer.inbox.messages).toMatchObject([timedOut(1, "drainTimeout (5000 ms)")])
    await peer.pass(999)
    expect(peer.exit()).toBeUndefined()
    await peer.pass(1)
    expect(peer.exit()).toEqual(Exit.void)
  })
})
