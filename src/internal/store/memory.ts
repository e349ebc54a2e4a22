/** The session store of a single node. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import {
  KiB,
  maxReplayBytes,
  maxStoredSubscriptionBytes,
  maxStreamReplayBytes,
  maxSubscriptionBytes,
  maxSubscriptions
} from "../base/bounds.ts"
import { byteLength } from "../base/platform.ts"
import { memoryFull } from "../limits/memory.ts"
import { type Lease, Pool, reserving } from "../limits/pool.ts"
import {
  type Account,
  anonymous,
  type Replay,
  type SessionRecord,
  sessionsFull,
  type Store,
  type StoreOptions,
  subscriptionsFull
} from "./cluster.ts"

interface Stored {
  readonly lease: Lease
  /** For its subscriptions. */
  readonly subscribed: Lease
  record: SessionRecord
  usedAt: number
  uris: Set<string> | undefined
  uriBytes: number
}

interface Log {
  readonly lease: Lease
  readonly events: Array<string>
  /** The number of `events[0]`. */
  first: number
  finished: boolean
  bytes: number
  expires: number
}

/** What a URI, an event and a stream are counted as, beyond their text. */
const entryBytes = 64
const logBytes = 512
const sessionBytes = 3 * KiB
const weigh = (text: string): number => byteLength(text) + entryBytes

/** The events kept for resumption. Streams stand in the order of their last event. */
class Logs {
  readonly #logs = new Map<string, Log>()
  readonly #pool: Pool

  /** A new event may take from anyone who has more, however large it is. */
  constructor(memory: Pool) {
    this.#pool = new Pool(maxReplayBytes, { little: Infinity, within: [memory, 2] })
  }

  append(key: string, first: number, { events, finished }: Replay, expires: number, account: Account): void {
    const log = this.#take(key) ?? {
      lease: this.#pool.lease(account === anonymous ? undefined : account, { cut: () => this.#logs.delete(key) }),
      events: [],
      first,
      finished,
      bytes: logBytes,
      expires
    }
    for (const event of events) {
      log.events.push(event)
      log.bytes += weigh(event)
    }
    let dropped = 0
    while (log.bytes > maxStreamReplayBytes && dropped < log.events.length - 1)
      log.bytes -= weigh(log.events[dropped++]!)
    log.events.splice(0, dropped)
    if (!log.lease.resize(Math.min(log.bytes, maxReplayBytes), 2 * log.bytes)) return
    log.lease.mark("stalled")
    this.#logs.set(key, Object.assign(log, { first: log.first + dropped, finished, expires }))
  }

  replay(key: string, after: number): Replay | undefined {
    const log = this.#logs.get(key)
    return log && { events: log.events.slice(Math.max(0, after + 1 - log.first)), finished: log.finished }
  }

  expire(now: number): void {
    for (const [key, log] of this.#logs) {
      if (log.expires >= now) return
      this.#take(key)
    }
  }

  #take(key: string): Log | undefined {
    const log = this.#logs.get(key)
    if (log === undefined) return undefined
    this.#logs.delete(key)
    log.lease.release()
    return log
  }
}

export const memoryStore: (options: StoreOptions) => Effect.Effect<Store, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ maxSessions, idleMillis, replayMillis, busy, memory }: StoreOptions) {
    const clock = yield* Clock.Clock
    /** Least recently used first. */
    const sessions = new Map<string, Stored>()
    const logs = new Logs(memory)
    const places = new Pool(maxSessions, { little: Infinity, within: [memory, sessionBytes] })
    const subscriptions = reserving(maxStoredSubscriptionBytes, {
      little: 2 * maxSubscriptionBytes,
      within: [memory, 2]
    })

    const close = (id: string): void => {
      const session = sessions.get(id)
      if (session === undefined) return
      session.subscribed.release()
      session.lease.release()
      sessions.delete(id)
    }
    const use = (id: string): Stored | undefined => {
      const session = sessions.get(id)
      const now = clock.currentTimeMillisUnsafe()
      if (session === undefined) return undefined
      if (now - session.usedAt > idleMillis && !busy.has(id)) {
        close(id)
        return undefined
      }
      session.usedAt = now
      sessions.delete(id)
      sessions.set(id, session)
      session.lease.mark("idle")
      return session
    }
    const sweep = (): void => {
      const now = clock.currentTimeMillisUnsafe()
      for (const id of busy.keys()) use(id)
      for (const [id, { usedAt }] of sessions) {
        if (now - usedAt <= idleMillis) break
        close(id)
      }
      logs.expire(now)
    }
    yield* Effect.forkScoped(Effect.forever(Effect.delay(Effect.sync(sweep), Math.min(30_000, idleMillis / 4))))

    // The memory may be that of the whole process.
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        for (const id of sessions.keys()) close(id)
        logs.expire(Infinity)
      })
    )

    return {
      open: (id, record) =>
        Effect.suspend(() => {
          close(id)
          const lease = places.take(record.owner, 1, { cut: () => close(id), inUse: () => busy.has(id) })
          if (lease === undefined) return Effect.fail(places.total < maxSessions ? memoryFull() : sessionsFull())
          lease.mark("idle")
          const subscribed = subscriptions.lease(record.owner)
          sessions.set(id, {
            lease,
            subscribed,
            record,
            usedAt: clock.currentTimeMillisUnsafe(),
            uris: undefined,
            uriBytes: 0
          })
          return Effect.void
        }),
      get: (id) => Effect.sync(() => use(id)?.record),
      update: (id, record) => Effect.sync(() => void Object.assign(sessions.get(id) ?? {}, { record })),
      close: (id) => Effect.sync(() => close(id)),
      subscribe: (id, uri) =>
        Effect.suspend(() => {
          const session = sessions.get(id)
          if (session === undefined || session.uris?.has(uri)) return Effect.void
          const uris = (session.uris ??= new Set())
          const bytes = byteLength(uri)
          const fits = uris.size < maxSubscriptions && session.uriBytes + bytes <= maxSubscriptionBytes
          if (!fits || !session.subscribed.resize(session.subscribed.amount + weigh(uri)))
            return Effect.fail(subscriptionsFull())
          uris.add(uri)
          session.uriBytes += bytes
          return Effect.void
        }),
      unsubscribe: (id, uri) =>
        Effect.sync(() => {
          const session = sessions.get(id)
          if (!session?.uris?.delete(uri)) return
          session.uriBytes -= byteLength(uri)
          session.subscribed.set(session.subscribed.amount - weigh(uri))
        }),
      subscriptions: (id) => Effect.sync(() => [...(sessions.get(id)?.uris ?? [])]),
      append: (id, stream, first, replay, account) =>
        Effect.sync(() =>
          logs.append(`${id} ${stream}`, first, replay, clock.currentTimeMillisUnsafe() + replayMillis, account)
        ),
      replay: (id, stream, after) => Effect.sync(() => logs.replay(`${id} ${stream}`, after)),
      healthy: Effect.succeed(true)
    } satisfies Store
  }
)
