/** The session store of a single node. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import {
  maxReplayBytes,
  maxStoredSubscriptionBytes,
  maxStreamReplayBytes,
  maxSubscriptionBytes,
  maxSubscriptions
} from "../bounds.ts"
import {
  type Replay,
  type SessionRecord,
  sessionsFull,
  type Store,
  type StoreOptions,
  subscriptionsFull
} from "../cluster.ts"

interface Stored {
  record: SessionRecord
  usedAt: number
  uris: Set<string> | undefined
  uriBytes: number
}

interface Log {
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
const weigh = (text: string): number => Buffer.byteLength(text) + entryBytes

/** The events kept for resumption. Streams stand in the order of their last event. */
class Logs {
  readonly #logs = new Map<string, Log>()
  #bytes = 0

  append(key: string, first: number, { events, finished }: Replay, expires: number): void {
    const log = this.#take(key) ?? { events: [], first, finished, bytes: logBytes, expires }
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
    this.dropWhile((other) => other !== log && this.#bytes > maxReplayBytes)
  }

  replay(key: string, after: number): Replay | undefined {
    const log = this.#logs.get(key)
    return log && { events: log.events.slice(Math.max(0, after + 1 - log.first)), finished: log.finished }
  }

  dropWhile(unwanted: (log: Log) => boolean): void {
    for (const [key, log] of this.#logs) {
      if (!unwanted(log)) return
      this.#take(key)
    }
  }

  #take(key: string): Log | undefined {
    const log = this.#logs.get(key)
    this.#logs.delete(key)
    this.#bytes -= log?.bytes ?? 0
    return log
  }
}

export const memoryStore: (options: StoreOptions) => Effect.Effect<Store, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ maxSessions, idleMillis, replayMillis, busy }: StoreOptions) {
    const clock = yield* Clock.Clock
    /** Least recently used first. */
    const sessions = new Map<string, Stored>()
    const logs = new Logs()
    let uriBytes = 0

    const close = (id: string): void => {
      uriBytes -= (sessions.get(id)?.uriBytes ?? 0) + entryBytes * (sessions.get(id)?.uris?.size ?? 0)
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
      return session
    }
    const sweep = (): void => {
      const now = clock.currentTimeMillisUnsafe()
      for (const id of busy.keys()) use(id)
      for (const [id, { usedAt }] of sessions) {
        if (now - usedAt <= idleMillis) break
        close(id)
      }
      logs.dropWhile((log) => log.expires < now)
    }
    yield* Effect.forkScoped(Effect.forever(Effect.delay(Effect.sync(sweep), Math.min(30_000, idleMillis / 4))))

    const makeRoom = (): boolean => {
      for (const id of sessions.keys()) {
        if (sessions.size < maxSessions) break
        if (!busy.has(id)) close(id)
      }
      return sessions.size < maxSessions
    }

    return {
      open: (id, record) =>
        Effect.suspend(() => {
          if (!makeRoom()) return Effect.fail(sessionsFull())
          sessions.set(id, { record, usedAt: clock.currentTimeMillisUnsafe(), uris: undefined, uriBytes: 0 })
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
          const bytes = Buffer.byteLength(uri)
          const fits = uris.size < maxSubscriptions && session.uriBytes + bytes <= maxSubscriptionBytes
          if (!fits || uriBytes + weigh(uri) > maxStoredSubscriptionBytes) return Effect.fail(subscriptionsFull())
          uris.add(uri)
          session.uriBytes += bytes
          uriBytes += weigh(uri)
          return Effect.void
        }),
      unsubscribe: (id, uri) =>
        Effect.sync(() => {
          const session = sessions.get(id)
          if (!session?.uris?.delete(uri)) return
          session.uriBytes -= Buffer.byteLength(uri)
          uriBytes -= weigh(uri)
        }),
      subscriptions: (id) => Effect.sync(() => [...(sessions.get(id)?.uris ?? [])]),
      append: (id, stream, first, replay) =>
        Effect.sync(() =>
          logs.append(`${id} ${stream}`, first, replay, clock.currentTimeMillisUnsafe() + replayMillis)
        ),
      replay: (id, stream, after) => Effect.sync(() => logs.replay(`${id} ${stream}`, after)),
      healthy: Effect.succeed(true)
    } satisfies Store
  }
)
