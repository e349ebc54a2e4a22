/** The four stages around a plain handler, on a test clock, with a client whose reading can be stopped. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { setImmediate as nextTurn } from "node:timers/promises"
import { onTestFinished } from "vitest"
import * as Dispatch from "../../src/Dispatch.ts"
import * as Frame from "../../src/Frame.ts"
import * as Rpc from "../../src/Rpc.ts"
import { captureLogs } from "./memory.ts"
import { limitsOf } from "./stages.ts"
import { Inbox, request, toText } from "./wire.ts"

/** Waits until `state` stays the same for some turns of the event loop. With no real timers, load cannot fool it. */
export const quiet = async (state = (): unknown => undefined) => {
  for (let calm = 0, last = state(); calm < 12; calm++) {
    await nextTurn()
    if (state() !== last) [calm, last] = [0, state()]
  }
}

/** Answers at once, with that much text. */
export const now = (id, bytes = 0) => request(id, "now", { bytes })
/** Runs until `finish(id)`. */
export const hold = (id, more = {}) => request(id, "hold", more)
/** The same, and cannot be interrupted. */
export const stuck = (id) => request(id, "stuck")
export const ping = (id) => request(id, "ping")

export const range = (count: number, from = 0) => Array.from({ length: count }, (_, index) => from + index)

/** `methods` adds to the three above. */
export const pipeline = async (options = {}, methods = {}) => {
  const limits = limitsOf(options)
  const logs: Array<string> = []
  const clock = TestClock.layer({ warningDelay: "1 hour" })
  const runtime = ManagedRuntime.make(Layer.merge(clock, captureLogs(logs)))
  const input = Effect.runSync(Queue.unbounded<Uint8Array>())
  const reading = Latch.makeUnsafe(true)
  const inbox = new Inbox()
  const started = []
  const interrupted = []
  const held = new Map()
  const gauge = { peak: 0, read: 0 }

  const wait = (id) =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        gauge.peak = Math.max(gauge.peak, held.set(id, Deferred.makeUnsafe()).size)
        return held.get(id)
      }),
      Deferred.await,
      (_, exit) => Effect.sync(() => held.delete(id) && exit._tag === "Failure" && interrupted.push(id))
    )
  const handlers = {
    now: ({ bytes }) => Effect.succeed({ text: "x".repeat(bytes) }),
    hold: (_, id) => Effect.flatten(wait(id)),
    stuck: (_, id) => Effect.uninterruptible(Effect.flatten(wait(id))),
    initialize: () => Effect.succeed({}),
    ...methods
  }
  const handler = ({ id, method, params }) => {
    started.push(JSON.parse(id))
    gauge.peak = Math.max(gauge.peak, held.size + 1)
    return handlers[method](params, JSON.parse(id))
  }
  const fiber = await runtime.runPromise(
    Stream.fromEffectRepeat(Queue.take(input)).pipe(
      Stream.tap(() => Effect.sync(() => gauge.read++)),
      Frame.decode(limits),
      Rpc.filter(limits),
      Dispatch.run(limits, handler),
      Rpc.encode(limits),
      Stream.runForEach((chunk) => reading.whenOpen(Effect.sync(() => inbox.feed(chunk)))),
      Effect.forkDetach
    )
  )

  /** Does something, and waits for all that follows from it. */
  const step = async (action) => {
    await action()
    await quiet(() => started.length + inbox.lines.length + gauge.read - held.size / 1024)
  }
  const release = (id, outcome = Effect.succeed({})) =>
    held.has(id) && Deferred.doneUnsafe(held.get(id), Effect.succeed(outcome))
  const write = (...messages) => Queue.offerUnsafe(input, Buffer.from(`${messages.map(toText).join("\n")}\n`))
  const stop = async () => {
    fiber.interruptUnsafe()
    await step(() => [...held.keys()].forEach((id) => release(id)))
    await runtime.runPromise(Fiber.await(fiber))
    await runtime.dispose()
  }
  onTestFinished(() => (fiber.pollUnsafe() === undefined ? stop() : runtime.dispose()))

  return {
    inbox,
    logs,
    started,
    interrupted,
    gauge,
    step,
    write,
    release,
    running: () => [...held.keys()],
    answered: () => inbox.messages.map(({ id }) => id),
    /** The timers that are set. */
    timers: () => runtime.runSync(TestClock.testClockWith((test) => Effect.succeed(test.stateUnsafe().sleeps.length))),
    /** The exit of the stream, once it has ended. */
    exit: () => fiber.pollUnsafe(),
    send: (...messages) => step(() => write(...messages)),
    finish: (id, outcome?) => step(() => release(id, outcome)),
    pass: (millis: number) => step(() => runtime.runPromise(TestClock.adjust(millis))),
    stopReading: () => reading.closeUnsafe(),
    readOn: () => step(() => reading.openUnsafe()),
    end: () => step(() => Queue.endUnsafe(input)),
    failInput: (error) => step(() => Effect.runSync(Queue.fail(input, error)))
  }
}
