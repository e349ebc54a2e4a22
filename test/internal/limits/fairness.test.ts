/** The scheduler under real connections and jobs, with no transport. */
import { AsyncLocalStorage } from "node:async_hooks"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { expect, it } from "vitest"
import { makeQuota, Semaphore } from "../../../src/internal/limits/gate.ts"
import { Connection } from "../../../src/internal/dispatch/connection.ts"
import { Scheduler } from "../../../src/internal/limits/scheduler.ts"
import * as Limits from "../../../src/Limits.ts"
import { quiet, range } from "../../support/dispatch.ts"
import { seeded } from "../../support/stages.ts"

const storage = new AsyncLocalStorage()
const monitor = { run: (route, task) => route.run(task), moved() {}, finished() {}, refused() {} }

/** `holders` has an entry for each peer, and `tools` the concurrency of each tool. All share the server's `slots`. */
const makeWorld = ({ holders, tools, slots, perPeer }) => {
  const scheduler = new Scheduler()
  const starts = []
  const running = new Map()
  const answers = new Map()
  const run = ({ request }) =>
    Effect.callback((resume) => {
      starts.push({ id: request.id, tool: request.params.tool, context: storage.getStore() })
      const finish = () => {
        running.delete(request.id)
        resume(Effect.succeed({ bytes: 0 }))
      }
      if (request.params.instant) return finish()
      running.set(request.id, finish)
      return Effect.sync(() => running.delete(request.id))
    })
  const routes = tools.map((limit) => ({ method: "call", kind: "handler", gate: limit && new Semaphore(limit), run }))
  const methods = { limits: Limits.defaults, monitor, scheduler, route: ({ params }) => routes[params.tool] }
  const server = new Semaphore(slots)
  const connections = holders.map(
    (holder) => new Connection(methods, makeQuota(perPeer, 10_000, holder), [server], false)
  )
  const sent = []
  const send = (peer: number, tool: number, instant = false) => {
    const id = `${peer}:${sent.length}`
    const params = { tool: tool % tools.length, instant }
    const request = { _tag: "Request", id, params, peer: {}, frame: { bytes: 1 }, shrink() {} }
    const outlet = { retract() {}, answer: () => answers.set(id, (answers.get(id) ?? 0) + 1) }
    sent.push({ id, connection: connections[peer] })
    storage.run(id, () => connections[peer].accept(request, { outlet, services: Context.empty() }))
    return id
  }
  const finish = (pick: number) => storage.run("stranger", () => [...running.values()][pick % running.size]?.())
  const cancel = (pick: number) => {
    const victim = sent[pick % sent.length]
    storage.run("stranger", () => victim?.connection.cancel(victim.id))
  }
  return { scheduler, starts, running, answers, sent, connections, send, finish, cancel }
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
