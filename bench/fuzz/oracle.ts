/** What the parsers should find, worked out the slow way: with the whole input at hand, and `JSON.parse`. */
import assert from "node:assert/strict"
import { isUtf8 } from "node:buffer"

const maxIdBytes = 3584

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value)

/** Undefined, which JSON cannot spell, for what is not JSON. */
export const parse = (bytes: Buffer): unknown => {
  try {
    return isUtf8(bytes) ? JSON.parse(bytes.toString()) : undefined
  } catch {
    return undefined
  }
}

/** The lines of some bytes, without their ends and byte order marks. */
export const linesOf = (bytes: Buffer): Array<Buffer> =>
  bytes
    .toString("latin1")
    .split("\n")
    .map((line) => Buffer.from(line.replace(/\r$/, "").replace(/^\xef\xbb\xbf/, ""), "latin1"))

export const depthOf = (value: unknown): number =>
  typeof value === "object" && value !== null ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0

export const kindOf = (message: unknown): "request" | "notification" | "response" => {
  if (!isObject(message)) return "request"
  if (typeof message.method === "string" && !("id" in message)) return "notification"
  return !("method" in message) && ("result" in message || "error" in message) ? "response" : "request"
}

export const isId = (id: unknown): boolean => typeof id === "string" || Number.isInteger(id)

export const isTooLong = (id: unknown): boolean =>
  typeof id === "string" &&
  Buffer.byteLength(JSON.stringify(id).replace(/[\u0085\u2028\u2029]/g, "\\u0000")) > maxIdBytes

/** `JSON.parse` rounds a big integer, so its digits are looked for in the text. */
export const assertEcho = (echo: string | undefined, id: unknown, text: string): void => {
  if (!isId(id)) return assert.equal(echo, undefined)
  assert.ok(echo !== undefined && JSON.parse(echo) === id, `The id ${JSON.stringify(id)} is echoed as ${echo}`)
  if (typeof id === "number" && !Number.isSafeInteger(id)) assert.ok(text.includes(echo), `No id ${echo} was sent`)
}

/** The same for a message's own id, which is not echoed past its bound. */
export const assertId = (echo: string | undefined, message: unknown, text: string): void =>
  assertEcho(echo, isObject(message) && !isTooLong(message.id) ? message.id : undefined, text)
