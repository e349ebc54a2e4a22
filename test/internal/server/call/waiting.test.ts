/** Before revision 2026-07-28, a handler that asks stays alive, and waits for the client's response. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Tool from "../../../../src/Tool.ts"
import { open, running, valueOf } from "../../../support/peer.ts"
import { cancel, eventually, textOf } from "../../../support/wire.ts"

const roots = Ask.roots("roots")
const run = { name: "run" }
const serve = (effect, options = {}) =>
  open("2025-11-25", { items: [running(effect)], ...options }, { services: TestClock.layer() })
const withdrawn = async (peer) => (await peer.inbox.notice("notifications/cancelled")).params.requestId

describe("a handler that waits for the client", () => {
  it("holds no slot, and gets the next one before the requests that wait", async () => {
    const order = []
    const gate = Latch.makeUnsafe()
    const note = (name) => Effect.sync(() => `${order.push(name)}`)
    const items = [
      running(Effect.andThen(roots, note("asker"))),
      Tool.make("block", { handler: () => Effect.andThen(gate.await, note("blocker")) }),
      Tool.make("quick", { handler: () => note("waiter") })
    ]
    const peer = await serve(roots, { items, limits: { maxConcurrentRequests: 1 } })
    for (const name of ["run", "block", "quick"]) peer.start("tools/call", { name })
    await peer.holds({ asking: 1, running: 1, waiting: 1 })
    peer.respond((await peer.question()).id, { roots: [] })
    await peer.request("ping")
    expect(order).toEqual([])
    gate.openUnsafe()
    await peer.holds()
    expect(order).toEqual(["blocker", "asker", "waiter"])
  })

  it("is one of at most 64, and all are freed when the client leaves", async () => {
    const peer = await serve(roots)
    const ids = Array.from({ length: 64 }, () => peer.start("tools/call", run))
    await peer.holds({ asking: 64 })
    expect((await peer.request("tools/call", run)).error.code).toBe(-31000)
    await peer.end()
    await peer.holds()
    for (const id of ids) expect(textOf(await peer.inbox.reply(id))).toBe("The client did not answer the request")
  })

  it("is charged for the answers that it has had", async () => {
    const peer = await serve(Effect.andThen(roots, roots), { limits: { memory: 8 * 1024 * 1024 } })
    const answer = { roots: [{ uri: "x".repeat(255 * 1024) }] }
    const { error, asked } = await eventually(async () => {
      const id = peer.start("tools/call", run)
      peer.respond((await peer.question()).id, answer)
      const next = await peer.inbox.take((each) => (each.method === undefined ? each.id === id : "id" in each))
      return next.error && { error: next.error, asked: Effect.runSync(peer.server.stats).asking }
    })
    expect(error).toMatchObject({ code: -31000, message: expect.stringContaining("limits.memory") })
    expect(asked).toBeGreaterThan(4)
    expect(asked).toBeLessThan(24)
  })

  it("sends concurrent questions together, and takes their answers in any order", async () => {
    const peer = await serve(Effect.all([roots, roots], { concurrency: 2 }))
    const reply = peer.request("tools/call", run)
    const [first, second] = [await peer.question(), await peer.question()]
    peer.respond(second.id, { roots: [{ uri: "b" }] })
    peer.respond(second.id, { roots: [{ uri: "again" }] })
    peer.respond("unknown", { roots: [] })
    peer.respond(first.id, { roots: [{ uri: "a" }] })
    expect(valueOf(await reply)).toEqual([[{ uri: "a" }], [{ uri: "b" }]])
  })

  it("reads the client's error as Declined, and does not repeat it", async () => {
    const peer = await serve(roots)
    const reply = peer.request("tools/call", run)
    peer.send({ jsonrpc: "2.0", id: (await peer.question()).id, error: { code: 1, message: "hunter2" } })
    expect(textOf(await reply)).toBe("The client did not answer the request")
  })

  it("withdraws its question when its own timeout wins, and goes on", async () => {
    const peer = await serve(Effect.timeoutOrElse(roots, { duration: 1000, orElse: () => Effect.succeed("late") }))
    const reply = peer.request("tools/call", run)
    const { id } = await peer.question()
    await peer.runtime.runPromise(TestClock.adjust(1000))
    expect([await withdrawn(peer), valueOf(await reply)]).toEqual([id, "late"])
    await peer.holds()
  })

  it("times out at requestTimeout when the client never answers", async () => {
    const peer = await serve(roots)
    const reply = peer.request("tools/call", run)
    const { id } = await peer.question()
    await peer.runtime.runPromise(TestClock.adjust("10 minutes"))
    expect([await withdrawn(peer), (await reply).error.code]).toEqual([id, -31002])
    await peer.holds()
  })

  it("is freed by a cancel, and gives no reply to a late answer", async () => {
    const peer = await serve(roots)
    const call = peer.start("tools/call", run)
    const { id } = await peer.question()
    peer.send(cancel(call))
    expect(await withdrawn(peer)).toBe(id)
    await peer.holds()
    peer.respond(id, { roots: [] })
    await peer.request("ping")
    expect(peer.inbox.messages.filter((message) => message.id === call)).toEqual([])
  })

  it("withdraws a question that it has forked and left", async () => {
    const peer = await serve(Effect.as(Effect.forkScoped(roots, { startImmediately: true }), "done"))
    expect(valueOf(await peer.request("tools/call", run))).toBe("done")
    expect(await withdrawn(peer)).toBe((await peer.question()).id)
    await peer.holds()
  })
})
