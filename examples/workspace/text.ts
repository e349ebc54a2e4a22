/** Files as UTF-8 text. */
import * as Effect from "effect/Effect"
import { type OpenFile, refusal } from "./folder.ts"

/**
 * The text of bytes that begin at `offset` in their file, or nothing if the file is binary: not UTF-8, or with a NUL
 * near its start. Unless they are the last, a character that they hold only a part of is left for the next read.
 */
export const decode = (bytes: Uint8Array, offset: number, isLast: boolean): string | undefined => {
  if (bytes.subarray(0, Math.max(0, 8000 - offset)).includes(0)) return undefined
  try {
    // A byte order mark is kept, so that the pages add up to the file.
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: !isLast })
  } catch {
    return undefined
  }
}

/** Whole characters, from at most `length` bytes at `offset`. */
export const readText = Effect.fnUntraced(function* (file: OpenFile, offset: number, length: number) {
  const bytes = yield* file.read(offset, length)
  const isLast = bytes.length < length || offset + bytes.length === file.size
  const text = decode(bytes, offset, isLast)
  if (text === undefined) return yield* refusal(file.path, "is a binary file, not UTF-8 text")
  return { text, isLast }
})

/** A part of a text, without half a character at either end. */
export const slice = (text: string, start: number, end?: number): string =>
  text.slice(start, end).replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, "")
