/** How long a server's sources and extensions stay open. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { SetupError } from "../../../Errors.ts"

/**
 * In a scope, they close with it. With none, they close when the last connection ends, since a child process would keep the
 * program alive, and they open again when the server is next used.
 */
export class Lifetime {
  scope: Scope.Closeable
  readonly #hasOuter: boolean
  readonly #reopen: () => Effect.Effect<void, SetupError>
  readonly #oneAtATime = Semaphore.makeUnsafe(1)
  #isOpen = true
  #hasServed = false
  #users = 0

  constructor(outer: Scope.Scope | undefined, reopen: () => Effect.Effect<void, SetupError>) {
    this.scope = outer === undefined ? Scope.makeUnsafe() : Scope.forkUnsafe(outer)
    this.#hasOuter = outer !== undefined
    this.#reopen = reopen
  }

  readonly #open: Effect.Effect<void, SetupError> = this.#oneAtATime.withPermit(
    Effect.suspend(() => {
      if (this.#isOpen) return Effect.void
      this.scope = Scope.makeUnsafe()
      this.#isOpen = true
      return Effect.onError(this.#reopen(), () => this.#close())
    })
  )

  during<A, E, R>(connection: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return this.#using(
      Effect.suspend(() => {
        this.#hasServed = true
        return Effect.andThen(Effect.orDie(this.#open), connection)
      })
    )
  }

  /** A new item is checked against those of the sources, so between connections they open for as long as that takes. */
  duringChange(change: Effect.Effect<void, SetupError>): Effect.Effect<void, SetupError> {
    return this.#using(Effect.andThen(this.#open, change))
  }

  #using<A, E, R>(use: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    if (this.#hasOuter) return use
    const closeIfUnused = Effect.suspend(() => (--this.#users === 0 && this.#hasServed ? this.#close() : Effect.void))
    return Effect.acquireUseRelease(
      Effect.sync(() => this.#users++),
      () => use,
      () => this.#oneAtATime.withPermit(closeIfUnused)
    )
  }

  #close(): Effect.Effect<void> {
    this.#isOpen = false
    return Scope.close(this.scope, Exit.void)
  }
}
