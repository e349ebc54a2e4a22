import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { hold, now, ping, pipeline, range } from "../../support/dispatch.ts"

const bigs = (count: number, from = 0) => range(count, from).map((id) => now(id, 200_000))
const failures = (peer) => peer.inbox.messages.filter(({ error }) => error !== undefined)

describe("a client that stops reading", () => {
  it("has no handler started past 1 MiB and one frame, the write in progress included", async () => {
    const peer = await pipeline()
    peer.stopReading()
    for (const message of bigs(20)) await peer.send(message)
    expect(peer.started).toEqual(range(6))
    expect(peer.gauge.read).toBe(7)

    await peer.readOn()
    expect(peer.answered()).toEqual(range(20))
  })

  it("holds back the requests that were already waiting", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1 })
    await peer.send(hold("first"), ...bigs(20))
    peer.stopReading()
    await peer.finish("first")
    expect(peer.started).toEqual(["first", ...range(6)])
  })

  it.each([
    ["pings", ping(1)],
    ["lines that are refused", "{"]
  ])("cannot pile up the replies to %s either", async (_, message) => {
    const peer = await pipeline()
    peer.stopReading()
    await peer.step(() => range(30).forEach(() => peer.write(...Array(500).fill(message))))
    expect(peer.gauge.read).toBeLessThan(20)
    await peer.readOn()
    expect(peer.inbox.lines).toHaveLength(15_000)
  })

  it("is never told Overloaded for the stall that it causes", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1, maxWaitingRequests: 8 })
    await peer.send(hold("first"), ...bigs(20))
    peer.stopReading()
    await peer.finish("first")
    await peer.pass(60_000)
    await peer.readOn()
    expect(peer.answered()).toEqual(["first", ...range(20)])
    expect(failures(peer)).toEqual([])
  })

  it("does not use up drainTimeout", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1 })
    await peer.send(hold("first"), ...bigs(20))
    await peer.end()
    peer.stopReading()
    await peer.finish("first")
    await peer.pass(60_000)
    await peer.readOn()
    expect(peer.answered()).toEqual(["first", ...range(20)])
    expect(failures(peer)).toEqual([])
  })

  it("gets 100,000 replies to 100,000 piped requests", async () => {
    const later = () => Effect.as(Effect.yieldNow, {})
    const peer = await pipeline({}, { later })
    const requests = range(100_000).map((id) => ({ ...now(id), method: id % 100 === 0 ? "later" : "now" }))
    peer.stopReading()
    await peer.send(requests.map((message) => JSON.stringify(message)).join("\n"))
    await peer.end()
    expect(peer.started.length).toBeLessThan(10_000)

    await peer.readOn()
    expect(peer.inbox.lines).toHaveLength(100_000)
    expect(new Set(peer.answered()).size).toBe(100_000)
    expect(failures(peer)).toEqual([])
    expect(peer.exit()._tag).toBe("Success")
  })
})
