/** Connects to a SQL database, and joins the cluster in it. */
import type * as PgClient from "@effect/sql-pg/PgClient"
import type * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Cause from "effect/Cause"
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
import { SqlClient } from "effect/sql/SqlClient"
import { InvalidConfig } from "../../../Errors.ts"
import { objectOrEmpty, oneLine } from "../../base/json.ts"
import { type Backend, clusterOn } from "./cluster.ts"
import type { Database, Settings } from "./settings.ts"
import { migrate, sqlStore } from "./sql.ts"

type SqlDatabase = Exclude<Database, { readonly kind: "memory" }>

const invalid = (problem: string): InvalidConfig => new InvalidConfig({ field: "Task.layer", problem })

/** The name is hidden from bundlers, which would otherwise need both drivers, and load `node:sqlite` at every start. */
const load = <A>(name: string, module: string): Effect.Effect<A, InvalidConfig> =>
  Effect.tryPromise({
    try: () => import([name, module].join("/")) as Promise<A>,
    catch: (error) =>
      objectOrEmpty(error).code === "ERR_UNKNOWN_BUILTIN_MODULE" || String(error).includes("node:sqlite")
        ? invalid("needs Node 22.16 or later for a sqlite: url; upgrade Node, or use postgres://")
        : invalid(`needs the package ${name} for this url; run npm install ${name} (${oneLine(String(error))})`)
  })

const connect = Effect.fnUntraced(function* (database: SqlDatabase) {
  if (database.kind === "own") return database.services
  if (database.kind === "sqlite") {
    const sqlite = yield* load<typeof SqliteClient>("@effect/sql-sqlite-node", "SqliteClient")
    return yield* Layer.build(sqlite.layer({ filename: database.filename }))
  }
  const postgres = yield* load<typeof PgClient>("@effect/sql-pg", "PgClient")
  return yield* Layer.build(postgres.layer({ url: database.url, connectTimeout: "3 seconds" }))
})

/**
 * Gives all of the work to the oldest node, so that a process which opens the same SQLite file interrupts nothing.
 * A long `runnerJoinDebounce` would do that too, but a node takes no shards while a join is pending, not even lost ones.
 */
const withStandbys = (storage: RunnerStorage["Service"]): RunnerStorage["Service"] => ({
  ...storage,
  getRunners: Effect.map(storage.getRunners, (runners) => {
    const [oldest] = runners.flatMap(([{ address }, healthy]) => (healthy ? [address.host] : [])).sort()
    return runners.map(([runner]) => [runner, runner.address.host === oldest])
  })
})

const isConfigError = (cause: Cause.Cause<unknown>): boolean => Cause.squash(cause) instanceof InvalidConfig

/** A driver's errors say little until their causes are added. None of them holds the url. */
const describe = (error: unknown, depth = 0): string => {
  if (!(error instanceof Error)) return String(error)
  const inner = error.cause === undefined || depth === 4 ? "" : describe(error.cause, depth + 1)
  return inner.includes(error.message) ? inner : [error.message, inner].filter(Boolean).join(": ")
}

export const openDatabase = (settings: Settings, node: string): Effect.Effect<Backend, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const { prefix } = settings
    const sql = Context.getOrUndefined(yield* connect(settings.database as SqlDatabase), SqlClient)?.withoutTransforms()
    if (sql === undefined) return yield* invalid("needs a url, or a SqlClient provided to it")
    const dialect = sql.onDialectOrElse({ pg: () => "pg", sqlite: () => "sqlite", orElse: () => undefined })
    if (dialect === undefined) return yield* invalid("needs a SqlClient for PostgreSQL or SQLite")

    const options = { prefix: `${prefix}_cluster` }
    const client = Layer.succeed(SqlClient, sql)
    const tables = Layer.merge(SqlMessageStorage.layerMigrations(options), SqlRunnerStorage.layerMigrations(options))
    // Nodes that start together race to make the tables, and the losers find them there on the next try.
    yield* Effect.andThen(
      migrate(sql, prefix),
      Effect.scoped(Layer.build(Layer.fresh(Layer.provide(tables, client))))
    ).pipe(
      Effect.sandbox,
      Effect.retry({
        times: 4,
        schedule: Schedule.jittered(Schedule.spaced(200)),
        while: (cause) => !isConfigError(cause)
      }),
      Effect.catch(Effect.failCause)
    )

    const runners = SqlRunnerStorage.layerStorage(options)
    const standbys = Layer.effect(RunnerStorage, Effect.map(RunnerStorage, withStandbys))
    const storage = Layer.merge(
      SqlMessageStorage.layerStorage(options),
      dialect === "sqlite" ? Layer.provide(standbys, runners) : runners
    )
    const cluster = yield* Layer.build(
      Layer.provide(clusterOn(storage, node, settings), [client, Digest.layerWebCrypto])
    )
    // The cluster's own transaction tells it of a new message as soon as that has been committed.
    return { cluster, store: sqlStore(sql, prefix, Context.get(cluster, MessageStorage).withTransaction) }
  }).pipe(
    Effect.catchCause((cause) => {
      if (Cause.hasInterruptsOnly(cause)) return Effect.interrupt
      const error = Cause.squash(cause)
      return Effect.fail(
        error instanceof InvalidConfig ? error : invalid(`cannot open its database: ${oneLine(describe(error))}`)
      )
    })
  )
