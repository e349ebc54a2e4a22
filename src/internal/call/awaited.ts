/**
 * An `Effect` is no promise, so `await` gives it back unrun, and `if (await Ask.form(…))` passes without asking anyone.
 * `await` reads `then`, which lets the effects of this library notice.
 */
import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import * as Scope from "effect/Scope"
import { Mistake } from "../base/mistake.ts"
import { warn } from "../base/options.ts"
import { nextTurn } from "../base/platform.ts"

/**
 * The scopes of the open servers that have `execute`. A promise may also carry an effect to where it is run, and that must
 * keep working in a program with no such server. Which call is awaiting cannot be known without slowing every promise.
 */
const refusing = new Set<Scope.Scope>()

export const refuseAwaitedEffects = (scope: Scope.Scope): Effect.Effect<void> => {
  if (refusing.has(scope)) return Effect.void
  refusing.add(scope)
  return Scope.addFinalizer(
    scope,
    Effect.sync(() => refusing.delete(scope))
  )
}

export const refuseIfAwaited = (advice: string): undefined => {
  if (refusing.size > 0) throw new Mistake(advice)
}

export class NotAwaitable<A, E, R> extends Effectable.Class<A, E, R> {
  readonly #name: string
  readonly #effect: Effect.Effect<A, E, R>
  #ran = false

  /** `name` is such as `Ask.form`. */
  constructor(name: string, effect: Effect.Effect<A, E, R>) {
    super()
    this.#name = name
    this.#effect = effect
  }

  asEffect(): Effect.Effect<A, E, R> {
    this.#ran = true
    return this.#effect
  }

  // oxlint-disable-next-line unicorn/no-thenable
  get then(): undefined {
    const instead = `call.${this.#name.replace(/^(?:Call|Task)\./, "").toLowerCase()}`
    const advice = `${this.#name} gives an Effect, which await does not run. In async code, write execute, and use ${instead}`
    refuseIfAwaited(advice)
    nextTurn(() => this.#ran || Effect.runFork(warn(advice)))
    return undefined
  }
}
