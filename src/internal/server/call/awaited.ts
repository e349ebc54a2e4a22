/**
 * An `Effect` is no promise, so `await` gives it back unrun, and `if (await Ask.form(…))` passes without asking anyone.
 * `await` reads `then`, which lets the effects of this library notice.
 */
import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import * as Exit from "effect/Exit"
import { pipeArguments } from "effect/Pipeable"
import { Mistake } from "../../base/mistake.ts"

export class NotAwaitable<A, E, R> extends Effectable.Class<A, E, R> {
  readonly #name: string
  readonly #effect: Effect.Effect<A, E, R>

  /** `name` is such as `Ask.form`. */
  constructor(name: string, effect: Effect.Effect<A, E, R>) {
    super()
    this.#name = name
    this.#effect = effect
  }

  asEffect(): Effect.Effect<A, E, R> {
    return this.#effect
  }

  /** An `Exit` is an effect too, but one that has been run. */
  override pipe(): never {
    const piped = pipeArguments(this, arguments)
    return (Effect.isEffect(piped) && !Exit.isExit(piped) ? new NotAwaitable(this.#name, piped) : piped) as never
  }

  // oxlint-disable-next-line unicorn/no-thenable
  get then(): never {
    const instead = `call.${this.#name.replace(/^(?:Account|Call|Task)\./, "").toLowerCase()}`
    throw new Mistake(
      `${this.#name} gives an Effect, which await does not run. In async code, write execute, and use ${instead}`
    )
  }
}
