/** Keeps requests waiting, each for a bounded time, while what they are about is being fetched. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { cancelLater, later } from "../../base/platform.ts"
import type { Sender } from "../../dispatch/contract.ts"
import { Condition, type Gate } from "../../limits/gate.ts"
import type { Request } from "../../protocol/messages.ts"
import { type Peer, waiterOf } from "./peers.ts"

interface Delay {
  readonly number: number
  readonly concerns: (request: Request, sender: Sender) => boolean
}

/** What requests wait at. When a delay ends it opens for good, and a request that must wait longer moves to a new one. */
interface Barrier {
  readonly latch: Latch.Latch
  readonly gate: Gate
}

const makeBarrier = (): Barrier => {
  const latch = Latch.makeUnsafe()
  return { latch, gate: new Condition(() => latch.isOpen()) }
}

/** Some delays, and the barrier of the requests that wait for them. */
class Group {
  readonly open = new Set<Delay>()
  barrier = makeBarrier()

  release(): void {
    const { latch, gate } = this.barrier
    this.barrier = makeBarrier()
    latch.openUnsafe()
    gate.wake()
  }
}

export class Delays {
  readonly #common = new Group()
  /** Kept apart, so that the end of one client's delay does not route the requests of a thousand others again. */
  readonly #byWaiter = new Map<Peer, Group>()
  /** The newest delay when each request first had to wait. It waits for no later one, or it might wait for ever. */
  #arrivals = new WeakMap<Request, number>()
  #count = 0

  /** Holds up the requests that `concerns` picks, for at most `millis`. Gives a function that ends the delay sooner. */
  begin(millis: number, concerns: Delay["concerns"], onEnd?: () => void): () => void {
    return this.#add(this.#common, millis, concerns, () => {
      onEnd?.()
      // The lists that have come may have the item that any request is waiting for.
      for (const group of [this.#common, ...this.#byWaiter.values()]) group.release()
    })
  }

  /** The same, among the requests of one client. */
  beginFor(waiter: Peer, millis: number, concerns: Delay["concerns"]): () => void {
    const group = this.#byWaiter.get(waiter) ?? new Group()
    this.#byWaiter.set(waiter, group)
    return this.#add(group, millis, concerns, () => {
      if (group.open.size === 0) this.#byWaiter.delete(waiter)
      group.release()
    })
  }

  /** Has the requests that are waiting also wait for the delays that have begun since. */
  renew(): void {
    this.#arrivals = new WeakMap()
  }

  gateFor(request: Request, sender: Sender): Gate | undefined {
    return this.#barrierFor(request, sender)?.gate
  }

  over(request: Request, sender: Sender): Effect.Effect<void> {
    return Effect.suspend(() => {
      const barrier = this.#barrierFor(request, sender)
      return barrier === undefined ? Effect.void : Effect.andThen(barrier.latch.await, this.over(request, sender))
    })
  }

  #add({ open }: Group, millis: number, concerns: Delay["concerns"], onEnd: () => void): () => void {
    const delay = { number: ++this.#count, concerns }
    const end = (): void => {
      if (!open.delete(delay)) return
      cancelLater(timer)
      onEnd()
    }
    const timer = later(end, millis)
    open.add(delay)
    return end
  }

  #barrierFor(request: Request, sender: Sender): Barrier | undefined {
    if (this.#common.open.size + this.#byWaiter.size === 0) return undefined
    const newest = this.#arrivals.get(request) ?? this.#count
    const holdsUp = ({ number, concerns }: Delay): boolean => number <= newest && concerns(request, sender)
    const groups = [this.#byWaiter.get(waiterOf(sender)), this.#common]
    const group = groups.find((each) => each !== undefined && [...each.open].some(holdsUp))
    if (group === undefined) return undefined
    this.#arrivals.set(request, newest)
    request.shrink()
    return group.barrier
  }
}
