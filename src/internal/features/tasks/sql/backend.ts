/** Joins the cluster in a SQL database, and keeps it going through lost connections and paused nodes. */
import { MessageStorage } from "effect/cluster/MessageStorage"
import { RunnerStorage } from "effect/cluster/RunnerStorage"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Context from "effect/Context"
import * as Digest from "effect/crypto/Digest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { BeginTransaction, SqlClient } from "effect/sql/SqlClient"
import type { InvalidConfig } from "../../../../Errors.ts"
import { type Backend, clusterOn } from "../cluster.ts"
import type { Storage } from "../layer.ts"
import { leaseMillis, renewalMillis } from "../settings.ts"
import { hasEnded, type Store } from "../store.ts"
import { asSetupError, invalid, isPostgres, isSqlite } from "./connect.ts"
import { sqlStore } from "./store.ts"
import { messagesOf, nodesOf, prepareTables } from "./tables.ts"

/** How long after a renewal a node counts on its locks. The rest of the lease is a margin. */
const trustMillis = leaseMillis - 1000
const scrubMillis = 1000

/**
 * A node that pauses inside a transaction would keep its rows locked, so PostgreSQL is told to end such a transaction before the
 * node's lease is over. These settings are the transaction's alone, which a pooler and the application's own client both need.
 */
const withOwnTransactions = (client: SqlClient): SqlClient => {
  const sql = client.withoutTransforms()
  if (!isPostgres(sql)) return sql
  const millis = sql.literal(`'${leaseMillis - renewalMillis}'`)
  const limiting = sql`SELECT set_config('idle_in_transaction_session_timeout', ${millis}, true),
    set_config('lock_timeout', ${millis}, true)`
  const withTransaction: SqlClient["withTransaction"] = (effect) =>
    client
      .withTransaction(Effect.andThen(limiting, effect))
      .pipe(Effect.provideService(BeginTransaction, "BEGIN ISOLATION LEVEL READ COMMITTED"))
  return Object.assign(sql, { withTransaction })
}

type Runners = RunnerStorage["Service"]

/**
 * Gives all of the work to the oldest node, so that a process which opens the same SQLite file interrupts nothing.
 * A long `runnerJoinDebounce` would do that too, but a node takes no shards while a join is pending, not even lost ones.
 */
const withStandbys = (storage: Runners): Runners => ({
  ...storage,
  getRunners: Effect.map(storage.getRunners, (runners) => {
    const [oldest] = runners.flatMap(([{ address }, healthy]) => (healthy ? [address.host] : [])).sort()
    return runners.map(([runner]) => [runner, runner.address.host === oldest])
  })
})

/** The cluster interrupts every run when a renewal has failed for a quarter of a second. This holds on while the locks last. */
const withPatience = (storage: Runners, lease: { trustedUntil: number }): Runners => ({
  ...storage,
  refresh: (address, shardIds) => {
    const held = [...shardIds]
    const renewing = Effect.suspend(() => {
      const trustedUntil = performance.now() + trustMillis
      return Effect.tap(storage.refresh(address, held), () => Effect.sync(() => (lease.trustedUntil = trustedUntil)))
    })
    return Effect.suspend(() => {
      const millisLeft = lease.trustedUntil - performance.now()
      if (millisLeft <= 0 || held.length === 0) return renewing
      // The cluster waits for no longer than one interval, and calls again after the next.
      return Effect.retry(renewing, Schedule.spaced(100)).pipe(
        Effect.timeout(Math.min(millisLeft, 0.9 * renewalMillis)),
        Effect.catch(() => (millisLeft > renewalMillis ? Effect.succeed(held) : renewing))
      )
    })
  }
})

/**
 * The cluster marks a message as it reads it, and reads it again only after ten minutes. The read may be one whose reply was lost,
 * or that of a node which has woken from a pause, so the marks are cleared once in each lease. What is running is not run again.
 */
const withRereads = (storage: MessageStorage["Service"]): MessageStorage["Service"] => {
  let clearedAt = performance.now()
  return {
    ...storage,
    unprocessedMessages: (shardIds, options) =>
      Effect.suspend(() => {
        const held = [...shardIds]
        const reading = storage.unprocessedMessages(held, options)
        if (performance.now() - clearedAt < leaseMillis || held.length === 0) return reading
        clearedAt = performance.now()
        return Effect.andThen(storage.resetShards(held), reading)
      })
  }
}

/** SQLite's log keeps a copy of what has been deleted until it is emptied. That fails, and is tried again, while another reads. */
const withScrubbing = Effect.fnUntraced(function* (sql: SqlClient, store: Store) {
  let hasDeleted = false
  const noting = <A>(deleting: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
    Effect.tap(deleting, () => Effect.sync(() => (hasDeleted = true)))
  const scrub = Effect.gen(function* () {
    if (!hasDeleted) return
    const connection = yield* sql.reserve
    const pragma = (text: string) => connection.executeValuesUnprepared(`PRAGMA ${text}`, [])
    const [[timeout] = []] = yield* pragma("busy_timeout")
    yield* Effect.addFinalizer(() => Effect.ignore(pragma(`busy_timeout = ${Number(timeout)}`)))
    yield* pragma("busy_timeout = 0")
    const [[isBusy] = []] = yield* pragma("wal_checkpoint(TRUNCATE)")
    hasDeleted = Boolean(isBusy)
  }).pipe(Effect.scoped, Effect.ignore)
  yield* Effect.addFinalizer(() => scrub)
  yield* Effect.forkScoped(Effect.forever(Effect.delay(scrub, scrubMillis)))
  return {
    ...store,
    replace: (old, task, addition) =>
      hasEnded(task) ? noting(store.replace(old, task, addition)) : store.replace(old, task, addition),
    delete: (ids) => noting(store.delete(ids))
  } satisfies Store
})

export const openDatabase = (
  { client, settings }: Storage,
  node: { readonly name: string; readonly server: string } | undefined
): Effect.Effect<Backend, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const { prefix } = settings
    const sql = withOwnTransactions(yield* client)
    if (!isSqlite(sql) && !isPostgres(sql)) return yield* invalid("needs a SqlClient for PostgreSQL or SQLite")
    yield* prepareTables(sql, prefix, node?.server)

    const lease = { trustedUntil: performance.now() + trustMillis }
    const runners = Effect.map(RunnerStorage, (storage) =>
      withPatience(isSqlite(sql) ? withStandbys(storage) : storage, lease)
    )
    const messages = Effect.map(MessageStorage, withRereads)
    const storage = Layer.merge(
      Layer.provide(Layer.effect(MessageStorage, messages), SqlMessageStorage.layerStorage(messagesOf(prefix))),
      Layer.provide(Layer.effect(RunnerStorage, runners), SqlRunnerStorage.layerStorage(nodesOf(prefix)))
    )
    const cluster = yield* Layer.build(
      Layer.provide(clusterOn(storage, node?.name, settings), [Layer.succeed(SqlClient, sql), Digest.layerWebCrypto])
    )
    const store = sqlStore(sql, prefix, Context.get(cluster, MessageStorage).withTransaction)
    return {
      cluster,
      store: settings.database.kind === "sqlite" ? yield* withScrubbing(sql, store) : store,
      isLeased: () => performance.now() < lease.trustedUntil
    }
  }).pipe(asSetupError)
