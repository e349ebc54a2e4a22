/** Tasks in PostgreSQL or SQLite. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidConfig } from "../../../Errors.ts"
import { type Detailed, type Entry, format, hasEnded, type Store, type Task } from "./store.ts"

/** `state` is the whole `Task` as JSON. The other columns repeat what is searched by. */
interface Row {
  readonly state: string
  readonly detail?: string | null
}

const columnsOf = ({ detail, ...task }: Detailed): Record<string, string | null> => ({
  status: task.status,
  state: JSON.stringify(task),
  detail: detail ?? null
})

const taskIn = ({ state, detail }: Row): Detailed => ({ ...(JSON.parse(state) as Task), detail: detail ?? undefined })

const createTables = Effect.fnUntraced(function* (sql: SqlClient, prefix: string) {
  const name = (suffix: string) => sql(`${prefix}_${suffix}`)
  yield* sql`CREATE TABLE IF NOT EXISTS ${name("task_store")} (
    id INTEGER PRIMARY KEY, format INTEGER NOT NULL, tasks INTEGER NOT NULL)`
  const [store] = yield* sql<{ format: number }>`SELECT format FROM ${name("task_store")}`
  if (store !== undefined) return Number(store.format)
  yield* sql`CREATE TABLE ${name("tasks")} (
    id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, expires_at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL, detail TEXT)`
  yield* sql`CREATE INDEX ${name("tasks_owner")} ON ${name("tasks")} (owner)`
  yield* sql`CREATE INDEX ${name("tasks_working")} ON ${name("tasks")} (owner) WHERE status = 'working'`
  yield* sql`CREATE INDEX ${name("tasks_expiry")} ON ${name("tasks")} (expires_at)`
  yield* sql`CREATE TABLE ${name("task_entries")} (
    task TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (task, name))`
  yield* sql`INSERT INTO ${name("task_store")} ${sql.insert({ id: 1, format, tasks: 0 })}`
  return format
})

/** Makes the tables, unless they are there. */
export const migrate = (sql: SqlClient, prefix: string): Effect.Effect<void, unknown> =>
  Effect.flatMap(sql.withTransaction(createTables(sql, prefix)), (found) => {
    if (found === format) return Effect.void
    const problem = `holds tasks in format ${found}, and this version of sluice-mcp reads format ${format}; upgrade it`
    return Effect.fail(new InvalidConfig({ field: "The database of Task.layer", problem }))
  })

export const sqlStore = (sql: SqlClient, prefix: string, transaction: Store["transaction"]): Store => {
  const store = sql(`${prefix}_task_store`)
  const tasks = sql(`${prefix}_tasks`)
  const entries = sql(`${prefix}_task_entries`)
  // SQLite has one writer at a time.
  const forUpdate = sql.literal(sql.onDialectOrElse({ pg: () => "FOR UPDATE", orElse: () => "" }))
  const countIn = (rows: ReadonlyArray<{ readonly n: unknown }>): number => Number(rows[0]?.n)

  // A write whose reply was lost is made again.
  const add = (task: string, added: ReadonlyArray<Entry>): Effect.Effect<unknown, unknown> =>
    Effect.forEach(
      added,
      ([name, value]) => sql`INSERT INTO ${entries} ${sql.insert({ task, name, value })} ON CONFLICT DO NOTHING`
    )

  return {
    transaction,
    lockCount: Effect.map(sql<{ n: unknown }>`SELECT tasks AS n FROM ${store} ${forUpdate}`, countIn),
    countOwned: (owner) =>
      Effect.map(sql<{ n: unknown }>`SELECT COUNT(*) AS n FROM ${tasks} WHERE owner = ${owner}`, countIn),
    countWorking: (owner) =>
      Effect.map(
        sql<{ n: unknown; own: unknown }>`SELECT COUNT(*) AS n, COUNT(CASE WHEN owner = ${owner} THEN 1 END) AS own
          FROM ${tasks} WHERE status = 'working'`,
        (rows) => ({ all: countIn(rows), own: Number(rows[0]?.own) })
      ),
    insert: Effect.fnUntraced(function* (task, added) {
      const { id, owner, expiresAt } = task
      yield* sql`INSERT INTO ${tasks} ${sql.insert({ id, owner, expires_at: expiresAt, ...columnsOf(task) })}`
      yield* add(id, added)
      yield* sql`UPDATE ${store} SET tasks = tasks + 1`
    }),
    get: (id, lock) =>
      Effect.map(
        sql<Row>`SELECT state, detail FROM ${tasks} WHERE id = ${id} ${lock ? forUpdate : sql.literal("")}`,
        ([row]) => row && taskIn(row)
      ),
    find: (ids) =>
      Effect.map(sql<Row>`SELECT state FROM ${tasks} WHERE ${sql.in("id", ids)}`.unprepared, (rows) =>
        rows.map(taskIn)
      ),
    entries: (id) =>
      Effect.map(sql<{ name: string; value: string }>`SELECT name, value FROM ${entries} WHERE task = ${id}`, (rows) =>
        rows.map(({ name, value }) => [name, value])
      ),
    put: Effect.fnUntraced(function* (task, added) {
      yield* sql`UPDATE ${tasks} SET ${sql.update(columnsOf(task))} WHERE id = ${task.id}`
      yield* hasEnded(task) ? sql`DELETE FROM ${entries} WHERE task = ${task.id}` : add(task.id, added)
    }),
    deleteExpired: Effect.fnUntraced(function* (now, limit) {
      const rows = yield* sql<{ id: string }>`DELETE FROM ${tasks} WHERE id IN (
        SELECT id FROM ${tasks} WHERE expires_at <= ${now} LIMIT ${sql.literal(String(limit))}) RETURNING id`
      const ids = rows.map(({ id }) => id)
      if (ids.length === 0) return 0
      yield* sql`DELETE FROM ${entries} WHERE ${sql.in("task", ids)}`.unprepared
      yield* sql`UPDATE ${store} SET tasks = tasks - ${ids.length}`
      return ids.length
    })
  }
}
