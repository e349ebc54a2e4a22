/**
 * Those who wait at one gate. Holders take turns, a holder's peers take turns among themselves, and each peer's own
 * requests go in order. Only the anonymous holder has more than one peer.
 */
import type { Holder } from "./pool.ts"

export interface Waiter {
  /** The peer that sent it. */
  readonly quota: { readonly holder: Holder }
  /** Among one peer's requests, lower goes first. */
  readonly rank: number
}

/** A place in the order of turns. Tickets come from one counter for all gates, and lower goes first. */
export interface Turn {
  readonly group: { readonly ticket: number }
  readonly ticket: number
}

/** One peer's waiters. A line is never empty. */
export interface Line<A> extends Turn {
  readonly group: Group<A>
  ticket: number
  readonly waiters: Array<A>
}

/** One holder's lines. */
interface Group<A> {
  ticket: number
  readonly lines: Map<object, Line<A>>
}

export const precedes = (one: Turn, other: Turn): boolean =>
  one.group.ticket === other.group.ticket ? one.ticket < other.ticket : one.group.ticket < other.group.ticket

export class FairQueue<A extends Waiter> {
  size = 0
  /** Made on first use: a session gets a gate for each burst of requests, and as a rule nobody waits there. */
  #held: Map<Holder, Group<A>> | undefined

  /** The line whose turn it is, of those whose first waiter `counts`. */
  next(counts?: (first: A) => boolean): Line<A> | undefined {
    if (this.size === 0) return undefined
    let best: Line<A> | undefined
    for (const group of this.#groups.values()) {
      if (best !== undefined && group.ticket > best.group.ticket) continue
      for (const line of group.lines.values()) {
        if ((best === undefined || precedes(line, best)) && (counts?.(line.waiters[0]!) ?? true)) best = line
      }
    }
    return best
  }

  get waiters(): Array<A> {
    return [...this.#groups.values()].flatMap(({ lines }) => [...lines.values()].flatMap(({ waiters }) => waiters))
  }

  get #groups(): Map<Holder, Group<A>> {
    return (this.#held ??= new Map())
  }

  /** A peer who already waits here keeps the earlier of the two turns. */
  add(waiter: A, turn: Turn): void {
    const { quota, rank } = waiter
    let group = this.#groups.get(quota.holder)
    if (group === undefined) this.#groups.set(quota.holder, (group = { ticket: turn.group.ticket, lines: new Map() }))
    let line = group.lines.get(quota)
    if (line === undefined) group.lines.set(quota, (line = { group, ticket: turn.ticket, waiters: [] }))
    group.ticket = Math.min(group.ticket, turn.group.ticket)
    line.ticket = Math.min(line.ticket, turn.ticket)
    line.waiters.splice(line.waiters.findLastIndex((other) => other.rank <= rank) + 1, 0, waiter)
    this.size++
  }

  remove(waiter: A): void {
    const { quota } = waiter
    const { lines } = this.#groups.get(quota.holder)!
    const { waiters } = lines.get(quota)!
    if (waiters[0] === waiter) waiters.shift()
    else waiters.splice(waiters.indexOf(waiter), 1)
    if (waiters.length === 0) lines.delete(quota)
    if (lines.size === 0) this.#groups.delete(quota.holder)
    this.size--
  }
}
