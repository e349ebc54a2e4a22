/** Tells listeners what has changed. It never waits for one: a notice that finds no room is coalesced. */
import * as Effect from "effect/Effect"
import { MiB } from "../bounds.ts"
import { Room } from "../dispatch/lane.ts"
import type { Entry } from "./entry.ts"
import { type ListName, listOf, type Shelves } from "./shelf.ts"

export interface Subscriber {
  readonly caller: string | undefined
  /** With an `entry`, only if the subscriber can see it. */
  listChanged(list: ListName, entry?: Entry): void
  updated(uri: string): void
  /** Says that everything may have changed, after a gap in which changes could be missed. */
  refresh(): void
}

/** A change, as it is told to other nodes. */
export type Change =
  | { readonly type: "changed"; readonly shelf: keyof Shelves; readonly key: string; readonly guarded: boolean }
  | { readonly type: "updated"; readonly uri: string; readonly callers: ReadonlyArray<string> | undefined }

export class Hub {
  readonly shelves: Shelves
  readonly subscribers: Set<Subscriber> = new Set()
  /** What all subscriptions to resources weigh together. */
  readonly subscriptions: Room = new Room(Number.POSITIVE_INFINITY, 12 * MiB)
  /** Set while there are other nodes to tell. */
  relay: ((change: Change) => Effect.Effect<void>) | undefined

  constructor(shelves: Shelves) {
    this.shelves = shelves
  }

  changed(shelf: keyof Shelves, entry: Entry): Effect.Effect<void> {
    for (const subscriber of this.subscribers) subscriber.listChanged(listOf(shelf), entry)
    return this.relay?.({ type: "changed", shelf, key: entry.key, guarded: entry.visible !== undefined }) ?? Effect.void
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
      for (const subscriber of this.subscribers)
        if (callers?.has(subscriber.caller) ?? true) subscriber.updated(change.uri)
      return
    }
    // Only the item's own `visible` can say who may hear of it, and this node may not have the item.
    const entry = this.shelves[change.shelf].get(change.key)
    if (change.guarded && entry === undefined) return
    for (const subscriber of this.subscribers) subscriber.listChanged(listOf(change.shelf), entry)
  }
}
