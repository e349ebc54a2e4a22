import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import * as Dispatch from "../src/Dispatch.ts"
import { InvalidArgument } from "../src/Errors.ts"
import * as Frame from "../src/Frame.ts"
import * as Rpc from "../src/Rpc.ts"
import { hold, now, ping, pipeline, range, stuck } from "./support/dispatch.ts"
import { anyUnit, fill, limitsOf, maxIdBytes, near, seeded, sized, small } from "./support/stages.ts"
import { call, cancel, notification, request } from "./support/wire.ts"

const byNumber = (a: number, b: number) => a - b

const outcomes = [
  Effect.succeed({}),
  Effect.succeed({ text: fill(600, "hunter2") }),
  Effect.fail("hunter2"),
  Effect.fail(new InvalidArgument({ message: "hunter2" })),
  Effect.die(new Error("hunter2")),
  Effect.interrupt
]

/** `rest` lets the server catch up after the move. Without it, the next move races this one. */
const anyMove = fc.record({
  act: fc.constantFrom("hold", "hold", "hold", "stuck", "now", "finish", "finish", "cancel", "cancel"),
  pick: fc.nat(50),
  outcome: fc.nat(outcomes.length - 1),
  rest: fc.boolean()
})

describe("Dispatch.run under any order of requests, finishes and cancels", () => {
  it("keeps to its slots, leaks none, and answers each request once unless it is cancelled", async () => {
    const moves = fc.array(anyMove, { maxLength: 40, size: "max" })
    const property = fc.asyncProperty(fc.integer({ min: 1, max: 4 }), moves, async (slots, script) => {
      const peer = await pipeline({ ...small, maxConcurrentRequests: slots })
      const sent = []
      const cancelled = new Set()
      const released = new Set()
      for (const { act, pick, outcome, rest } of script) {
        if (act === "finish") {
          const id = peer.running()[pick % peer.running().length]
          released.add(id)
          peer.release(id, outcomes[outcome])
        } else if (act === "cancel") {
          const id = pick % (sent.length + 1)
          if (id < sent.length) cancelled.add(id)
          peer.write(cancel(id))
        } else {
          peer.write({ hold, stuck, now }[act](sent.length))
          if (act === "now") released.add(sent.length)
          sent.push(sent.length)
        }
        if (rest) await peer.step(() => {})
      }
      await peer.step(() => {})
      while (peer.running().length > 0) await peer.finish(peer.running()[0])

      // Only a request that both finished and was cancelled may go either way.
      const answered = peer.answered().sort(byNumber)
      const raced = (id) => cancelled.has(id) && released.has(id) && answered.includes(id)
      expect(answered).toEqual(sent.filter((id) => !cancelled.has(id) || raced(id)))
      expect(peer.started).toEqual(peer.started.toSorted(byNumber))
      expect(peer.inbox.lines.join()).not.toContain("hunter2")
      expect(peer.timers()).toBe(0)

      await peer.send(...range(slots + 1, 100).map((id) => hold(id)))
      expect(peer.running()).toEqual(range(slots, 100))
      expect(peer.gauge.peak).toBe(slots)
    })
    await fc.assert(property, seeded(150))
  })

  it("loses no request to a small waiting room, a reader that comes and goes, or timeouts", async () => {
    const act = fc.constantFrom("hold", "hold", "big", "big", "finish", "stall", "read", "wait")
    const property = fc.asyncProperty(fc.array(act, { maxLength: 40, size: "max" }), async (script) => {
      const peer = await pipeline({ maxConcurrentRequests: 2, maxWaitingRequests: 2, requestTimeout: 12_000 })
      let count = 0
      const acts = {
        hold: () => peer.send(hold(count++), hold(count++)),
        big: () => peer.send(now(count++, 260_000), now(count++, 260_000)),
        finish: () => peer.finish(peer.running()[0]),
        stall: peer.stopReading,
        read: peer.readOn,
        wait: () => peer.pass(5000)
      }
      for (const name of script) await acts[name]()
      await peer.end()
      await peer.readOn()
      for (let round = 0; round < 100 && peer.exit() === undefined; round++) await peer.pass(5000)
      expect(peer.exit()).toEqual(Exit.void)
      expect(peer.answered().sort(byNumber)).toEqual(range(count))
      expect(peer.gauge.peak).toBeLessThanOrEqual(2)
    })
    await fc.assert(property, seeded(40))
  })
})

