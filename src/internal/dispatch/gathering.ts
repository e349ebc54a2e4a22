/** Collects the questions that one handler asks together, so that a client of 2026-07-28 gets them in one result. */
import * as Effect from "effect/Effect"
import { nextTurn } from "../base/platform.ts"

export class Gathering {
  readonly #send: () => void
  /** The keys given out so far, each with how often it has been asked for. */
  readonly #uses = new Map<string, number>()
  #busy = 0
  /** Counts the calls of `sendSoon`, of which only the latest acts. */
  #attempts = 0

  /** `send` may find that no question is open. */
  constructor(send: () => void) {
    this.#send = send
  }

  /** A key that is used again, as in a loop, names a new question each time. */
  keyFor(name: string): string {
    const use = (this.#uses.get(name) ?? 0) + 1
    this.#uses.set(name, use)
    return use === 1 ? name : this.keyFor(`${name}#${use}`)
  }

  /** Nothing is sent while `effect` runs. */
  after<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.#busy++),
      () => effect,
      () =>
        Effect.sync(() => {
          this.#busy--
          if (this.#attempts > 0) this.sendSoon()
        })
    )
  }

  /** Waits two turns of the event loop: fibers forked beside this one start in the first, and may ask too. */
  sendSoon(): void {
    const attempt = ++this.#attempts
    nextTurn(() => nextTurn(() => attempt === this.#attempts && this.#busy === 0 && this.#send()))
  }
}
