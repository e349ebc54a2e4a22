/** Work that many requests want at once. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"

/**
 * Gives an effect that waits for a run of `work` which begins after it does. One run is under way at a time, in the scope,
 * and serves all who were waiting. A caller who leaves stops nothing.
 */
export const shared = (work: Effect.Effect<void>): Effect.Effect<Effect.Effect<void>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const wanted = Latch.makeUnsafe()
    let next = Deferred.makeUnsafe<void>()
    const once = Effect.suspend(() => {
      const current = next
      next = Deferred.makeUnsafe()
      wanted.closeUnsafe()
      return Effect.ensuring(Effect.catchCause(work, Effect.logError), Deferred.succeed(current, undefined))
    })
    yield* Effect.addFinalizer(() => Deferred.succeed(next, undefined))
    yield* Effect.forkScoped(Effect.forever(Effect.andThen(wanted.await, once)))
    return Effect.suspend(() => {
      const awaited = next
      wanted.openUnsafe()
      return Deferred.await(awaited)
    })
  })
