/** Who holds what of a pool whose entries can be taken back, so that the one to give way is found without a search. */
import type { Account } from "./cluster.ts"

interface Holding {
  /** Least recently used first. */
  readonly keys: Set<string>
  amount: number
}

export class Holdings {
  readonly #unit: number
  readonly #holdings = new Map<Account, Holding>()
  /**
   * The holdings of each size, the longest unused first. Since the sizes add up to no more than the pool, there are at
   * most about √(2 × pool) of them, however many holders there are.
   */
  readonly #bySize = new Map<number, Set<Holding>>()

  /** Holdings that round to the same number of `unit` count as equal. */
  constructor(unit: number = 1) {
    this.#unit = unit
  }

  /** Makes `key` its holder's newest entry, and adds `amount` to what that holder has. */
  use(account: Account, key: string, amount: number): void {
    const holding = this.#holdings.get(account) ?? { keys: new Set(), amount: 0 }
    this.#holdings.set(account, holding)
    holding.keys.delete(key)
    holding.keys.add(key)
    this.#resize(holding, amount)
  }

  remove(account: Account, key: string, amount: number): void {
    const holding = this.#holdings.get(account)
    if (!holding?.keys.delete(key)) return
    this.#resize(holding, -amount)
    if (holding.keys.size === 0) this.#holdings.delete(account)
  }

  /**
   * The oldest entry that can be spared, of whoever holds most. With an `asker`, that account goes before those that hold
   * just as much, and nothing is taken from one that holds less.
   */
  nextToGo(canGo: (key: string) => boolean, asker?: Account): string | undefined {
    const own = asker === undefined ? undefined : this.#holdings.get(asker)
    const oldestOf = ({ keys }: Holding): string | undefined => {
      for (const key of keys) if (canGo(key)) return key
      return undefined
    }
    for (const [, equals] of [...this.#bySize].toSorted(([a], [b]) => b - a)) {
      const isLast = own !== undefined && equals.has(own)
      let key = isLast ? oldestOf(own) : undefined
      for (const holding of equals) {
        if (key !== undefined) break
        if (holding !== own) key = oldestOf(holding)
      }
      if (key !== undefined || isLast) return key
    }
    return undefined
  }

  #resize(holding: Holding, change: number): void {
    const before = Math.ceil(holding.amount / this.#unit)
    holding.amount += change
    const after = Math.ceil(holding.amount / this.#unit)
    // The one holding of its size keeps its place, as that of all anonymous peers does on each request.
    if (before === after && this.#bySize.get(after)?.size === 1) return
    this.#bySize.get(before)?.delete(holding)
    if (after > 0) this.#bySize.set(after, (this.#bySize.get(after) ?? new Set<Holding>()).add(holding))
    if (this.#bySize.get(before)?.size === 0) this.#bySize.delete(before)
  }
}
