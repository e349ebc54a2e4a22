/** The event streams that may be open at once on the whole server. */
import { Overloaded } from "../../../../Errors.ts"
import type { Holder } from "../../../limits/shares.ts"
import type { Delivery } from "../delivery.ts"

export const streamsFull = (): Overloaded => new Overloaded({ reason: "capacity.maxStreams is used up" })

export class Streams {
  readonly #maxStreams: number
  readonly #onCut: () => void
  /** Each holder's streams, oldest first. */
  readonly #held = new Map<Holder, Set<Delivery>>()
  #count = 0

  constructor(maxStreams: number, onCut: () => void) {
    this.#maxStreams = maxStreams
    this.#onCut = onCut
  }

  /** False if there is no room, and none can be made. */
  open(stream: Delivery): boolean {
    if (this.#count >= this.#maxStreams && !this.#makeRoom(stream.holder)) return false
    this.#held.set(stream.holder, (this.#held.get(stream.holder) ?? new Set<Delivery>()).add(stream))
    this.#count++
    return true
  }

  close(stream: Delivery): void {
    stream.end()
    const own = this.#held.get(stream.holder)
    if (own?.delete(stream)) this.#count--
    if (own?.size === 0) this.#held.delete(stream.holder)
  }

  /** Whoever has most loses one, unless that would only swap their places: a stalled one, or else the oldest. */
  #makeRoom(claimant: Holder): boolean {
    const heaviest = [...this.#held.values()].reduce((most, own) => (own.size > most.size ? own : most))
    if (heaviest.size <= (this.#held.get(claimant)?.size ?? 0) + 1) return false
    const streams = [...heaviest]
    const victim = streams.find(({ bytes }) => bytes > 0) ?? streams[0]!
    victim.cut()
    this.close(victim)
    this.#onCut()
    return true
  }
}
