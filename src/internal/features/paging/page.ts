/** Cuts one page from a text, and words the notice that follows it. */
import type { JsonObject } from "../../base/json.ts"
import { byteLength, detach } from "../../base/platform.ts"
import { type Result, resultOf } from "../../protocol/messages.ts"
import { cursorAt, type TextRecord } from "./record.ts"

export const readMoreName = "read_more"
export const cursorKey = "sluice-mcp/nextCursor"

export interface Page {
  readonly text: string
  /** For the model, in a block of its own. */
  readonly notice?: string | undefined
  readonly cursor?: string | undefined
  readonly isError?: boolean | undefined
}

/** What a result has besides its text, and sends with its first page. */
export interface Extras {
  /** The other fields of the page's block, such as annotations. */
  readonly block?: JsonObject | undefined
  readonly blocks?: ReadonlyArray<unknown> | undefined
  readonly _meta?: JsonObject | undefined
}

const fieldsOf = ({ text, notice, cursor, isError }: Page, extras: Extras = {}): JsonObject => ({
  content: [
    { ...extras.block, type: "text", text },
    ...(notice ? [{ type: "text", text: notice }] : []),
    ...(extras.blocks ?? [])
  ],
  isError: isError || undefined,
  _meta: cursor === undefined ? extras._meta : { ...extras._meta, [cursorKey]: cursor }
})

export const encodePage = (page: Page, extras?: Extras): Result => resultOf(fieldsOf(page, extras), page.isError)

/** What leads from a page that ends at byte `end` to the next. */
export const onwards = (id: string, record: TextRecord, end: number): { notice: string; cursor: string } => {
  const cursor = cursorAt(id, record, end)
  const notice = `The text goes on after byte ${end} of ${record.bytes}. For the next page, call ${readMoreName} with {"cursor":"${cursor}"}`
  return { notice, cursor }
}

const shortEscapes = new Set(Array.from('"\\\b\f\n\r\t', (character) => character.charCodeAt(0)))

/** The bytes of one character as `encode` writes it. */
const encodedBytes = (code: number): number => {
  if (code < 0x80) return shortEscapes.has(code) ? 2 : code < 0x20 ? 6 : 1
  if (code === 0x85 || code === 0x2028 || code === 0x2029) return 6
  return code < 0x800 ? 2 : code < 0x10000 ? 3 : 4
}

/** The longest start of `text`, in whole characters, that takes at most `room` bytes inside a string of JSON. */
export const startWithin = (text: string, room: number): { readonly text: string; readonly bytes: number } => {
  let end = 0
  while (end < text.length) {
    const code = text.codePointAt(end)!
    if ((room -= encodedBytes(code)) < 0) break
    end += code > 0xffff ? 2 : 1
  }
  const start = detach(text.slice(0, end))
  return { text: start, bytes: byteLength(start) }
}
