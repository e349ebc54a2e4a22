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
import { Shares } from "../limits/shares.ts"
import {
  type Account,
  accountOf,
  type Replay,
  type SessionRecord,
  sessionsFull,
  type Store,
  type StoreOptions,
  subscriptionsFull
} from "./cluster.ts"
import { Holdings } from "./holdings.ts"

interface Stored {
  readonly account: Account
  record: SessionRecord
  usedAt: number
  uris: Set<string> | undefined
  uriBytes: number
}

interface Log {
  readonly account: Account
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
const weigh = (text: string): number => byteLength(text) + entryBytes

/** The events kept for resumption. Streams stand in the order of their last event. */
class Logs {
  readonly #logs = new Map<string, Log>()
  readonly #holdings = new Holdings(KiB)
  #bytes = 0

  append(key: string, first: number, { events, finished }: Replay, expires: number, account: Account): void {
    const log = this.#take(key) ?? { account, events: [], first, finished, bytes: logBytes, expires }
    for (const event of events) {
      log.events.push(event)
      log.bytes += weigh(event)
    }
    let dropped = 0
    while (log.bytes > maxStreamReplayBytes && dropped < log.events.length - 1)
      log.bytes -= weigh(log.events[dropped++]!)
    log.events.splice(0, dropped)
    this.#logs.set(key, Object.assign(log, { first: log.first + dropped, finished, expires }))
    this.#bytes += log.bytes
    this.#holdings.use(log.account, key, log.bytes)
    while (this.#bytes > maxReplayBytes) {
      const oldest = this.#holdings.nextToGo((other) => other !== key)
      if (oldest === undefined) break
      this.#take(oldest)
    }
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
    this.#holdings.remove(log.account, key, log.bytes)
    this.#bytes -= log.bytes
    return log
  }
}

export const memoryStore: (options: StoreOptions) => Effect.Effect<Store, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ maxSessions, idleMillis, replayMillis, busy }: StoreOptions) {
    const clock = yield* Clock.Clock
    /** Least recently used first. */
    const sessions = new Map<string, Stored>()
    const logs = new Logs()
    const holdings = new Holdings()
    const subscribed = new Shares(maxStoredSubscriptionBytes)

    const close = (id: string): void => {
      const session = sessions.get(id)
      if (session === undefined) return
      subscribed.add(session.account, -session.uriBytes - entryBytes * (session.uris?.size ?? 0))
      holdings.remove(session.account, id, 1)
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
      holdings.use(session.account, id, 0)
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

    const makeRoom = (account: Account): boolean => {
      if (sessions.size < maxSessions) return true
      const passed: Array<string> = []
      const isIdle = (id: string): boolean => {
        if (!busy.has(id)) return true
        passed.push(id)
        return false
      }
      const idle = holdings.nextToGo(isIdle, account)
      if (idle !== undefined) close(idle)
      // A busy session is in use, and saying so spares the next search from passing it again.
      for (const id of passed) use(id)
      return idle !== undefined
    }

    return {
      open: (id, record) =>
        Effect.suspend(() => {
          const account = accountOf(record.owner)
          close(id)
          if (!makeRoom(account)) return Effect.fail(sessionsFull())
          sessions.set(id, { account, record, usedAt: clock.currentTimeMillisUnsafe(), uris: undefined, uriBytes: 0 })
          holdings.use(account, id, 1)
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
          if (!fits || !subscribed.fits(session.account, weigh(uri))) return Effect.fail(subscriptionsFull())
          uris.add(uri)
          session.uriBytes += bytes
          subscribed.add(session.account, weigh(uri))
          return Effect.void
        }),
      unsubscribe: (id, uri) =>
        Effect.sync(() => {
          const session = sessions.get(id)
          if (!session?.uris?.delete(uri)) return
          session.uriBytes -= byteLength(uri)
          subscribed.add(session.account, -weigh(uri))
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
