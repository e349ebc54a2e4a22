/** An audit log in a file, with one line of JSON for each record. */
import { detach, nextTurn, toUtf8 } from "../../base/platform.ts"
import type { Primitives } from "../../base/primitives.ts"
import { escape, otherLineBreaks } from "../../base/json.ts"
import type { AuditRecord } from "./record.ts"

type Files = ReturnType<NonNullable<Primitives["files"]>>

const call = <A>(start: (done: (error: Error | null, value?: A) => void) => void): Promise<A> =>
  new Promise((resolve, reject) => start((error, value) => (error ? reject(error) : resolve(value!))))

/**
 * The file is opened for each write, so one that has been moved away is made anew. The lines go in one write, so those of
 * several processes do not mix. A `FileHandle` takes twice as long to open.
 */
export const append = async (files: Files, path: string, lines: string): Promise<void> => {
  const plain = toUtf8(lines)
  const bytes = plain.length === lines.length ? plain : toUtf8(lines.replace(otherLineBreaks, escape))
  const file = await call<number>((done) => files.open(path, "a", 0o600, done))
  try {
    const written = await call<number>((done) => files.write(file, bytes, done))
    if (written === bytes.length) return
    // They are written again, and half a line would spoil the first of them.
    files.ftruncateSync(file, files.fstatSync(file).size - written)
    throw new Error(`There is no room to write to ${path}`)
  } finally {
    await call((done) => files.close(file, done))
  }
}

/** `JSON.stringify`, which would take a tenth of a small call's time. The middle of a line is mostly that of the one before. */
const lineWriter = (): ((record: AuditRecord) => string) => {
  let last: AuditRecord | undefined
  let middle = ""
  return (record) => {
    const { time, id, caller, client, method, name, upstream, outcome, ms } = record
    if (
      !last ||
      name !== last.name ||
      caller !== last.caller ||
      client !== last.client ||
      method !== last.method ||
      upstream !== last.upstream
    )
      middle = detach(`",${JSON.stringify({ caller, client, method, name, upstream }).slice(1, -1)},`)
    last = record
    const args = record.arguments === undefined ? "" : `"arguments":${JSON.stringify(record.arguments)},`
    return `{"time":"${time}","id":"${id}${middle}${args}"outcome":"${outcome}","ms":${ms}}\n`
  }
}

/** The records that come while the file is being written share the next write, and its promise. */
export const fileSink = (files: Files, path: string): ((record: AuditRecord) => Promise<void>) => {
  const lineOf = lineWriter()
  let lines = ""
  let next: Promise<void> | undefined
  let previous: Promise<unknown> = Promise.resolve()
  const write = async (): Promise<void> => {
    await previous
    await new Promise<void>((resolve) => nextTurn(resolve))
    const writing = append(files, path, lines)
    lines = ""
    next = undefined
    previous = writing.catch(() => {})
    return writing
  }
  return (record) => {
    lines += lineOf(record)
    return (next ??= write())
  }
}
