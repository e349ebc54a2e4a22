import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { hold, now, ping, pipeline, range, stuck } from "../../support/dispatch.ts"
import { fill, sized } from "../../support/stages.ts"
import { cancel, request } from "../../support/wire.ts"

const tight = { maxConcurrentRequests: 1, maxWaitingRequests: 2 }
const holds = (count: number, from = 0) => range(count, from).map((id) => hold(id))
const overloaded = (id) => ({ id, error: { code: -31000, message: expect.stringContaining("maxWaitingRequests") } })

describe("the waiting room", () => {
  it("runs 8 requests, holds 1,024, and stops reading at the next", async () => {
    const peer = await pipeline()
    await peer.send(...holds(8 + 1024), ping("heard"), hold("extra"), ping("unheard"))
    expect(peer.running()).toEqual(range(8))
    expect(peer.answered()).toEqual(["heard"])

    await peer.finish(3)
    expect(peer.answered()).toEqual(["heard", 3, "unheard"])
    expect(peer.started).toEqual(range(9))
  })

  it("is also full at 4 MiB", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1 })
    const big = range(16).map((id) => sized(256 * 1024, (pad) => hold(id, { pad })))
    await peer.send(hold("first"), ...big, ping("heard"), hold("extra"), ping("unheard"))
    expect(peer.answered()).toEqual(["heard"])
  })

  it("pulls no more input while it is paused", async () => {
    const peer = await pipeline(tight)
    await peer.step(() => holds(20).forEach((message) => peer.write(message)))
    expect(peer.gauge.read).toBe(4)
  })

  it("gives a large request its params back after the wait", async () => {
    const peer = await pipeline(tight, { echo: (params) => Effect.succeed(params) })
    const params = { text: fill(2000, "雷") }
    await peer.send(hold(0), request(1, "echo", params))
    await peer.finish(0)
    expect(peer.inbox.messages[1].result).toEqual(params)
  })

  it("lets a cancel reach a waiting request, which never runs and frees its place", async () => {
    const peer = await pipeline(tight)
    await peer.send(...holds(3), cancel(1), hold(3), ping("heard"))
    for (const id of [0, 2, 3]) await peer.finish(id)
    expect(peer.started).toEqual([0, 2, 3])
    expect(peer.answered()).toEqual(["heard", 0, 2, 3])
  })

  it("keeps a cancelled handler's slot until it has unwound", async () => {
    const peer = await pipeline(tight)
    await peer.send(stuck(0), now(1))
    await peer.send(cancel(0))
    expect(peer.started).toEqual([0])
    await peer.finish(0)
    expect(peer.answered()).toEqual([1])
  })
})

describe("a full waiting room in which nothing finishes", () => {
  it("reads on after 5 seconds, refuses the excess, and so hears a cancel", async () => {
    const peer = await pipeline(tight)
    await peer.send(...holds(5), cancel(0))
    await peer.pass(4999)
    expect(peer.answered()).toEqual([])

    await peer.pass(1)
    expect(peer.inbox.messages).toMatchObject([overloaded(3), overloaded(4)])
    expect([peer.interrupted, peer.running()]).toEqual([[0], [1]])
  })

  it("counts the 5 seconds from the last finish", async () => {
    const peer = await pipeline(tight)
    await peer.send(...holds(8))
    for (const id of range(8)) {
      await peer.pass(4999)
      await peer.finish(id)
    }
    expect(peer.inbox.messages).toEqual(range(8).map((id) => ({ jsonrpc: "2.0", id, result: {} })))
  })

  it("pauses again once something has finished", async () => {
    const peer = await pipeline(tight)
    await peer.send(...holds(4))
    await peer.pass(5000)
    await peer.finish(0)
    await peer.send(...holds(2, 4))
    expect(peer.answered()).toEqual([3, 0])
  })

  it("reaches the end of input", async () => {
    const peer = await pipeline(tight)
    await peer.send(...holds(5))
    await peer.end()
    await peer.pass(5000)
    await peer.pass(5000)
    expect(peer.inbox.messages.map(({ error }) => error.code)).toEqual([-31000, -31000, -31002, -31002, -31002])
    expect(peer.exit()._tag).toBe("Success")
  })
})
