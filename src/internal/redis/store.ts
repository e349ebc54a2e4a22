/** Sessions in Redis. */
import * as Effect from "effect/Effect"
import type * as Redis from "effect/persistence/Redis"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { Overloaded } from "../../Errors.ts"
import {
  type Replay,
  type SessionRecord,
  sessionsFull,
  type Store,
  type StoreOptions,
  subscriptionsFull
} from "../cluster.ts"
import { unavailable } from "./connection.ts"
import * as Scripts from "./scripts.ts"

/** The format of a session's record. A later release must go on reading it. */
const version = 1

/** How many commands with a long reply may be under way. Redis, and then this node, would hold all of their replies. */
const maxLongReads = 4

const encodeRecord = (record: SessionRecord): string => JSON.stringify({ v: version, ...record })

/** What a newer release wrote is not lost, so its client is told to try again rather than to start over. */
const unreadable = (): Overloaded => new Overloaded({ reason: "this node cannot read the session's record" })

const decodeRecord = (text: string): Effect.Effect<SessionRecord, Overloaded> =>
  Effect.try({
    try: () => {
      const { v, ...record } = JSON.parse(text) as SessionRecord & { readonly v: unknown }
      if (v !== version) throw new Error("Unknown format")
      return record
    },
    catch: unreadable
  })

const decodeReplay = ([state, ...events]: ReadonlyArray<string>): Effect.Effect<Replay | undefined, Overloaded> => {
  if (state === undefined) return Effect.undefined
  return state.startsWith("v1 ")
    ? Effect.succeed({ events, finished: state === "v1 finished" })
    : Effect.fail(unreadable())
}

export const makeStore: (
  redis: Redis.Redis["Service"],
  prefix: string,
  options: StoreOptions
) => Effect.Effect<Store, never, Scope.Scope> = Effect.fnUntraced(function* (
  redis: Redis.Redis["Service"],
  prefix: string,
  options: StoreOptions
) {
  const idleMillis = Math.ceil(options.idleMillis)
  const run = <A>(script: Scripts.Script<A>, ...args: Array<string | number>): Effect.Effect<A, Overloaded> =>
    Effect.mapError(redis.eval(script)(prefix, ...args), unavailable)
  const send = <A>(command: string, ...args: Array<string>): Effect.Effect<A, Overloaded> =>
    Effect.mapError(redis.send<A>(command, ...args), unavailable)
  const longReads = yield* Semaphore.make(maxLongReads)
  const inTurn = <A>(read: Effect.Effect<A, Overloaded>): Effect.Effect<A, Overloaded> =>
    longReads.withPermit(Effect.uninterruptible(read))
  const unlessFull = (
    made: Effect.Effect<number, Overloaded>,
    full: () => Overloaded
  ): Effect.Effect<void, Overloaded> => Effect.flatMap(made, (done) => (done === 1 ? Effect.void : Effect.fail(full())))

  // Other nodes cannot see what runs here, so each node keeps saying which of its sessions are busy.
  const beatMillis = Math.ceil(Math.min(5000, idleMillis / 4))
  let held = new Set<string>()
  const beat = Effect.suspend(() => {
    held = new Set(options.busy.keys())
    return held.size === 0 ? Effect.void : Effect.ignore(run(Scripts.hold, idleMillis, 2 * beatMillis, ...held))
  })
  yield* Effect.forkScoped(Effect.forever(Effect.delay(beat, beatMillis)))

  return {
    open: (id, record) =>
      Effect.suspend(() => {
        const unheld = [...options.busy.keys()].filter((busy) => !held.has(busy))
        const opened = run(Scripts.open, id, encodeRecord(record), idleMillis, options.maxSessions, ...unheld)
        return unlessFull(opened, sessionsFull)
      }),
    get: (id) =>
      Effect.flatMap(run(Scripts.get, id, idleMillis), (text) =>
        text === null ? Effect.undefined : decodeRecord(text)
      ),
    update: (id, record) => send("SET", `${prefix}session:${id}`, encodeRecord(record), "XX", "KEEPTTL"),
    close: (id) => Effect.asVoid(run(Scripts.close, id)),
    subscribe: (id, uri) => unlessFull(run(Scripts.subscribe, id, uri, idleMillis), subscriptionsFull),
    unsubscribe: (id, uri) => Effect.asVoid(run(Scripts.unsubscribe, id, uri)),
    subscriptions: (id) => inTurn(send("SMEMBERS", `${prefix}subscriptions:${id}`)),
    append: (id, stream, first, { events, finished }) =>
      Effect.asVoid(
        run(Scripts.append, `${id}:${stream}`, Math.ceil(options.replayMillis), Number(finished), first, ...events)
      ),
    replay: (id, stream, after) => Effect.flatMap(inTurn(run(Scripts.replay, `${id}:${stream}`, after)), decodeReplay),
    healthy: Effect.isSuccess(redis.send("PING"))
  } satisfies Store
})
