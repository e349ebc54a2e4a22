/** The requests that wait before they have drawn on any pool, such as those whose tokens are being checked. */
import * as Effect from "effect/Effect"
import { Overloaded } from "../../../../Errors.ts"

export class Lobby {
  readonly #places: number
  /** How to refuse each request, oldest first. */
  readonly #waiting = new Set<() => void>()

  constructor(places: number) {
    this.#places = places
  }

  /**
   * Runs `wait` in a place of the lobby. Nobody knows yet whose the requests are, so when all places are taken, the one that
   * has waited longest gives way. Tokens that are slow to check then keep out none that is quick.
   */
  hold<E>(wait: Effect.Effect<void, E>): Effect.Effect<void, E | Overloaded> {
    const displaced = Effect.callback<never, Overloaded>((resume) => {
      const refuse = (): void =>
        resume(
          Effect.fail(new Overloaded({ reason: "too many requests wait to be admitted (capacity.maxBufferedBytes)" }))
        )
      const [oldest] = this.#waiting
      this.#waiting.add(refuse)
      if (this.#waiting.size > this.#places && this.#waiting.delete(oldest!)) oldest!()
      return Effect.sync(() => this.#waiting.delete(refuse))
    })
    return Effect.raceFirst(wait, displaced)
  }
}
