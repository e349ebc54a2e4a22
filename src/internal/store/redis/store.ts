/** Sessions in Redis. */
import * as Effect from "effect/Effect"
import * as PartitionedSemaphore from "effect/PartitionedSemaphore"
import type * as Scope from "effect/Scope"
import type { Overloaded } from "../../../Errors.ts"
import {
  type Account,
  accountOf,
  ownAccount,
  sessionsFull,
  type Store,
  type StoreOptions,
  subscriptionsFull
} from "../cluster.ts"
import { type RedisConnection, onAccount } from "./connection.ts"
import { encodeRecord, makeReaders } from "./formats.ts"
import * as Scripts from "./scripts.ts"

/** How many commands with a long reply may be under way. Redis, and then this node, would hold all of their replies. */
const maxLongReads = 4

type Reply = Effect.Effect<unknown, Overloaded>

export const makeStore: (
  connection: RedisConnection,
  prefix: string,
  options: StoreOptions
) => Effect.Effect<Store, never, Scope.Scope> = Effect.fnUntraced(function* (
  { redis, takesWrites }: RedisConnection,
  prefix: string,
  options: StoreOptions
) {
  const idleMillis = Math.ceil(options.idleMillis)
  const read = makeReaders()
  const run = (account: Account, script: Scripts.Script, ...args: Array<string | number>): Reply =>
    onAccount(account, redis.eval(script)(prefix, ...args))
  const send = (account: Account, command: string, ...args: Array<string>): Reply =>
    onAccount(account, redis.send(command, ...args))
  const longReads = yield* PartitionedSemaphore.make<Account>({ permits: maxLongReads })
  /** Accounts take turns, so that one with many reads waiting delays another by one of them. */
  const inTurn = (account: Account, reply: Reply): Reply => longReads.withPermit(account)(Effect.uninterruptible(reply))
  const unlessFull = (made: Reply, full: () => Overloaded): Effect.Effect<void, Overloaded> =>
    Effect.flatMap(made, (done) => (done === 1 ? Effect.void : Effect.fail(full())))

  // Other nodes cannot see what runs here, so each node keeps saying which of its sessions are busy.
  const beatMillis = Math.ceil(Math.min(5000, idleMillis / 4))
  let held = new Set<string>()
  const onMissing: Array<(id: string) => void> = []
  const beat = Effect.suspend(() => {
    held = new Set(options.busy.keys())
    if (held.size === 0) return Effect.void
    return run(ownAccount, Scripts.hold, idleMillis, 2 * beatMillis, ...held).pipe(
      Effect.flatMap(read.list),
      Effect.map((missing) => missing.forEach((id) => onMissing.forEach((handler) => handler(id)))),
      Effect.ignore
    )
  })
  yield* Effect.forkScoped(Effect.forever(Effect.delay(beat, beatMillis)))

  return {
    open: (id, record) =>
      Effect.suspend(() => {
        const unheld = [...options.busy.keys()].filter((busy) => !held.has(busy))
        const account = accountOf(record.owner)
        const opened = run(
          account,
          Scripts.open,
          id,
          encodeRecord(record),
          idleMillis,
          options.maxSessions,
          account,
          ...unheld
        )
        return unlessFull(opened, sessionsFull)
      }),
    get: (id, account) => Effect.flatMap(run(account, Scripts.get, id, idleMillis), read.record),
    update: (id, record) =>
      Effect.asVoid(
        send(accountOf(record.owner), "SET", `${prefix}session:${id}`, encodeRecord(record), "XX", "KEEPTTL")
      ),
    close: (id, account) => Effect.asVoid(run(account, Scripts.close, id)),
    subscribe: (id, uri, account) =>
      unlessFull(run(account, Scripts.subscribe, id, uri, idleMillis), subscriptionsFull),
    unsubscribe: (id, uri, account) => Effect.asVoid(run(account, Scripts.unsubscribe, id, uri, idleMillis)),
    subscriptions: (id, account) =>
      Effect.flatMap(inTurn(account, send(account, "SMEMBERS", `${prefix}subscriptions:${id}`)), read.list),
    append: (id, stream, first, { events, finished, ifLost = "" }, account) => {
      const about = [`${id}:${stream}`, Math.ceil(options.replayMillis), account, Number(finished), ifLost]
      return Effect.asVoid(run(account, Scripts.append, ...about, first, ...events))
    },
    replay: (id, stream, after, account) =>
      Effect.flatMap(inTurn(account, run(account, Scripts.replay, `${id}:${stream}`, after)), read.replay),
    healthy: takesWrites(`${prefix}health`),
    onMissing: (handler) => void onMissing.push(handler)
  } satisfies Store
})
