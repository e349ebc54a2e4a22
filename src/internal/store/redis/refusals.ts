/** Clients only hear that the store is out of reach, so the log says why Redis refuses commands. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

/** The least time between two lines, and between two for the same trouble. */
const foldMillis = 1000
const repeatMillis = 60_000

export class Refusals {
  #code: string | undefined
  #loggedAt = Number.NEGATIVE_INFINITY

  /** `code` is the first word of Redis's error, such as `OOM`. */
  report(code: string, reason: string): Effect.Effect<void> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      if (Math.abs(now - this.#loggedAt) < (code === this.#code ? repeatMillis : foldMillis)) return Effect.void
      this.#code = code
      this.#loggedAt = now
      return Effect.logWarning(`Redis refuses a command (${reason})`)
    })
  }

  /** The trouble is over, so the same again would be news. */
  readonly forget: Effect.Effect<void> = Effect.sync(() => (this.#code = undefined))
}
