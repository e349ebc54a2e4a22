/** Effects for a runtime on which work belongs to a request. Elsewhere they change nothing. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scheduler from "effect/Scheduler"
import { holdRequest, nextTurn } from "./platform.ts"
import type { Hold } from "./primitives.ts"

/** Goes on in the request that is held. */
const enter = (hold: Hold): Effect.Effect<void> => Effect.callback((resume) => hold.enter(() => resume(Effect.void)))

/** Holds the running request for as long as `effect` runs, and ends in that request, whichever one woke it last. */
export const held = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  holdRequest === undefined
    ? effect
    : Effect.acquireUseRelease(
        Effect.sync(holdRequest),
        () => effect,
        (hold) => Effect.map(enter(hold), hold.release)
      )

const schedule = (task: () => void): (() => void) => {
  let cancelled = false
  nextTurn(() => cancelled || task())
  return () => void (cancelled = true)
}

/** With Effect's own scheduler, a fiber that yields in a request which then ends would never run again. */
export const lastingScheduler = (): Layer.Layer<never> =>
  holdRequest === undefined
    ? Layer.empty
    : Layer.succeed(Scheduler.Scheduler, new Scheduler.MixedScheduler("async", schedule))
