/** The stores that tasks can be kept in: memory, a SQLite file, and a PostgreSQL server of the tests' own. */
import { execFile, spawnSync } from "node:child_process"
import { chmodSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { promisify } from "node:util"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { SqlClient } from "effect/sql/SqlClient"
import { afterAll, beforeAll, describe, it } from "vitest"
import { freePort } from "./redis.ts"

const debian = "/usr/lib/postgresql"
const candidates = [
  ...(process.env.PATH ?? "").split(delimiter),
  ...(existsSync(debian) ? readdirSync(debian).map((version) => join(debian, version, "bin")) : [])
]
const bin = process.env.POSTGRES_BIN || candidates.find((folder) => existsSync(join(folder, "initdb")))

export const hasSqlite = spawnSync(process.execPath, ["-e", "require('node:sqlite')"]).status === 0

/** PostgreSQL refuses to run as root. */
const postgresProgram = (name: string, ...args: Array<string>) => {
  const command = [...(process.getuid?.() === 0 ? ["runuser", "-u", "postgres", "--"] : []), join(bin, name), ...args]
  return promisify(execFile)(command[0], command.slice(1), { cwd: tmpdir() })
}

/** The layer of a `SqlClient` for a `postgres://` or `sqlite:` url. */
export const clientFor = async (url: string) =>
  url.startsWith("sqlite:")
    ? (await import("@effect/sql-sqlite-node/SqliteClient")).layer({ filename: url.slice("sqlite:".length) })
    : (await import("@effect/sql-pg/PgClient")).layer({ url: Redacted.make(url) })

/** Runs statements on a connection of their own, and gives the rows of the last. */
export const query = async (url: string, ...statements: Array<string>) => {
  const run = SqlClient.use((sql) => Effect.forEach(statements, (statement) => sql.unsafe(statement)))
  return (await Effect.runPromise(Effect.provide(run, await clientFor(url)))).at(-1)
}

/** A server on a free loopback port. `stop` keeps its data for `start`, and `remove` does not. */
export const startPostgres = async () => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-postgres-"))
  chmodSync(folder, 0o777)
  const data = join(folder, "data")
  const port = await freePort()
  const urlOf = (name: string) => `postgres://postgres@127.0.0.1:${port}/${name}`
  const flags = `-p ${port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off`
  let databases = 0
  const postgres = {
    port,
    start: () => postgresProgram("pg_ctl", "start", "-w", "-D", data, "-l", join(folder, "log"), "-o", flags),
    stop: (mode = "fast") => postgresProgram("pg_ctl", "stop", "-w", "-D", data, "-m", mode),
    /** Makes an empty database, and gives its url. */
    create: async () => {
      const name = `tasks_${++databases}`
      await query(urlOf("postgres"), `CREATE DATABASE ${name}`)
      return urlOf(name)
    },
    remove: async () => {
      await postgres.stop("immediate").catch(() => {})
      rmSync(folder, { recursive: true, force: true })
    }
  }
  await postgresProgram("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
  await postgres.start()
  return postgres
}

const skip = (title: string, lack: string, required = false) => {
  const reason = `"${title}" needs ${lack}`
  if (required) return it(title, () => Promise.reject(new Error(reason)))
  process.stderr.write(`Skipped: ${reason}\n`)
  return it.skip(title, () => {})
}

/**
 * `describe`, where PostgreSQL is installed. Elsewhere the tests are skipped, or fail under `REQUIRE_POSTGRES=1`.
 * `body` gets a store, whose `create()` gives the url of an empty database, and which can `stop()` and `start()`.
 */
export const describePostgres = (title: string, body) => {
  if (!bin) return skip(title, "PostgreSQL's initdb, or POSTGRES_BIN", process.env.REQUIRE_POSTGRES === "1")
  return describe(title, () => {
    const store = { kind: "postgres" }
    beforeAll(async () => {
      Object.assign(store, await startPostgres())
    }, 60_000)
    afterAll(() => store.remove?.())
    body(store)
  })
}

const describeSqlite = (title: string, body) => {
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
  describePostgres(`${title}, on PostgreSQL`, body)
}

export const describeStores = (title: string, body) => {
  describe(`${title}, in memory`, () => body({ kind: "memory", create: async () => "memory:" }))
  describeDatabases(title, body)
}
