/** An audit log in a file or on stderr, with one line of JSON for each record. */
import { detach, nextTurn, toUtf8 } from "../../base/platform.ts"
import { escape, otherLineBreaks } from "../../base/json.ts"
import type { AuditRecord } from "./record.ts"

/** Measuring first spares ASCII, the usual case, a search for breaks. */
const bytesOf = (lines: string): Uint8Array => {
  const bytes = toUtf8(lines)
  return bytes.length === lines.length ? bytes : toUtf8(lines.replace(otherLineBreaks, escape))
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

/** One record at a time: a pipe keeps a short write in one piece, and the log's lines need not wait behind a backlog. */
export const streamSink = (write: (line: Uint8Array) => Promise<void>): ((record: AuditRecord) => Promise<void>) => {
  const lineOf = lineWriter()
  let previous: Promise<void> = Promise.resolve()
  return (record) => {
    const send = (): Promise<void> => write(bytesOf(lineOf(record)))
    return (previous = previous.then(send, send))
  }
}

/** The records that come while the file is being written share the next write, and its promise. */
export const fileSink = (append: (bytes: Uint8Array) => Promise<void>): ((record: AuditRecord) => Promise<void>) => {
  const lineOf = lineWriter()
  let lines = ""
  let next: Promise<void> | undefined
  let previous: Promise<unknown> = Promise.resolve()
  const write = async (): Promise<void> => {
    await previous
    await new Promise<void>((resolve) => nextTurn(resolve))
    const writing = append(bytesOf(lines))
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
