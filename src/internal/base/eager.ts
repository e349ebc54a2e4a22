/**
 * Most small calls never suspend, and for them, building and running a chain of effects costs more than the handler
 * does. These combinators act at once on an effect that is already a result, as Effect's own `*Eager` ones do.
 */
import { Mistake } from "./mistake.ts"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"

export const isSuccess = <A, E>(effect: Effect.Effect<A, E>): effect is Exit.Success<A, never> =>
  (effect as Partial<Exit.Exit<A, E>> | undefined)?._tag === "Success"

const isFailure = <A, E>(effect: Effect.Effect<A, E>): effect is Exit.Failure<never, E> =>
  (effect as Partial<Exit.Exit<A, E>> | undefined)?._tag === "Failure"

/** `Effect.suspend`, but it calls `make` at once. */
export const now = <A, E>(make: () => Effect.Effect<A, E>): Effect.Effect<A, E> => {
  try {
    return make()
  } catch (defect) {
    return Effect.die(defect)
  }
}

/**
 * Lets go of an effect as it starts to run, which it does only once. A fiber keeps every effect that it is inside of, and
 * with those, whatever their finished parts refer to.
 */
export const once = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> => {
  if (isSuccess(effect)) return effect
  const held = [effect]
  return Effect.suspend(() => held.pop()!)
}

/** `Effect.flatMapEager`, without its checks of how it was called and of what it was given. */
export const flatMap = <A, E, B, E2, R>(
  effect: Effect.Effect<A, E>,
  next: (value: A) => Effect.Effect<B, E2, R>
): Effect.Effect<B, E | E2, R> => {
  if (isSuccess(effect)) return next(effect.value)
  return isFailure(effect) ? effect : Effect.flatMap(effect, next)
}

export const mapError = <A, E, E2>(effect: Effect.Effect<A, E>, map: (error: E) => E2): Effect.Effect<A, E2> =>
  isSuccess(effect) ? effect : Effect.mapErrorEager(effect, map)

export const catchCause = <A, E, E2>(
  effect: Effect.Effect<A, E>,
  recover: (cause: Cause.Cause<E>) => Effect.Effect<A, E2>
): Effect.Effect<A, E2> => (isSuccess(effect) ? effect : Effect.catchCause(effect, recover))

/** What a user's function returned. In plain JavaScript it may be a promise, whose rejection would end the process. */
export const asEffect = <A, E, R>(returned: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => {
  // `Effect.isEffect` sees every kind of object, which makes it many times slower.
  if ((returned as Partial<typeof returned> | undefined)?.[Effect.TypeId] !== undefined) return returned
  Promise.resolve(returned).catch(() => {})
  const mend = "use Effect.succeed(value), or for plain or async code, write execute in its place"
  return Effect.die(new Mistake(`A handler must return an Effect; ${mend}`))
}
