/** The scheduler under real connections and jobs, with no transport. */
import { AsyncLocalStorage } from "node:async_hooks"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { expect, it } from "vitest"
import { Semaphore, SharedSlots } from "../../../src/internal/limits/gate.ts"
import { Memory } from "../../../src/internal/limits/memory.ts"
import { makeQuota } from "../../../src/internal/limits/quota.ts"
import { Connection } from "../../../src/internal/dispatch/connection.ts"
import { Scheduler } from "../../../src/internal/limits/scheduler.ts"
import * as Limits from "../../../src/Limits.ts"
import { quiet, range } from "../../support/dispatch.ts"
import { seeded } from "../../support/stages.ts"

const storage = new AsyncLocalStorage()
const monitor = { run: (route, task) => route.run(task), moved() {}, finished() {}, refused() {} }

/** `holders` has an entry for each peer, and `tools` the concurrency of each tool. All share the server's `slots`. */
const makeWorld = ({ holders, tools, slots, perPeer }, server = new Semaphore(slots), memory = new Memory(2 ** 30)) => {
  const scheduler = new Scheduler(memory)
  const starts = []
  const running = new Map()
  const answers = new Map()
  const refused = new Set()
  const interrupted = []
  const run = ({ request }) =>
    Effect.callback((resume) => {
      starts.push({ id: request.id, tool: request.params.tool, context: storage.getStore() })
      const finish = () => {
        running.delete(request.id)
        resume(Effect.succeed({ bytes: 0 }))
      }
      if (request.params.instant) return finish()
      running.set(request.id, finish)
      return Effect.sync(() => running.delete(request.id) && interrupted.push(request.id))
    })
  const routes = tools.map((limit) => ({ method: "call", kind: "handler", gate: limit && new Semaphore(limit), run }))
  const methods = { limits: Limits.defaults, monitor, memory, scheduler, route: ({ params }) => routes[params.tool] }
  const limits = { maxConcurrentRequests: perPeer, maxWaitingRequests: 10_000 }
  const connections = holders.map(
    (holder) => new Connection(methods, makeQuota(limits, holder, false), [server], false)
  )
  const sent = []
  const send = (peer: number, tool: number, instant = false, frame = { text: "1", bytes: 1 }) => {
    const id = `${peer}:${sent.length}`
    const params = { tool: tool % tools.length, instant }
    const request = { _tag: "Request", id, params, peer: {}, frame, shrink() {} }
    const answer = (given) => {
      answers.set(id, (answers.get(id) ?? 0) + 1)
      if (given?._tag === "Refusal") refused.add(id)
    }
    const outlet = { retract() {}, answer }
    sent.push({ id, peer, tool: params.tool, connection: connections[peer] })
    storage.run(id, () => connections[peer].accept(request, { outlet, services: Context.empty() }))
    return id
  }
  const finish = (pick: number) => storage.run("stranger", () => [...running.values()][pick % running.size]?.())
  const cancel = (pick: number) => {
    const victim = sent[pick % sent.length]
    storage.run("stranger", () => victim?.connection.cancel(victim.id))
  }
  return { scheduler, starts, running, answers, refused, interrupted, sent, connections, send, finish, cancel }
}

const anyWorld = fc.record({
  greedy: fc.array(fc.boolean(), { minLength: 1, maxLength: 5 }),
  quietIsKnown: fc.boolean(),
  tools: fc.array(fc.option(fc.integer({ min: 1, max: 3 }), { nil: undefined }), { minLength: 1, maxLength: 3 }),
  slots: fc.integer({ min: 1, max: 6 }),
  perPeer: fc.integer({ min: 1, max: 4 })
})

const anyMove = fc.record({
  act: fc.constantFrom("flood", "flood", "instant", "finish", "finish", "finish", "cancel", "busy", "turn"),
  peer: fc.nat(4),
  pick: fc.nat(500)
})
const anyMoves = fc.array(anyMove, { maxLength: 40, size: "max" })

it("starts a quiet peer's call after a bounded number of others, and each call in its own async context", async () => {
  const property = fc.asyncProperty(anyWorld, anyMoves, fc.nat(2), anyMoves, async (shape, before, tool, after) => {
    const { greedy, quietIsKnown, tools, slots } = shape
    const holders = greedy.map((known, index) => (known ? `caller ${index}` : undefined))
    const world = makeWorld({ ...shape, holders: [...holders, quietIsKnown ? "quiet" : undefined] })
    const play = async (moves, spared?) => {
      for (const { act, peer, pick } of moves) {
        if (act === "flood" || act === "instant") {
          range(40).forEach(() => world.send(peer % greedy.length, pick, act === "instant"))
        } else if (act === "finish") world.finish(pick)
        else if (act === "busy") world.scheduler.spend(5)
        else if (act === "turn") await quiet(() => world.starts.length)
        else if (world.sent[pick % world.sent.length]?.id !== spared) world.cancel(pick)
      }
    }
    await play(before)
    const mark = world.starts.length
    const id = world.send(greedy.length, tool)
    await play(after, id)
    while (!world.connections.every((connection) => connection.idle)) {
      if (world.running.size === 0) await new Promise(setImmediate)
      world.finish(0)
    }

    // Calls of other tools rightly pass one whose own tool is busy, so only those of the same tool count.
    const place = world.starts.findIndex((start) => start.id === id)
    const limited = tools[tool % tools.length] !== undefined
    const passed = world.starts.slice(mark, place).filter((start) => !limited || start.tool === tool % tools.length)
    expect(place).toBeGreaterThanOrEqual(mark)
    // A greedy peer has a turn at each gate: a tool, its own slots, the server's and the event loop. An anonymous peer
    // shares its turns with the other anonymous ones.
    const sharers = quietIsKnown ? 1 : holders.filter((holder) => holder === undefined).length + 1
    expect(passed.length).toBeLessThanOrEqual(greedy.length * (tools.length + 3) * sharers)
    expect(world.starts.filter((start) => start.context !== start.id)).toEqual([])
    expect(world.sent.filter((call) => world.answers.get(call.id) !== 1)).toEqual([])

    // Every slot has come back.
    await quiet()
    for (const peer of holders.keys()) range(slots).forEach(() => world.send(peer, 0))
    await quiet(() => world.starts.length)
    expect(world.running.size).toBe(Math.min(slots, tools[0] ?? slots, holders.length * shape.perPeer))
  })
  await fc.assert(property, seeded(200))
})

