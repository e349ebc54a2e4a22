import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import { hold, now, ping, pipeline, range } from "../../support/dispatch.ts"
import { fill, seeded, small } from "../../support/stages.ts"
import { cancel, initialize, notification } from "../../support/wire.ts"

const open = async (options, revision = "2025-03-26") => {
  const peer = await pipeline(options)
  await peer.send(initialize(revision))
  for (const seen of [peer.started, peer.inbox.messages, peer.inbox.lines]) seen.length = 0
  return peer
}

const idsIn = (joint) => joint.map(({ id }) => id)

describe("a refused batch", () => {
  it("runs no member, not even a cancel, and gets one error", async () => {
    const refusing = fc.oneof(
      fc.record({ revision: fc.constantFrom("2024-11-05", "2025-03-26"), room: fc.constantFrom(-1, -9) }),
      fc.record({ revision: fc.constantFrom("2025-06-18", "2025-11-25"), room: fc.nat(3) })
    )
    const makers = fc.array(
      fc.constantFrom(now, hold, ping, () => cancel("live")),
      { minLength: 1, maxLength: 6 }
    )
    const property = fc.asyncProperty(refusing, makers, async ({ revision, room }, members) => {
      const peer = await open({ maxBatchSize: Math.max(0, members.length + room) }, revision)
      await peer.send(
        hold("live"),
        members.map((make, id) => make(id)),
        now("after")
      )
      expect([peer.started, peer.running()]).toEqual([["live", "after"], ["live"]])
      expect(peer.inbox.messages).toMatchObject([{ error: { code: -32600 } }, { id: "after" }])
    })
    await fc.assert(property, seeded(50))
  })
})

describe("an admitted batch", () => {
  it("gets one joint reply when its last member is done, and its members share the slots", async () => {
    const peer = await open({ maxBatchSize: 5, maxConcurrentRequests: 1 })
    await peer.send([hold(1), hold(2), ping(3), notification("m"), 7])
    await peer.finish(1)
    expect(peer.inbox.messages).toEqual([])
    await peer.finish(2)
    expect(peer.inbox.messages.map(idsIn)).toEqual([[3, null, 1, 2]])
    expect(peer.gauge.peak).toBe(1)
  })

  it("leaves out a cancelled member, and gets no reply if nothing is left", async () => {
    const peer = await open({ maxBatchSize: 2 })
    await peer.send([hold(1), now(2)], [hold(3), cancel(3)], [notification("m")], cancel(1))
    expect(peer.inbox.messages.map(idsIn)).toEqual([[2]])
  })

  it("answers for a member that times out or repeats a live id", async () => {
    const peer = await open({ maxBatchSize: 2, requestTimeout: 1000 })
    await peer.send([hold(1), hold(1)])
    await peer.pass(1000)
    expect(peer.inbox.messages).toMatchObject([[-32600, -31002].map((code) => ({ id: 1, error: { code } }))])
  })

  it("answers every member within one frame, whatever their results add up to", async () => {
    const peer = await open({ ...small, maxBatchSize: 14 })
    const member = fc.record({ bytes: fc.integer({ min: 300, max: 505 }), idBytes: fc.nat(60) })
    let squeezed = 0
    const property = fc.asyncProperty(fc.array(member, { minLength: 7, maxLength: 14 }), async (members) => {
      const batch = members.map(({ bytes, idBytes }, index) => now(`${index}${fill(idBytes, "雷")}`, bytes))
      await peer.send(batch)
      const line = peer.inbox.lines.pop()
      expect(Buffer.byteLength(line)).toBeLessThanOrEqual(small.maxMessageBytes)
      expect(idsIn(JSON.parse(line))).toEqual(idsIn(batch))
      if (line.includes("exceeds maxMessageBytes")) squeezed++
    })
    await fc.assert(property, seeded(100))
    expect(squeezed).toBeGreaterThan(0)
  })

  it("waits for room as a whole, and is refused as a whole after a stall", async () => {
    const peer = await open({ maxBatchSize: 2, maxConcurrentRequests: 1, maxWaitingRequests: 2 })
    await peer.send(hold(1), hold(2), [now(3), now(4)])
    expect(peer.inbox.messages).toEqual([])
    await peer.pass(5000)
    expect(peer.inbox.messages).toMatchObject([[3, 4].map((id) => ({ id, error: { code: -31000 } }))])
  })

  it("does not wait for room if it holds only cancels", async () => {
    const peer = await open({ maxBatchSize: 2, maxConcurrentRequests: 1, maxWaitingRequests: 1 })
    await peer.send(hold(1), hold(2))
    await peer.send([cancel(2), cancel(1)])
    expect([peer.started, peer.interrupted]).toEqual([[1], [1]])
  })

  it("gives back its share of the waiting room", async () => {
    const peer = await open({ maxBatchSize: 2 })
    await peer.send(...range(50).map((id) => [now(id)]))
    expect(peer.inbox.messages).toMatchObject(range(50).map((id) => [{ id, result: {} }]))
  })
})
