/** The work of an import's steps. Each is safe to repeat, since the step that a crash cuts short runs again. */
import { createHash } from "node:crypto"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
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

/** Days may pass before the approval, and only the file that the user approved may be imported. */
export const importRows = Effect.fnUntraced(function* (file: string, approvedDigest: string, from: number, to: number) {
  const fs = yield* FileSystem
  const { digest, contacts } = yield* read(file)
  if (digest !== approvedDigest) return yield* new ToolError({ message: `${file} has changed since it was checked` })
  const batch = contacts.slice(from, to)
  yield* fs.makeDirectory("contacts", { recursive: true })
  // The address names the file, so a contact that is written twice is there once.
  for (const contact of batch) {
    yield* fs.writeFileString(`contacts/${sha256(contact.email.toLowerCase())}.json`, JSON.stringify(contact))
  }
  return batch.length
})