const [KiB, MiB] = [1024, 1024 * 1024]
const text = "x".repeat(200 * KiB)
/** Short, short and costly, long, and so costly that only one or two can run. */
const frames = [
  { text: "1", bytes: 1 },
  { text: `[${Array(20).fill('{"1023":0,"2570":0}').join()}]`, bytes: 401 },
  { text, bytes: text.length, price: text.length },
  ...[300 * KiB, 1.5 * MiB, 3.5 * MiB].map((price) => ({ text: text.slice(0, 9000), bytes: 9000, price }))
]
const anyStep = fc.record({
  act: fc.constantFrom("flood", "flood", "send", "finish", "finish", "cancel", "idle", "quiet"),
  peer: fc.nat(4),
  frame: fc.constantFrom(...frames),
  pick: fc.nat(500)
})

it("stays within its slots and its memory, never deadlocks, lets a quiet caller in, and is empty at rest", async () => {
  const anySteps = fc.array(anyStep, { maxLength: 50, size: "max" })
  const property = fc.asyncProperty(anyWorld, anySteps, async ({ greedy, tools, perPeer, ...shape }, steps) => {
    const holders = greedy.map((known, index) => (known ? `caller ${index}` : undefined))
    const [slots, memory] = [4 * shape.slots, new Memory(8 * MiB)]
    const server = new SharedSlots(slots, "maxRunning", true)
    const world = makeWorld({ holders: [...holders, "quiet"], tools, perPeer }, server, memory)
    const [idle, cancelled, quietCalls] = [[], new Set(), []]
    const check = async () => {
      await quiet(() => world.starts.length + world.answers.size)
      const running = world.sent.filter(({ id }) => world.running.has(id))
      const count = (key, value) => running.filter((call) => call[key] === value).length
      expect(memory.total).toBeLessThanOrEqual(memory.capacity)
      expect(memory.working).toBeLessThanOrEqual((memory.maxWorking * 9) / 8)
      expect(running.length).toBeLessThanOrEqual(slots)
      for (const peer of holders.keys()) expect(count("peer", peer)).toBeLessThanOrEqual(perPeer)
      tools.forEach((limit = slots, tool) => expect(count("tool", tool)).toBeLessThanOrEqual(limit))
      // If nothing runs, nothing waits.
      if (running.length === 0) expect(world.answers.size).toBe(world.sent.length)
    }
    for (const { act, frame, pick, ...step } of steps) {
      const peer = step.peer % holders.length
      if (act === "flood" || act === "send")
        range(act === "flood" ? 40 : 1).forEach(() => world.send(peer, pick, false, frame))
      else if (act === "finish") world.finish(pick)
      else if (act === "idle") idle.push(memory.take(holders[peer], pick * KiB, { cut() {} }))
      else if (act === "cancel") {
        cancelled.add(world.sent[pick % world.sent.length]?.id)
        world.cancel(pick)
      } else if (memory.heldBy("quiet") === 0) quietCalls.push(world.send(holders.length, pick, true))
      idle.at(-1)?.mark("idle")
      await check()
    }
    while (world.running.size > 0) {
      for (const finish of Array.from(world.running.values())) finish()
      await check()
    }
    expect(quietCalls.filter((id) => world.refused.has(id))).toEqual([])
    expect(world.interrupted.filter((id) => !cancelled.has(id))).toEqual([])
    expect(world.sent.filter(({ id }) => world.answers.get(id) !== 1)).toEqual([])
    for (const lease of idle) lease?.release()
    expect([memory.total, memory.working, server.free]).toEqual([0, 0, slots])
    expect(world.connections.map(({ idle, quota }) => idle && quota.waiting.bytes)).toEqual([...holders, 0].fill(0))
  })
  await fc.assert(property, seeded(150))
})

it("keeps the last of an upstream's slots for callers who run nothing there", () => {
  const portion = new SharedSlots(32, "maxRunning", true).portion()
  const [greedy, quiet] = ["greedy", "quiet"].map((holder) => ({ quota: { holder } }))
  let taken = 0
  for (; portion.hasRoom(greedy); taken++) portion.take(greedy)
  expect([taken, portion.hasRoom(quiet)]).toEqual([21, true])
})
