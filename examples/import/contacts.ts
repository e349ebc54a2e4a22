/** The files that are imported, and the database that they go to. */
import { createHash } from "node:crypto"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { SqlClient } from "effect/sql/SqlClient"
import { ToolError } from "sluice-mcp/Errors"

const maxFileBytes = 1024 * 1024

export const FileName = Schema.String.check(Schema.isPattern(/^[\w-]{1,64}\.jsonl$/)).annotate({
  description: "A file in the inbox, with one { email, name } on each line"
})

/** A step's result is stored, so it holds the file's digest and not its rows. */
export const Report = Schema.Struct({ digest: Schema.String, valid: Schema.Int, invalid: Schema.Int })

const Contact = Schema.Struct({
  email: Schema.String.check(Schema.isPattern(/^[^\s@]+@[^\s@]+$/)),
  name: Schema.NonEmptyString
})
const decodeRow = Schema.decodeOption(Schema.fromJsonString(Contact))

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex")

const read = Effect.fnUntraced(function* (file: string) {
  const fs = yield* FileSystem
  const orRefuse = Effect.mapError(() => new ToolError({ message: `The inbox has no readable file ${file}` }))
  const { size } = yield* orRefuse(fs.stat(`inbox/${file}`))
  if (Number(size) > maxFileBytes) return yield* new ToolError({ message: `${file} is over ${maxFileBytes} bytes` })
  const text = yield* orRefuse(fs.readFileString(`inbox/${file}`))
  const rows = text.split("\n").filter((row) => row.trim() !== "")
  const contacts = rows.flatMap((row) => Option.toArray(decodeRow(row)))
  return { digest: sha256(text), contacts, invalid: rows.length - contacts.length }
})

export const check = (file: string) =>
  Effect.map(read(file), ({ digest, contacts, invalid }) => ({ digest, valid: contacts.length, invalid }))

/** Days may pass before the approval, and only the file that was approved may be imported. */
export const rowsIn = Effect.fnUntraced(function* (file: string, approvedDigest: string, from: number, to: number) {
  const { digest, contacts } = yield* read(file)
  if (digest !== approvedDigest) return yield* new ToolError({ message: `${file} has changed since it was checked` })
  return contacts.slice(from, to)
})

const client = Effect.promise(async (): Promise<Layer.Layer<SqlClient, unknown>> => {
  const url = process.env.DATABASE_URL
  return url
    ? (await import("@effect/sql-pg/PgClient")).layer({ url: Redacted.make(url) })
    : (await import("@effect/sql-sqlite-node/SqliteClient")).layer({ filename: "contacts.db" })
})

const tables = Effect.gen(function* () {
  const sql = yield* SqlClient
  yield* sql`CREATE TABLE IF NOT EXISTS contacts (email TEXT NOT NULL, name TEXT NOT NULL)`
  yield* sql`CREATE TABLE IF NOT EXISTS batches (id TEXT PRIMARY KEY)`
})

export const database = Layer.provideMerge(Layer.effectDiscard(tables), Layer.unwrap(client))
