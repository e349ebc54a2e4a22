/** How long a POST's response is kept from beginning. Once it has begun, a refusal can no longer choose its status. */
import type { Stage } from "../../dispatch/contract.ts"

/** Milliseconds for each stage of a call, counted from the start of that stage. */
export type Allowance = Readonly<Record<Stage, number>>

export class Patience {
  readonly #allowance: Allowance
  readonly #begin: () => void
  #timer: ReturnType<typeof setTimeout> | undefined

  /** `begin` is called when a stage has lasted too long. */
  constructor(allowance: Allowance, begin: () => void) {
    this.#allowance = allowance
    this.#begin = begin
  }

  reached(stage: Stage): void {
    this.stop()
    const millis = this.#allowance[stage]
    if (Number.isFinite(millis)) this.#timer = setTimeout(this.#begin, millis)
  }

  stop(): void {
    clearTimeout(this.#timer)
  }
}
