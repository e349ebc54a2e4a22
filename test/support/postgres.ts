/** A PostgreSQL server of the tests' own, with or without PgBouncer. */
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { promisify } from "node:util"
import pg from "pg"
import { afterAll, beforeAll, describe, it } from "vitest"
import { freePort } from "./process.ts"
import { eventually } from "./wire.ts"

const debian = "/usr/lib/postgresql"
const candidates = [
  ...(process.env.PATH ?? "").split(delimiter),
  ...(existsSync(debian) ? readdirSync(debian).map((version) => join(debian, version, "bin")) : [])
]
const bin = process.env.POSTGRES_BIN || candidates.find((folder) => existsSync(join(folder, "initdb")))

const pgBouncer = [...candidates, "/usr/sbin"].map((folder) => join(folder, "pgbouncer")).find(existsSync)

/** PostgreSQL refuses to run as root. */
const postgresProgram = (name: string, ...args: Array<string>) => {
  const command = [...(process.getuid?.() === 0 ? ["runuser", "-u", "postgres", "--"] : []), join(bin, name), ...args]
  return promisify(execFile)(command[0], command.slice(1), { cwd: tmpdir() })
}

/** PgBouncer in transaction mode, with fewer connections to the server than its clients have to it. */
const startPooler = async (folder: string, serverPort: number) => {
  const port = await freePort()
  const settings = `[databases]
* = host=127.0.0.1 port=${serverPort} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
max_client_conn = 1000
server_idle_timeout = 5
server_login_retry = 0.2
`
  const file = join(folder, "pgbouncer.ini")
  writeFileSync(file, settings)
  const child = spawn(pgBouncer, [...(process.getuid?.() === 0 ? ["-u", "postgres"] : []), file])
  let log = ""
  child.stderr.on("data", (text) => (log = log.slice(0, 10_000) + text))
  await eventually(() => log.includes("process up"))
  return { port, stop: () => Promise.all([once(child, "exit"), child.kill("SIGKILL")]) }
}

/**
 * A server on a free loopback port. `stop` keeps its data for `start`, and `remove` does not. With `isPooled`, the urls of its
 * databases lead through PgBouncer.
 */
export const startPostgres = async (isPooled = false) => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-postgres-"))
  chmodSync(folder, 0o777)
  const data = join(folder, "data")
  const port = await freePort()
  const pooler = isPooled ? await startPooler(folder, port) : undefined
  const urlOf = (name: string, at = port) => `postgres://postgres@127.0.0.1:${at}/${name}`
  const flags = `-p ${port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c max_connections=300`
  let databases = 0
  const postgres = {
    port,
    data,
    isPooled,
    start: () => postgresProgram("pg_ctl", "start", "-w", "-D", data, "-l", join(folder, "log"), "-o", flags),
    stop: (mode = "fast") => postgresProgram("pg_ctl", "stop", "-w", "-D", data, "-m", mode),
    /** Makes an empty database, and gives its url. */
    create: async (options = "") => {
      const name = `${isPooled ? "pooled" : "tasks"}_${++databases}`
      const client = new pg.Client(urlOf("postgres"))
      await client.connect()
      await client.query(`CREATE DATABASE ${name} ${options}`).finally(() => client.end())
      return urlOf(name, pooler?.port)
    },
    remove: async () => {
      await pooler?.stop()
      await postgres.stop("immediate").catch(() => {})
      rmSync(folder, { recursive: true, force: true })
    }
  }
  await postgresProgram("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
  await postgres.start()
  return postgres
}

export const skip = (title: string, lack: string, required = false) => {
  const reason = `"${title}" needs ${lack}`
  if (required) return it(title, () => Promise.reject(new Error(reason)))
  process.stderr.write(`Skipped: ${reason}\n`)
  return it.skip(title, () => {})
}

/**
 * `describe`, where PostgreSQL is installed. Elsewhere the tests are skipped, or fail under `REQUIRE_POSTGRES=1`.
 * `body` gets a store, whose `create()` gives the url of an empty database, and which can `stop()` and `start()`.
 */
export const describePostgres = (title: string, body, isPooled = false) => {
  const isRequired = process.env.REQUIRE_POSTGRES === "1"
  if (!bin) return skip(title, "PostgreSQL's initdb, or POSTGRES_BIN", isRequired)
  if (isPooled && !pgBouncer) return skip(title, "pgbouncer", isRequired)
  return describe(title, () => {
    const store = { kind: "postgres" }
    beforeAll(async () => {
      Object.assign(store, await startPostgres(isPooled))
    }, 60_000)
    afterAll(() => store.remove?.())
    body(store)
  })
}
