/** Keeps requests waiting, each for a bounded time, while what they are about is being fetched. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { cancelLater, later } from "../../base/platform.ts"
import type { Sender } from "../../dispatch/contract.ts"
import { Condition, type Gate } from "../../limits/gate.ts"
import type { Request } from "../../protocol/messages.ts"

interface Delay {
  readonly number: number
  readonly concerns: (request: Request, sender: Sender) => boolean
}

/** What requests wait at. When any delay ends it opens for good, and a request that must wait longer moves to a new one. */
const makeBarrier = (): { readonly latch: Latch.Latch; readonly gate: Gate } => {
  const latch = Latch.makeUnsafe()
  return { latch, gate: new Condition(() => latch.isOpen()) }
}

export class Delays {
  readonly #open = new Set<Delay>()
  /** The newest delay when each request first had to wait. It waits for no later one, or it might wait for ever. */
  readonly #arrivals = new WeakMap<Request, number>()
  #count = 0
  #barrier = makeBarrier()

  /** Holds up the requests that `concerns` picks, for at most `millis`. Gives a function that ends the delay sooner. */
  begin(millis: number, concerns: Delay["concerns"], onEnd?: () => void): () => void {
    const delay = { number: ++this.#count, concerns }
    const end = (): void => {
      if (!this.#open.delete(delay)) return
      cancelLater(timer)
      onEnd?.()
      const { latch, gate } = this.#barrier
      this.#barrier = makeBarrier()
      latch.openUnsafe()
      gate.wake()
    }
    const timer = later(end, millis)
    this.#open.add(delay)
    return end
  }

  gateFor(request: Request, sender: Sender): Gate | undefined {
    if (this.#open.size === 0) return undefined
    const newest = this.#arrivals.get(request) ?? this.#count
    if (![...this.#open].some(({ number, concerns }) => number <= newest && concerns(request, sender))) return undefined
    this.#arrivals.set(request, newest)
    request.shrink()
    return this.#barrier.gate
  }

  over(request: Request, sender: Sender): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.gateFor(request, sender) === undefined
        ? Effect.void
        : Effect.andThen(this.#barrier.latch.await, this.over(request, sender))
    )
  }
}
