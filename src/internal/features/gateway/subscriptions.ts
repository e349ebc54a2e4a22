/** The resources that clients watch through one link. The upstream gets one subscription for each, again after a restart. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { KiB } from "../../base/bounds.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { normalize } from "../../base/uri.ts"
import type { Connected } from "../../client/connect.ts"
import type { Session } from "../../client/session.ts"
import type { Lease } from "../../limits/pool.ts"
import { isStateless } from "../../protocol/revision.ts"
import { Listens, replyMillis } from "./listens.ts"
import type { UpstreamLog } from "./log.ts"
import type { Peer } from "./peers.ts"

/** The stream and the fibers of one watch, besides its URI. */
const watchBytes = 8 * KiB

const isWithin = (uri: string, whole: string): boolean =>
  uri.startsWith(whole) && (whole.endsWith("/") || /^[/?#]?$/.test(uri.charAt(whole.length)))

interface Watcher {
  readonly holder: Peer
  readonly queue: Queue.Queue<void, Cause.Done>
}

const tell = ({ queue }: Watcher): void => void Queue.offerUnsafe(queue, undefined)

export class Subscriptions {
  /** By normalized URI. Each subscription is within its client's bounds already. */
  readonly #watched = new Map<string, { readonly uri: string; readonly watchers: Set<Watcher> }>()
  readonly #changed = Latch.makeUnsafe()
  readonly #log: UpstreamLog

  constructor(log: UpstreamLog) {
    this.#log = log
  }

  /** Emits when the resource has changed, until the link closes. `lease` is empty, and pays for the watch meanwhile. */
  watch(uri: string, holder: Peer, lease: Lease): Stream.Stream<void> {
    const key = normalize(uri)
    const join = (watcher: Watcher): (() => void) => {
      if (!lease.resize(watchBytes + 2 * (uri.length + key.length))) {
        this.#log.fold(
          "unwatched",
          "is not watched for a client, which will hear of no change: limits.memory is used up"
        )
        return () => {}
      }
      const watched = this.#watched.get(key) ?? { uri, watchers: new Set() }
      this.#watched.set(key, watched)
      if (watched.watchers.add(watcher).size === 1) this.#changed.openUnsafe()
      return () => {
        lease.release()
        if (!watched.watchers.delete(watcher) || watched.watchers.size > 0) return
        this.#watched.delete(key)
        this.#changed.openUnsafe()
      }
    }
    return Stream.callback<void>(
      (queue) =>
        Effect.acquireRelease(
          Effect.sync(() => join({ holder, queue })),
          (leave) => Effect.sync(leave)
        ),
      { bufferSize: 1, strategy: "sliding" }
    )
  }

  /** An upstream may name a part of what was subscribed to. The client hears of the whole, since the part may be excluded. */
  updated(uri: string): void {
    const changed = normalize(uri)
    for (const [key, { watchers }] of this.#watched) if (isWithin(changed, key)) watchers.forEach(tell)
  }

  /** After a gap, anything may have changed. */
  refresh(): void {
    for (const { watchers } of this.#watched.values()) watchers.forEach(tell)
  }

  close(): void {
    for (const { watchers } of this.#watched.values()) for (const { queue } of watchers) Queue.endUnsafe(queue)
  }

  /** Keeps the upstream's subscriptions equal to ours, until it is interrupted. */
  keep({ session, server }: Connected): Effect.Effect<void, never, Scope.Scope> {
    if (objectOrEmpty(server.capabilities.resources).subscribe !== true) return Effect.void
    const bringInLine = isStateless(session.revision) ? this.#byListening(session) : this.#byRequests(session)
    const step = Effect.suspend(() => {
      this.#changed.closeUnsafe()
      return Effect.andThen(bringInLine(this.#byRank()), this.#changed.await)
    })
    return Effect.forever(step)
  }

  /** Those of the callers who watch least come first, so that if the upstream cannot take all, the greediest lose. */
  #byRank(): Array<string> {
    const loads = new Map<Peer, number>()
    const all = [...this.#watched.values()].map(({ uri, watchers }) => ({
      uri,
      holders: [...watchers].map(({ holder }) => holder)
    }))
    for (const { uri, holders } of all)
      for (const holder of holders) loads.set(holder, (loads.get(holder) ?? 0) + uri.length + 64)
    return all
      .map(({ uri, holders }) => ({
        uri,
        load: holders.reduce((least: number, holder) => Math.min(least, loads.get(holder)!), Infinity)
      }))
      .sort((a, b) => a.load - b.load)
      .map(({ uri }) => uri)
  }

  /** The client has had its acknowledgement by now, so only the log can tell. A URI may hold a secret, and is left out. */
  #refused(why: string): void {
    this.#log.fold(
      "subscription",
      `did not take a subscription, so its client will hear of no change: ${why || "no answer came"}`
    )
  }

  #byRequests(session: Session): (uris: ReadonlyArray<string>) => Effect.Effect<void> {
    let sent = new Set<string>()
    const send = (method: string, uri: string): Effect.Effect<unknown, Error> =>
      Effect.timeout(session.round(method, { uri }), replyMillis)
    return (uris) => {
      const [before, wanted] = [sent, (sent = new Set(uris))]
      const requests = [
        ...[...before]
          .filter((uri) => !wanted.has(uri))
          .map((uri) => Effect.ignore(send("resources/unsubscribe", uri))),
        ...uris
          .filter((uri) => !before.has(uri))
          .map((uri) =>
            Effect.catch(send("resources/subscribe", uri), ({ message }) => Effect.sync(() => this.#refused(message)))
          )
      ]
      return Effect.all(requests, { concurrency: 8, discard: true })
    }
  }

  #byListening(session: Session): (uris: ReadonlyArray<string>) => Effect.Effect<void, never, Scope.Scope> {
    const listens = new Listens(session, {
      onRefused: (why) => this.#refused(why),
      onGap: (uris) => uris.forEach((uri) => this.#watched.get(normalize(uri))?.watchers.forEach(tell)),
      onDue: () => this.#changed.openUnsafe()
    })
    return (uris) => listens.cover(uris)
  }
}