describe("Dispatch.run", () => {
  const echo = { echo: (params) => Effect.succeed(params) }

  it("passes a result at its bound, and writes no part of one that is a byte longer", async () => {
    const peer = await pipeline(small, echo)
    const shapes = fc.constantFrom(
      (text) => ({ text }),
      (text) => ({ text, _meta: { a: 1 } }),
      (text) => ({ _meta: { text } })
    )
    const property = fc.asyncProperty(near(512), anyUnit, shapes, async (bytes, unit, shape) => {
      const result = JSON.parse(sized(bytes, shape, unit))
      await peer.send(request(1, "echo", result))
      const error = { code: -32603, message: "The result exceeds maxOutputBytes (512); ask for less" }
      expect(peer.inbox.messages.at(-1)).toEqual({ jsonrpc: "2.0", id: 1, ...(bytes <= 512 ? { result } : { error }) })
    })
    await fc.assert(property, seeded(150))
  })

  it("runs no handler for a refused request, and answers no notification or response", async () => {
    const peer = await pipeline(small)
    await peer.send(
      call(1, "t", { a: fill(600) }),
      hold(2, { a: fill(5000) }),
      notification("hold"),
      notification("hold", { a: fill(5000) }),
      { jsonrpc: "2.0", id: 3, result: {} },
      { jsonrpc: "2.0", id: 4, result: { a: fill(5000) } },
      { jsonrpc: "2.0", id: null, error: { code: -32700, message: "Parse error" } },
      now(5)
    )
    expect(peer.inbox.messages.map(({ id, error }) => [id, error?.code])).toEqual([
      [1, -32602],
      [2, -32600],
      [5, undefined]
    ])
    expect(peer.started).toEqual([5])
  })

  it("refuses an id that is running or waiting, and takes it again once it is answered or cancelled", async () => {
    const peer = await pipeline({ maxConcurrentRequests: 1 })
    await peer.send(hold(1), hold(2), now(1), ping(2))
    expect(peer.inbox.messages).toMatchObject([1, 2].map((id) => ({ id, error: { code: -32600 } })))

    await peer.finish(1)
    await peer.send(cancel(2), now(1), now(2))
    expect(peer.inbox.messages.slice(2)).toMatchObject([1, 1, 2].map((id) => ({ id, result: {} })))
  })

  it("lets the event loop turn between handlers that keep it busy", async () => {
    const seen = []
    const spin = () => {
      for (const until = performance.now() + 6; performance.now() < until;);
      seen.push(peer.inbox.lines.length)
      return Effect.succeed({})
    }
    const peer = await pipeline({}, { spin })
    await peer.send(...range(10).map((id) => request(id, "spin")))
    expect(peer.answered()).toEqual(range(10))
    expect(seen.at(-1)).toBeGreaterThan(0)
  })

  it("gives a handler the same params each time that it reads them", async () => {
    const handler = (given) =>
      Effect.gen(function* () {
        const first = given.params
        yield* Effect.promise(async () => {})
        return { same: given.params === first }
      })
    const limits = limitsOf({})
    const line = Buffer.from(`${JSON.stringify(request(1, "long", { pad: "x".repeat(1000) }))}\n`)
    const replies = Stream.make(line).pipe(Frame.decode(limits), Rpc.filter(limits), Dispatch.run(limits, handler))
    const [bytes] = await Effect.runPromise(Stream.runCollect(Rpc.encode(limits)(replies)))
    expect(JSON.parse(Buffer.from(bytes).toString()).result).toEqual({ same: true })
  })

  it("reports a failure of the input after the replies that were ready, and interrupts the rest", async () => {
    const peer = await pipeline()
    peer.stopReading()
    await peer.send(now(1), hold(2))
    await peer.send(now(3))
    await peer.failInput("broken")
    await peer.readOn()
    expect(peer.answered()).toEqual([1, 3])
    expect(peer.interrupted).toEqual([2])
    expect(peer.exit()).toMatchObject({ cause: { reasons: [{ error: "broken" }] } })
  })
})

describe('onViolation: "close"', () => {
  it.each([
    ["InputLimit", "a long frame", hold(2, { a: fill(5000) })],
    ["InputLimit", "a deep frame", hold(2, { a: [[[]]] })],
    ["InputEnvelope", "a long id", hold(fill(maxIdBytes))],
    ["BatchUnsupported", "a batch", [hold(2)]]
  ])("ends with %s at %s, after saying so, and runs nothing more", async (_tag, _, violation) => {
    const peer = await pipeline({ ...small, maxDepth: 4, onViolation: "close" })
    await peer.send(hold(1))
    await peer.send(violation, now(3))
    expect(peer.exit()).toMatchObject({ cause: { reasons: [{ error: { _tag } }] } })
    expect(peer.inbox.messages).toMatchObject([{ error: { code: -32600 } }])
    expect([peer.started, peer.interrupted]).toEqual([[1], [1]])
  })

  it("goes on after any other refusal", async () => {
    const peer = await pipeline({ ...small, onViolation: "close" })
    await peer.send("{", "{}", call(1, "t", { a: fill(600) }), now(2, 600), now(3))
    expect(peer.answered()).toEqual([null, null, 1, 2, 3])
    expect(peer.exit()).toBeUndefined()
  })
})
