/**
 * Most small calls never suspend, and for them, building and running a chain of effects costs more than the handler
 * does. These combinators act at once on an effect that is already a result, as Effect's own `*Eager` ones do.
 */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"

export const isSuccess = <A, E>(effect: Effect.Effect<A, E>): effect is Exit.Success<A, never> =>
  (effect as Partial<Exit.Exit<A, E>> | undefined)?._tag === "Success"

/** `Effect.suspend`, for code that is already running in the fiber. */
export const now = <A, E>(make: () => Effect.Effect<A, E>): Effect.Effect<A, E> => {
  try {
    return make()
  } catch (defect) {
    return Effect.die(defect)
  }
}

export const catchCause = <A, E, E2>(
  effect: Effect.Effect<A, E>,
  recover: (cause: Cause.Cause<E>) => Effect.Effect<A, E2>
): Effect.Effect<A, E2> => (isSuccess(effect) ? effect : Effect.catchCause(effect, recover))
