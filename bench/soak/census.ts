/** What a server process holds, as seen from inside it. */
import { createHook } from "node:async_hooks"
import { setImmediate as nextTurn } from "node:timers/promises"
import { getHeapCodeStatistics } from "node:v8"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Call from "sluice-mcp/Call"
import type * as Server from "sluice-mcp/Server"
import { clientInfo as floodClient } from "../driver/messages.ts"

export interface Census {
  /** The heap and the buffers, after collection, less compiled code. */
  readonly bytes: number
  /** All of these return to where they were, once the server is at rest. */
  readonly held: Readonly<Record<string, number>>
  /** How often each tool has run. */
  readonly runs: Readonly<Record<string, number>>
}

const live = { fibers: 0, calls: 0, sessions: 0 }
const runs: Record<string, number> = {}

// `process.getActiveResourcesInfo` leaves out the timers that do not keep a process alive.
const timers = new Set<number>()
createHook({
  init: (id, type) => type === "Timeout" && timers.add(id),
  destroy: (id) => void timers.delete(id)
}).enable()

const collected = new FinalizationRegistry<keyof typeof live>((kind) => live[kind]--)
const seen = new WeakSet<object>()
const track = (kind: keyof typeof live, value: object | undefined) => {
  if (value === undefined || seen.has(value)) return
  seen.add(value)
  collected.register(value, kind)
  live[kind]++
}

/** A session keeps its client's identity, so it is gone when that has been collected. */
export const middleware: Server.Middleware<Call.Call> = (run) =>
  Effect.flatMap(Call.Call, (call) => {
    track("calls", call)
    track("sessions", call.client)
    // The floods are cut off midway, so nobody knows how many of their calls should have run.
    if (call.client?.name !== floodClient.name) runs[call.name] = (runs[call.name] ?? 0) + 1
    return run
  })

let skippedMillis = 0

const sleepers = new Set<() => void>()

/** Ends the held calls, and lets the idle sessions and the events that are kept for resumption expire at the next sweep. */
export const skipAnHour = () => {
  skippedMillis += 3_600_000
  for (const wake of sleepers) wake()
}

const nextSkip = Effect.callback<void>((resume) => {
  const wake = () => sleepers.delete(wake) && resume(Effect.void)
  sleepers.add(wake)
  return Effect.sync(() => sleepers.delete(wake))
})

const realClock = Effect.runSync(Clock.Clock)
const takesMinutes = Duration.between({ minimum: Duration.minutes(1), maximum: Duration.hours(1) })

const clock: Clock.Clock = Object.assign(Object.create(realClock), {
  currentTimeMillisUnsafe: () => Date.now() + skippedMillis,
  sleep: (duration: Duration.Duration) => (takesMinutes(duration) ? nextSkip : realClock.sleep(duration))
})

export const instruments = Layer.merge(
  Layer.succeed(Clock.Clock, clock),
  Layer.succeed(Metric.FiberRuntimeMetrics, {
    recordFiberStart: () => live.fibers++,
    recordFiberEnd: () => live.fibers--
  })
)

export const takeCensus = async ({ running, waiting, asking, listening }: Server.Stats): Promise<Census> => {
  // Finalizers run in a later turn, and what they release takes another collection.
  for (let pass = 0; pass < 3; pass++) {
    gc?.()
    await nextTurn()
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  // The engine goes on optimising for hundreds of thousands of requests, which would look like a slow leak.
  const code = getHeapCodeStatistics()
  const bytes = heapUsed + arrayBuffers - code.code_and_metadata_size - code.bytecode_and_metadata_size
  const sockets = process.getActiveResourcesInfo().filter((type) => type === "TCPSocketWrap").length
  const slots = running + waiting + asking + listening
  return { bytes, held: { ...live, slots, timers: timers.size, sockets }, runs }
}
