/** The stores that tasks can be kept in: memory, a SQLite file, and a PostgreSQL server of the tests' own, with or without PgBouncer. */
import { spawnSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { SqlClient } from "effect/sql/SqlClient"
import { afterAll, beforeAll, describe } from "vitest"
import { describePostgres, skip } from "./postgres.ts"

export { describePostgres, startPostgres } from "./postgres.ts"

export const hasSqlite = spawnSync(process.execPath, ["-e", "require('node:sqlite')"]).status === 0

/** The layer of a `SqlClient` for a `postgres://` or `sqlite:` url. */
export const clientFor = async (url: string) =>
  url.startsWith("sqlite:")
    ? (await import("@effect/sql-sqlite-node/SqliteClient")).layer({ filename: url.slice("sqlite:".length) })
    : (await import("@effect/sql-pg/PgClient")).layer({ url: Redacted.make(url), prepare: !url.includes("/pooled_") })

/** Runs statements on a connection of their own, and gives the rows of the last. */
export const query = async (url: string, ...statements: Array<string>) => {
  const run = SqlClient.use((sql) => Effect.forEach(statements, (statement) => sql.unsafe(statement)))
  return (await Effect.runPromise(Effect.provide(run, await clientFor(url)))).at(-1)
}

export const describeServers = (title: string, body) => {
  describePostgres(`${title}, on PostgreSQL`, body)
  describePostgres(`${title}, behind PgBouncer`, body, true)
}

export const describeSqlite = (title: string, body) => {
  if (!hasSqlite) return skip(title, "a Node that has node:sqlite")
  return describe(title, () => {
    let folder: string
    beforeAll(() => void (folder = mkdtempSync(join(tmpdir(), "sluice-sqlite-"))))
    afterAll(() => rmSync(folder, { recursive: true, force: true }))
    body({ kind: "sqlite", create: async () => `sqlite:${join(folder, `${crypto.randomUUID()}.db`)}` })
  })
}

export const describeDatabases = (title: string, body) => {
  describeSqlite(`${title}, on SQLite`, body)
  describeServers(title, body)
}

export const describeStores = (title: string, body) => {
  describe(`${title}, in memory`, () => body({ kind: "memory", create: async () => "memory:" }))
  describeDatabases(title, body)
}
