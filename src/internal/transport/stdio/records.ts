/** Audit records on stderr. They are never dropped, each has a line to itself, and nothing else there can pass for one. */
import { isObject, parseOrUndefined } from "../../base/json.ts"
import { callBack, divertStderr, type Write } from "./stdio.ts"

const lineFeed = 10

/** Some readers end a line at any of these. */
// oxlint-disable-next-line no-control-regex
const lines = /[^\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+/g

/** The lines of a JSON logger pass. One that does not parse may be completed by the next write. */
const mayPassForRecord = (line: string): boolean => {
  if (!line.trimStart().startsWith("{")) return false
  const value = parseOrUndefined(line)
  return !isObject(value) || Object.hasOwn(value, "outcome")
}

const marked = (chunk: string | Uint8Array, encoding: unknown): Buffer => {
  const isEncoding = typeof encoding === "string" && Buffer.isEncoding(encoding)
  const bytes = typeof chunk === "string" ? Buffer.from(chunk, isEncoding ? encoding : "utf8") : Buffer.from(chunk)
  if (!bytes.includes("{")) return bytes
  const text = bytes.toString()
  const safe = text.replace(lines, (line) => (mayPassForRecord(line) ? `log: ${line}` : line))
  return safe === text ? bytes : Buffer.from(safe)
}

type WriteRecord = (line: Uint8Array) => Promise<void>

const claim = (): WriteRecord => {
  const fs = process.getBuiltinModule("node:fs")
  const stats = fs.fstatSync(2)
  // An earlier process may have been killed inside a line.
  let isMidLine = stats.isFile() && stats.size > 0

  const toStream = (bytes: Uint8Array, rest: ReadonlyArray<unknown>): boolean => {
    if (bytes.length > 0) isMidLine = bytes.at(-1) !== lineFeed
    return own(bytes, ...rest)
  }

  /** Node's stream for a file takes a write that a full disk has cut short for a success. */
  const toFile = (bytes: Uint8Array, rest: ReadonlyArray<unknown>): boolean => {
    try {
      const written = fs.writeSync(2, bytes)
      if (written > 0) isMidLine = bytes[written - 1] !== lineFeed
      // If only the line feed is missing, the record is there, and must not be written again.
      return callBack(rest, written < bytes.length - 1 ? new Error("There is no room to write to stderr") : undefined)
    } catch (error) {
      return callBack(rest, error)
    }
  }

  const put = stats.isFile() ? toFile : toStream
  const own: Write = divertStderr((chunk, ...rest) => put(marked(chunk, rest[0]), rest))
  return (line) =>
    new Promise((resolve, reject) => {
      const done = (error?: Error | null): void => (error ? reject(error) : resolve())
      put(isMidLine ? Buffer.concat([Buffer.of(lineFeed), line]) : line, [done])
    })
}

let writeRecord: WriteRecord | undefined

/** Lasts as long as the process, since a handler may still print after its server has closed. */
export const claimStderr = (): WriteRecord => (writeRecord ??= claim())
