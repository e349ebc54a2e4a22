/** The resources that clients watch through one link. The upstream gets one subscription for each, again after a restart. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { KiB, maxSubscriptionBytes, maxSubscriptions } from "../../base/bounds.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import { normalize } from "../../base/uri.ts"
import type { Connected } from "../../client/connect.ts"
import type { Session } from "../../client/session.ts"
import type { Lease } from "../../limits/pool.ts"
import { isStateless } from "../../protocol/revision.ts"
import type { UpstreamLog } from "./log.ts"

const replyMillis = 10_000
const retryMillis = 1000
/** The stream and the fibers of one watch, besides its URI. */
const watchBytes = 8 * KiB

/** Groups that each fit one listen of a server with our own limits. */
const inGroups = (uris: ReadonlyArray<string>): Array<Array<string>> => {
  const groups: Array<Array<string>> = []
  let room = 0
  for (const uri of uris) {
    room -= byteLength(uri)
    if (room < 0 || (groups.at(-1)?.length ?? maxSubscriptions) === maxSubscriptions) {
      groups.push([])
      room = maxSubscriptionBytes - byteLength(uri)
    }
    groups.at(-1)!.push(uri)
  }
  return groups
}

const isWithin = (uri: string, whole: string): boolean =>
  uri.startsWith(whole) && (whole.endsWith("/") || /^[/?#]?$/.test(uri.charAt(whole.length)))

export class Subscriptions {
  /** By normalized URI. Each subscription is within its client's bounds already. */
  readonly #watched = new Map<string, { readonly uri: string; readonly watchers: Set<() => void> }>()
  readonly #changed = Latch.makeUnsafe()
  readonly #log: UpstreamLog

  constructor(log: UpstreamLog) {
    this.#log = log
  }

  /** Emits when the resource has changed. `lease` is empty, and pays for the watch while it lasts. */
  watch(uri: string, lease: Lease): Stream.Stream<void> {
    const key = normalize(uri)
    const join = (watcher: () => void): (() => void) => {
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
          Effect.sync(() => join(() => Queue.offerUnsafe(queue, undefined))),
          (leave) => Effect.sync(leave)
        ),
      { bufferSize: 1, strategy: "sliding" }
    )
  }

  /** An upstream may name a part of what was subscribed to. The client hears of the whole, since the part may be excluded. */
  updated(uri: string): void {
    const changed = normalize(uri)
    for (const [key, { watchers }] of this.#watched)
      if (isWithin(changed, key)) for (const watcher of watchers) watcher()
  }

  /** After a gap, anything may have changed. */
  refresh(): void {
    for (const { watchers } of this.#watched.values()) for (const watcher of watchers) watcher()
  }

  /** Keeps the upstream's subscriptions equal to ours, until it is interrupted. */
  keep({ session, server }: Connected): Effect.Effect<void, never, Scope.Scope> {
    if (objectOrEmpty(server.capabilities.resources).subscribe !== true) return Effect.void
    const bringInLine = isStateless(session.revision) ? this.#byListening(session) : this.#byRequests(session)
    const step = Effect.suspend(() => {
      this.#changed.closeUnsafe()
      return Effect.andThen(bringInLine([...this.#watched.values()].map(({ uri }) => uri)), this.#changed.await)
    })
    return Effect.forever(step)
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

  /** The new listens open before the old ones close, so that no update falls between them. */
  #byListening(session: Session): (uris: ReadonlyArray<string>) => Effect.Effect<void, never, Scope.Scope> {
    let open: Scope.Closeable | undefined
    const again = Effect.map(Effect.sleep(retryMillis), () => this.#changed.openUnsafe())
    const listen = (resourceSubscriptions: ReadonlyArray<string>): Effect.Effect<unknown, never, Scope.Scope> =>
      session.subscribe({ notifications: { resourceSubscriptions } }).pipe(
        Effect.timeout(replyMillis),
        Effect.match({
          onSuccess: ({ acknowledged, ended }) => {
            const taken = objectOrEmpty(acknowledged.notifications).resourceSubscriptions
            if (!Array.isArray(taken) || taken.length < resourceSubscriptions.length)
              this.#refused("its acknowledgement leaves out a URI")
            return Effect.map(Effect.ignore(ended), () => this.refresh())
          },
          onFailure: ({ message }) => Effect.sync(() => this.#refused(message))
        }),
        Effect.flatMap((ended) => Effect.forkScoped(Effect.andThen(ended, again)))
      )
    return Effect.fnUntraced(function* (uris) {
      const [before, scope] = [open, (open = yield* Scope.fork(yield* Effect.scope))]
      yield* Scope.provide(Effect.forEach(inGroups(uris), listen), scope)
      if (before !== undefined) yield* Scope.close(before, Exit.void)
    })
  }
}
