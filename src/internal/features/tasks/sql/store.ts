/** Tasks in PostgreSQL or SQLite. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Statement } from "effect/sql/Statement"
import { batchSize, type Detailed, dueAt, hasEnded, shelfOf, stateOf, type Store, type Task } from "../store.ts"
import { isPostgres } from "./connect.ts"

/** `state` is the whole `Task` as JSON. The other columns repeat what is searched by. */
interface Row {
  readonly state: string
  readonly detail?: string | null
}

const columnsOf = (task: Detailed): Record<string, string | number | null> => ({
  status: shelfOf(task),
  expires_at: dueAt(task),
  state: stateOf(task),
  detail: task.detail ?? null
})

const taskIn = ({ state, detail }: Row): Detailed => ({ ...(JSON.parse(state) as Task), detail: detail ?? undefined })

type Transaction = <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, unknown>

/** `scheduling` is the cluster's own transaction, which tells it of a new message as soon as that has been committed. */
export const sqlStore = (sql: SqlClient, prefix: string, scheduling: Transaction): Store => {
  const tasks = sql(`${prefix}_tasks`)
  const entries = sql(`${prefix}_task_entries`)
  const limit = sql.literal(`LIMIT ${batchSize}`)
  // SQLite has one writer at a time.
  const forUpdate = sql.literal(isPostgres(sql) ? "FOR UPDATE" : "")
  const all = (statement: Effect.Effect<ReadonlyArray<Row>, unknown>): Effect.Effect<ReadonlyArray<Task>, unknown> =>
    Effect.map(statement, (rows) => rows.map(taskIn))

  /** PostgreSQL runs a batch as one transaction in one round trip, so it holds no lock while it waits for this node. */
  const atomically = <A>(batch: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
    isPostgres(sql) ? batch : sql.withTransaction(batch)

  return {
    count: (which, owner) => {
      const conditions = [
        ...(which === "working" ? ["status = 'working'"] : []),
        ...(owner === undefined ? [] : [sql`owner = ${owner}`])
      ]
      const counting = sql<{ n: unknown }>`SELECT COUNT(*) AS n FROM ${tasks} WHERE ${sql.and(conditions)}`
      return Effect.map(counting, ([row]) => Number(row?.n))
    },
    insert: (task, { entries: added, schedule = Effect.void }) => {
      const { id, owner } = task
      const inserting = sql.batch([
        sql`INSERT INTO ${tasks} ${sql.insert({ id, owner, ...columnsOf(task) })}`,
        ...added.map(([name, value]) => sql`INSERT INTO ${entries} ${sql.insert({ task: id, name, value })}`)
      ])
      return scheduling(Effect.andThen(inserting, schedule))
    },
    replace: (old, task, { entries: added, schedule }) => {
      const { id } = task
      const unchanged = sql`id = ${id} AND state = ${stateOf(old)}`
      const update = sql`UPDATE ${tasks} SET ${sql.update(columnsOf(task))} WHERE ${unchanged} RETURNING id`
      // An entry may be there already, if the reply to an earlier write was lost.
      const inserts = added.map(
        ([name, value]) => sql`INSERT INTO ${entries} (task, name, value)
          SELECT id, ${name}, ${value} FROM ${tasks} WHERE ${unchanged} ${forUpdate} ON CONFLICT DO NOTHING`
      )
      const emptying = sql`DELETE FROM ${entries}
        WHERE task IN (SELECT id FROM ${tasks} WHERE id = ${id} AND state = ${stateOf(task)})`
      const statements: ReadonlyArray<Statement<unknown>> = hasEnded(task) ? [update, emptying] : [...inserts, update]
      const writing = Effect.map(sql.batch(statements), (rows) => rows[statements.indexOf(update)]!.length > 0)
      if (schedule === undefined) return atomically(writing)
      return scheduling(Effect.tap(writing, (isWritten) => (isWritten ? schedule : Effect.void)))
    },
    get: (id) =>
      Effect.map(sql<Row>`SELECT state, detail FROM ${tasks} WHERE id = ${id}`, ([row]) => row && taskIn(row)),
    find: (ids) => all(sql<Row>`SELECT state FROM ${tasks} WHERE ${sql.in("id", ids)}`.unprepared),
    page: (shelves, afterId) => {
      const conditions = [sql`id > ${afterId}`, ...(shelves === undefined ? [] : [sql.in("status", shelves)])]
      return all(sql<Row>`SELECT state FROM ${tasks} WHERE ${sql.and(conditions)} ORDER BY id ${limit}`.unprepared)
    },
    due: (now) => all(sql<Row>`SELECT state FROM ${tasks} WHERE expires_at <= ${now} ${limit}`),
    entries: (id, key) => {
      const conditions = [sql`task = ${id}`, ...(key === undefined ? [] : [sql`name = ${key}`])]
      const reading = sql<{
        name: string
        value: string
      }>`SELECT name, value FROM ${entries} WHERE ${sql.and(conditions)}`
      return Effect.map(reading, (rows) => rows.map(({ name, value }) => [name, value]))
    },
    delete: (ids) =>
      Effect.asVoid(
        atomically(
          sql.batch([
            sql`DELETE FROM ${tasks} WHERE ${sql.in("id", ids)}`,
            sql`DELETE FROM ${entries} WHERE ${sql.in("task", ids)}`
          ])
        )
      )
  }
}
