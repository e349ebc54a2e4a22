/**
 * The one rule for everything that callers share: a lone caller may use a whole pool, and when a pool is full, whoever
 * holds most of it gives way. Where something can be taken back, such as an idle session, the heaviest holder loses it.
 * Where nothing can, such as a subscription, the heaviest holder is refused, and the others draw on a reserve.
 */

/** A known caller. All anonymous peers are one holder, `undefined`, since nothing tells one of them from another. */
export type Holder = string | undefined

/** The part of a pool's capacity that is kept beyond it, for those who hold little of the pool. */
export const reserveShare = 1 / 8

/** How much of one pool each holder has. Nothing is kept of a holder who has none. */
export class Shares {
  total = 0
  readonly capacity: number
  readonly #reserve: number
  readonly #held = new Map<Holder, number>()

  constructor(capacity: number, reserve: number = capacity * reserveShare) {
    this.capacity = capacity
    this.#reserve = reserve
  }

  heldBy(holder: Holder): number {
    return this.#held.get(holder) ?? 0
  }

  /** Whether nobody holds more than this holder, who holds something. */
  isHeaviest(holder: Holder): boolean {
    const held = this.heldBy(holder)
    for (const other of this.#held.values()) if (other > held) return false
    return held > 0
  }

  /** A negative amount gives some back. */
  add(holder: Holder, amount: number): void {
    const held = this.heldBy(holder) + amount
    if (held === 0) this.#held.delete(holder)
    else this.#held.set(holder, held)
    this.total += amount
  }

  /**
   * Whether a holder may take more. Past the capacity, it may hold as much as is still free of the reserve. So a second
   * greedy holder gets about half of the reserve, a third a quarter, and some is left for a quiet one. An empty
   * pool takes any amount, so that raised limits still work.
   */
  fits(holder: Holder, amount: number): boolean {
    const free = this.capacity - this.total
    return this.total === 0 || amount <= free || this.heldBy(holder) + amount <= free + this.#reserve
  }
}

/** The largest group of items with the same key, in their order. Of equal groups, it is the one that began first. */
export const largestGroup = <A>(items: Iterable<A>, keyOf: (item: A) => unknown): Array<A> => {
  const groups = new Map<unknown, Array<A>>()
  for (const item of items) {
    const group = groups.get(keyOf(item))
    if (group === undefined) groups.set(keyOf(item), [item])
    else group.push(item)
  }
  return [...groups.values()].reduce((largest, group) => (group.length > largest.length ? group : largest), [])
}
