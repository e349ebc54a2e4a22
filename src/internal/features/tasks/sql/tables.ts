/** Makes the tables, brings those of an older format up to date, and checks whose they are. */
import * as Cause from "effect/Cause"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import { SqlClient } from "effect/sql/SqlClient"
import { InvalidConfig } from "../../../../Errors.ts"
import { quote } from "../../../base/json.ts"
import { shards } from "../settings.ts"
import { format } from "../store.ts"
import { isPostgres } from "./connect.ts"

/** The prefixes of the cluster's tables: those of its messages, and those of its nodes and their locks. */
export const messagesOf = (prefix: string): { readonly prefix: string } => ({ prefix: `${prefix}_cluster` })
export const nodesOf = (prefix: string): { readonly prefix: string } => ({ prefix: `${prefix}_node` })

const unusable = (problem: string): InvalidConfig => new InvalidConfig({ field: "The database of Task.layer", problem })

const createFormat1 = Effect.fnUntraced(function* (sql: SqlClient, prefix: string) {
  const name = (suffix: string) => sql(`${prefix}_${suffix}`)
  yield* sql`CREATE TABLE ${name("tasks")} (
    id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, expires_at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL, detail TEXT)`
  yield* sql`CREATE INDEX ${name("tasks_owner")} ON ${name("tasks")} (owner)`
  yield* sql`CREATE INDEX ${name("tasks_working")} ON ${name("tasks")} (owner) WHERE status = 'working'`
  yield* sql`CREATE INDEX ${name("tasks_expiry")} ON ${name("tasks")} (expires_at)`
  yield* sql`CREATE TABLE ${name("task_entries")} (
    task TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (task, name))`
  yield* sql`INSERT INTO ${name("task_store")} ${sql.insert({ id: 1, format: 1, tasks: 0 })}`
})

/** The column `tasks` is no longer kept up to date. It stays, since a node of format 1 writes it until it is stopped. */
const migrateToFormat2 = Effect.fnUntraced(function* (sql: SqlClient, prefix: string) {
  const name = (suffix: string) => sql(`${prefix}_${suffix}`)
  yield* sql`ALTER TABLE ${name("task_store")} ADD COLUMN server TEXT`
  yield* sql`CREATE INDEX ${name("tasks_status")} ON ${name("tasks")} (status, id)`
  yield* sql`UPDATE ${name("task_store")} SET format = 2`
})

/**
 * A node of format 1 locks its shards in another way, so it must run nothing beside a newer one. Without its table of nodes it
 * fails its next renewal, interrupts its runs, and takes no more, though it still accepts and reports tasks. The new locks start
 * out as those of a dead node, so the cluster waits for a whole lease before it runs anything.
 */
const fenceFormat1 = Effect.fnUntraced(function* (sql: SqlClient, prefix: string) {
  for (const table of ["runners", "locks"]) yield* sql`DROP TABLE IF EXISTS ${sql(`${prefix}_cluster_${table}`)}`
  const now = sql.literal(isPostgres(sql) ? "clock_timestamp()" : "CURRENT_TIMESTAMP")
  const locks = Array.from({ length: shards }, (_, at) => sql`(${`default:${at + 1}`}, 'format 1', ${now})`)
  yield* sql`INSERT INTO ${sql(`${nodesOf(prefix).prefix}_locks`)} (shard_id, address, acquired_at) VALUES ${sql.csv(locks)}`
})

/** Effect stores the times of leases in local time, so in the hour that summer time repeats, a dead node's would last for an hour. */
const useAbsoluteTimes = Effect.fnUntraced(function* (sql: SqlClient, prefix: string) {
  const nodes = nodesOf(prefix).prefix
  yield* sql`ALTER TABLE ${sql(`${nodes}_runners`)} ALTER COLUMN last_heartbeat TYPE TIMESTAMPTZ`
  yield* sql`ALTER TABLE ${sql(`${nodes}_locks`)} ALTER COLUMN acquired_at TYPE TIMESTAMPTZ`
})

const migrate = Effect.fnUntraced(function* (sql: SqlClient, prefix: string, isServer: boolean) {
  const store = `${prefix}_task_store`
  // Effect's migrator would take the tables of another application, in a later schema of the search path, for ours.
  if (isPostgres(sql)) {
    yield* sql`SELECT set_config('search_path', relnamespace::regnamespace::text, true)
      FROM pg_class WHERE oid = to_regclass(${store})`
  }
  const [row] = yield* sql<{ format: number }>`SELECT format FROM ${sql(store)}`
  const found = Number(row?.format ?? 0)
  if (found > format) {
    return yield* unusable(
      `holds tasks in format ${found}, and this version of sluice-mcp reads format ${format}; upgrade it`
    )
  }
  // The migration stops the older nodes, and only a server takes their tasks over.
  if (found === 1 && !isServer) return yield* unusable("holds tasks in format 1; upgrade and start a server first")
  if (found < 1) yield* createFormat1(sql, prefix)
  if (found < 2) yield* migrateToFormat2(sql, prefix)
  const cluster = Layer.provide(
    SqlMessageStorage.layerMigrations(messagesOf(prefix)),
    SqlRunnerStorage.layerMigrations(nodesOf(prefix))
  )
  yield* Effect.scoped(Effect.provideService(Layer.build(Layer.fresh(cluster)), SqlClient, sql))
  if (found < 2 && isPostgres(sql)) yield* useAbsoluteTimes(sql, prefix)
  if (found === 1) yield* fenceFormat1(sql, prefix)
})

/** Two servers on one store would run each other's tasks, with the wrong tools. */
const claim = Effect.fnUntraced(function* (sql: SqlClient, prefix: string, name: string) {
  const store = `${prefix}_task_store`
  yield* sql`UPDATE ${sql(store)} SET server = ${name} WHERE server IS NULL`
  const [row] = yield* sql<{ server: string }>`SELECT server FROM ${sql(store)}`
  if (row?.server === name) return
  return yield* unusable(
    `holds the tasks of the server ${quote(row?.server ?? "")}, and this server is ${quote(name)}. If they are different ` +
      `servers, give each a prefix of its own. If the server was renamed, run: UPDATE ${store} SET server = NULL`
  )
})

/** All of it is one transaction. Nodes that start together race for it, and the losers find it done on their next try. */
export const prepareTables = (
  sql: SqlClient,
  prefix: string,
  server: string | undefined
): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const store = sql(`${prefix}_task_store`)
    // PostgreSQL refuses this to a role that may not create tables even if the table is there, and then it does not matter.
    const created = yield* Effect.exit(sql`CREATE TABLE IF NOT EXISTS ${store} (
      id INTEGER PRIMARY KEY, format INTEGER NOT NULL, tasks INTEGER NOT NULL)`)
    if (Exit.isFailure(created)) yield* Effect.catch(sql`SELECT 1 FROM ${store}`, () => created)
    const claiming = server === undefined ? Effect.void : claim(sql, prefix, server)
    yield* sql.withTransaction(Effect.andThen(migrate(sql, prefix, server !== undefined), claiming))
  }).pipe(
    Effect.sandbox,
    Effect.retry({
      times: 4,
      schedule: Schedule.jittered(Schedule.spaced(200)),
      while: (cause) => !(Cause.squash(cause) instanceof InvalidConfig)
    }),
    Effect.catch(Effect.failCause)
  )
