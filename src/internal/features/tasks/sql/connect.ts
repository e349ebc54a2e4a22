/** Opens the database that a url names, with a driver that is loaded only then. */
import type * as PgClient from "@effect/sql-pg/PgClient"
import type * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type * as Fs from "node:fs"
import type * as Os from "node:os"
import { InvalidConfig } from "../../../../Errors.ts"
import { objectOrEmpty, oneLine } from "../../../base/json.ts"
import type { Database } from "../settings.ts"

export const invalid = (problem: string): InvalidConfig => new InvalidConfig({ field: "Task.layer", problem })

export const isPostgres = (sql: SqlClient): boolean => sql.onDialectOrElse({ pg: () => true, orElse: () => false })
export const isSqlite = (sql: SqlClient): boolean => sql.onDialectOrElse({ sqlite: () => true, orElse: () => false })

/** A driver's errors say little until their causes are added. None of them holds the url. */
const describe = (error: unknown, depth = 0): string => {
  if (!(error instanceof Error)) return String(error)
  const inner = error.cause === undefined || depth === 4 ? "" : describe(error.cause, depth + 1)
  return inner.includes(error.message) ? inner : [error.message, inner].filter(Boolean).join(": ")
}

export const asSetupError = <A, R>(opening: Effect.Effect<A, unknown, R>): Effect.Effect<A, InvalidConfig, R> =>
  Effect.catchCause(opening, (cause) => {
    if (Cause.hasInterruptsOnly(cause)) return Effect.interrupt
    const error = Cause.squash(cause)
    return Effect.fail(
      error instanceof InvalidConfig ? error : invalid(`cannot open its database: ${oneLine(describe(error))}`)
    )
  })

/** The name is hidden from bundlers, which would otherwise need both drivers, and load `node:sqlite` at every start. */
const load = <A>(name: string, ...path: ReadonlyArray<string>): Effect.Effect<A, InvalidConfig> =>
  Effect.tryPromise({
    try: () => import([name, ...path].join("/")) as Promise<A>,
    catch: (error) =>
      objectOrEmpty(error).code === "ERR_UNKNOWN_BUILTIN_MODULE" || String(error).includes("node:sqlite")
        ? invalid("needs Node 22.16 or later for a sqlite: url; upgrade Node, or use postgres://")
        : invalid(`needs the package ${name} for this url; run npm install ${name} (${oneLine(String(error))})`)
  })

const clientIn = (layer: Layer.Layer<SqlClient, unknown>): Effect.Effect<SqlClient, unknown, Scope.Scope> =>
  Effect.map(Layer.build(layer), Context.get(SqlClient))

/** SQLite gives its log and its index the mode of the file. A file that was shared with a group alone stays so. */
const makePrivate = (fs: typeof Fs, filename: string): void => {
  if (!fs.existsSync(filename)) return fs.writeFileSync(filename, "", { flag: "a", mode: 0o600 })
  for (const path of [filename, `${filename}-wal`, `${filename}-shm`]) {
    if ((fs.statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o004) fs.chmodSync(path, 0o600)
  }
}

const openSqlite = Effect.fnUntraced(function* (filename: string) {
  const sqlite = yield* load<typeof SqliteClient>("@effect/sql-sqlite-node", "SqliteClient")
  const fs = yield* load<typeof Fs>("node:fs")
  // The file may be another user's, and the driver has better words for a path that cannot be opened.
  if (filename !== ":memory:") yield* Effect.ignore(Effect.try(() => makePrivate(fs, filename)))
  return yield* Effect.tap(clientIn(sqlite.layer({ filename })), (sql) => sql`PRAGMA secure_delete = ON`)
})

type Tls = NonNullable<PgClient.PgClientConfig["ssl"]>

/** The ways to connect that `psql` would try for these parameters, in its order. The driver knows only some of them. */
const attemptsFor = Effect.fnUntraced(function* (parameters: URLSearchParams) {
  const root = parameters.get("sslrootcert")
  const implied = root === "system" ? "verify-full" : parameters.get("ssl") === "true" ? "require" : "prefer"
  const mode = parameters.get("sslmode") ?? implied
  if (mode === "disable") return [false]
  const [fs, os] = [yield* load<typeof Fs>("node:fs"), yield* load<typeof Os>("node:os")]
  // A container may run as a user who has no home.
  const home = yield* Effect.orElseSucceed(Effect.try(os.homedir), () => undefined)
  const read = (parameter: string, usualName: string): string | undefined => {
    const usual = home && `${home}/.postgresql/${usualName}`
    const path = parameters.get(parameter) || (usual && fs.existsSync(usual) ? usual : undefined)
    return path && fs.readFileSync(path, "utf8")
  }
  const ca = root === "system" ? undefined : read("sslrootcert", "root.crt")
  const tls: Tls = {
    ca,
    cert: read("sslcert", "postgresql.crt"),
    key: read("sslkey", "postgresql.key"),
    passphrase: parameters.get("sslpassword") ?? undefined,
    rejectUnauthorized: ca !== undefined || root === "system" || mode.startsWith("verify-"),
    // Anyone can get a certificate from a public authority, so with those the name is always checked.
    ...(ca !== undefined && mode !== "verify-full" && { checkServerIdentity: () => undefined })
  }
  return (mode === "prefer" ? [tls, false] : mode === "allow" ? [false, tls] : [tls]) as ReadonlyArray<Tls>
})

const openPostgres = Effect.fnUntraced(function* (secret: Redacted.Redacted) {
  const postgres = yield* load<typeof PgClient>("@effect/sql-pg", "PgClient")
  // Beside a bundle the driver has a copy of Effect of its own, which cannot read the secrets of ours.
  const { make } = yield* load<typeof Redacted>("effect", "Redacted")
  const text = Redacted.value(secret)
  const scope = yield* Effect.scope
  const attempt = Effect.fnUntraced(function* (ssl: Tls) {
    const own = yield* Scope.fork(scope)
    // A pooler in transaction mode gives each statement any connection, so none is prepared under a name.
    const layer = postgres.layer({ url: make(text), ssl, prepare: false, connectTimeout: "3 seconds" })
    return yield* Effect.tap(clientIn(layer), (sql) => sql`SELECT 1`).pipe(
      Scope.provide(own),
      Effect.onError(() => Scope.close(own, Exit.void))
    )
  })
  const errors = new Set<string>()
  for (const ssl of yield* attemptsFor(new URLSearchParams(/\?([^#]*)/.exec(text)?.[1]))) {
    const exit = yield* Effect.exit(attempt(ssl))
    if (Exit.isSuccess(exit)) return exit.value
    errors.add(describe(Cause.squash(exit.cause)))
  }
  return yield* Effect.fail(new Error([...errors].join("; then ")))
})

export const connect = (database: Database): Effect.Effect<SqlClient, InvalidConfig, Scope.Scope> => {
  if (database.kind === "sqlite") return asSetupError(openSqlite(database.filename))
  if (database.kind === "postgres") return asSetupError(openPostgres(database.url))
  const sql = database.kind === "own" ? Context.getOrUndefined(database.services, SqlClient) : undefined
  return sql === undefined ? Effect.fail(invalid("needs a url, or a SqlClient provided to it")) : Effect.succeed(sql)
}
