/** Tells listeners what has changed. It never waits for one: a notice that finds no room is coalesced. */
import * as Effect from "effect/Effect"
import { MiB } from "../../base/bounds.ts"
import { type Pool, reserving } from "../../limits/pool.ts"
import { normalize } from "../../base/uri.ts"
import type { Account } from "../../store/cluster.ts"
import type { Change, TopicMessage } from "../../store/events.ts"
import { mayBeHidden } from "./access.ts"
import { type Collections, type ListName, listOf, type Viewer } from "./collection.ts"
import type { Entry } from "./entry.ts"

export interface Subscriber {
  readonly caller: string | undefined
  readonly viewer: Viewer
  /** With an `entry`, only if the subscriber can see it. */
  listChanged(list: ListName, entry?: Entry): void
  /** `subject` is a normalized URI. */
  updated(subject: string): void
  /** Says that everything may have changed, after a gap in which changes could be missed. */
  refresh(): void
  /** Says that `access` may now decide otherwise. A subscription to what it denies ends. */
  review(): void
}

export type Changed = readonly [collection: keyof Collections, entry: Entry]

/** A notice names no item. For more entries than this, a needless one costs less than a check of each for each subscriber. */
const maxChecked = 64

export class Hub {
  readonly collections: Collections
  readonly subscribers: Set<Subscriber> = new Set()
  /** What all subscriptions to resources weigh together. */
  readonly subscriptions: Pool
  /** Set while there are other nodes to tell. */
  relay: ((event: Change | TopicMessage, account?: Account) => Effect.Effect<void>) | undefined

  constructor(collections: Collections, memory: Pool) {
    this.subscriptions = reserving(12 * MiB, { little: MiB / 4, within: [memory, 1] })
    this.collections = collections
  }

  /** Tells the subscribers of this node alone. */
  changedHere(collection: keyof Collections, entry: Entry | undefined): void {
    for (const subscriber of this.subscribers) subscriber.listChanged(listOf(collection), entry)
  }

  /**
   * Tells this node's subscribers, or those that `concerns` picks, of entries that have come or gone. A list that has
   * changed for everyone, or in many entries, gets one notice. Otherwise each entry's `visible` says who hears of it.
   */
  announce(changes: ReadonlyArray<Changed>, concerns?: (viewer: Viewer) => boolean): void {
    if (changes.length === 0) return
    const forAll = changes.length > maxChecked ? changes : changes.filter(([, entry]) => !mayBeHidden(entry))
    const open = new Set(forAll.map(([name]) => listOf(name)))
    const guarded = changes.filter(([name]) => !open.has(listOf(name)))
    for (const subscriber of this.subscribers) {
      if (concerns?.(subscriber.viewer) === false) continue
      for (const list of open) subscriber.listChanged(list)
      for (const [name, entry] of guarded) subscriber.listChanged(listOf(name), entry)
    }
  }

  changed(collection: keyof Collections, entry: Entry): Effect.Effect<void> {
    this.changedHere(collection, entry)
    return (
      this.relay?.({ type: "changed", shelf: collection, key: entry.key, guarded: mayBeHidden(entry) }) ?? Effect.void
    )
  }

  updated(uri: string, callers: ReadonlyArray<string> | undefined): Effect.Effect<void> {
    const change = { type: "updated", uri, callers } as const
    this.hear(change)
    return this.relay?.(change) ?? Effect.void
  }

  /** Passes on a change from any node. */
  hear(change: Change): void {
    if (change.type === "updated") {
      const callers = change.callers && new Set<string | undefined>(change.callers)
      const subject = normalize(change.uri)
      for (const subscriber of this.subscribers)
        if (callers?.has(subscriber.caller) ?? true) subscriber.updated(subject)
      return
    }
    // Only the item's own `visible` can say who may hear of it, and this node may not have the item.
    const entry = this.collections[change.shelf].get(change.key)
    if (change.guarded && entry === undefined) return
    this.changedHere(change.shelf, entry)
  }
}
