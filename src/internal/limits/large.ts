/** Calls whose request or result may pass the server's own frame. They draw on a budget of memory as well as on slots. */
import { frameOverheadBytes, MiB } from "../base/bounds.ts"
import { type FrameLimits, ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import type { Frame } from "../protocol/messages.ts"
import { type Applicant, Gate, portionOf } from "./gate.ts"
import { worstFactor } from "./costly.ts"

/** What the running large calls of one peer may weigh. */
export const peerLargeBytes: number = 96 * MiB

/** The most memory that a call can hold, by the factors of the stated bound. */
export const weightOf = (requestBytes: number, resultBytes: number): number =>
  worstFactor * requestBytes + 3 * resultBytes

/** The weight of a large call, and 0 for any other. A result is not known yet, so it counts at its bound. */
export const largeWeight = ({ bytes }: Frame, maxOutputBytes: number | undefined, limits: FrameLimits): number => {
  if (limits.items === undefined) return 0
  const resultBytes = (maxOutputBytes ?? limits.maxOutputBytes) + frameOverheadBytes
  return Math.max(bytes, resultBytes) > ordinaryFrameBytes(limits) ? weightOf(bytes, resultBytes) : 0
}

/** Lets large calls through up to a weight and a number. When it is empty, it takes one of any weight. */
export class LargeCalls extends Gate {
  readonly #maxWeight: number
  readonly #maxCalls: number
  #weight = 0
  #calls = 0

  constructor(maxWeight: number, maxCalls: number) {
    super()
    this.#maxWeight = maxWeight
    this.#maxCalls = maxCalls
  }

  hasRoom({ weight }: Applicant): boolean {
    return this.#calls === 0 || (this.#calls < this.#maxCalls && this.#weight + weight <= this.#maxWeight)
  }

  override take({ weight }: Applicant): void {
    this.#weight += weight
    this.#calls++
  }

  override release({ weight }: Applicant): void {
    this.#weight -= weight
    this.#calls--
  }

  override portion(): Gate {
    return this.withBounds(portionOf(this.#maxWeight), portionOf(this.#maxCalls))
  }

  protected withBounds(maxWeight: number, maxCalls: number): Gate {
    return new LargeCalls(maxWeight, maxCalls)
  }

  /** Whether these calls hold more than half of it. One call alone never counts as that. */
  isMostlyHeldBy(calls: ReadonlyArray<Applicant>): boolean {
    const weight = calls.reduce((sum, call) => sum + call.weight, 0)
    return calls.length > Math.ceil(this.#maxCalls / 2) || (calls.length > 1 && weight > this.#maxWeight / 2)
  }
}

/** Half of a peer's slots are kept for its other calls. */
export const peerLargeCalls = (slots: number): Gate => new LargeCalls(peerLargeBytes, Math.ceil(slots / 2))
