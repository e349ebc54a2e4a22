/** An empty database for one run, in a temporary folder. PostgreSQL is a server of its own on a loopback port. */
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { freePort, host } from "../driver/http.ts"
import { until } from "./node.ts"

export const stores = { memory: "Memory", sqlite: "SQLite", postgres: "PostgreSQL" }
export type Store = keyof typeof stores

const debian = "/usr/lib/postgresql"
const postgresBin = [
  ...(process.env.PATH ?? "").split(delimiter),
  ...(existsSync(debian) ? readdirSync(debian).map((version) => join(debian, version, "bin")) : [])
].find((folder) => existsSync(join(folder, "initdb")))

/** Why this machine cannot use the store, if it cannot. */
export const lackOf = (store: Store) => {
  if (store === "sqlite" && !process.getBuiltinModule("node:sqlite")) return "needs a Node with node:sqlite"
  return store === "postgres" && postgresBin === undefined ? "needs PostgreSQL's initdb" : undefined
}

const idOfNobody = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }))

const startPostgres = async (folder: string) => {
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: idOfNobody("-u"), gid: idOfNobody("-g") } : undefined
  if (user) chownSync(folder, user.uid, user.gid)
  const program = (name: string) => join(postgresBin ?? "", name)
  const options = { ...user, cwd: folder }
  execFileSync(program("initdb"), ["-D", "data", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-sync"], options)
  const port = await freePort()
  const server = spawn(program("postgres"), ["-D", "data", "-h", host, "-p", String(port), "-k", ""], options)
  const exited = once(server, "exit")
  const quit = () => server.kill("SIGQUIT")
  process.prependListener("exit", quit)
  let log = ""
  server.stderr.on("data", (text: Buffer) => (log = (log + text.toString()).slice(-2000)))
  await until("PostgreSQL", () => {
    if (server.exitCode !== null) throw new Error(`PostgreSQL has ended\n${log}`)
    return log.includes("ready to accept connections") || undefined
  })
  const stop = async () => {
    process.off("exit", quit)
    quit()
    await exited
  }
  return { url: `postgres://bench@${host}:${port}/postgres`, stop }
}

/** Ends every connection to a PostgreSQL database. */
export const dropConnections = (url: string) => {
  const dropping = PgClient.PgClient.use(
    (sql) => sql`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE datname = current_database() AND pid <> pg_backend_pid()`
  )
  return Effect.runPromise(Effect.provide(dropping, PgClient.layer({ url: Redacted.make(url) })))
}

/** The URL of the store in memory is empty. `use` may put files of its own in `folder`. */
export const withDatabase = async <A>(store: Store, use: (url: string, folder: string) => Promise<A>) => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-tasks-"))
  const remove = () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  process.on("exit", remove)
  try {
    if (store !== "postgres") return await use(store === "sqlite" ? `sqlite:${join(folder, "tasks.db")}` : "", folder)
    const { url, stop } = await startPostgres(folder)
    return await use(url, folder).finally(stop)
  } finally {
    process.off("exit", remove)
    remove()
  }
}
