/** How much fits in one result, and where the next one begins. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Call } from "sluice-mcp/Call"
import { ToolError } from "sluice-mcp/Errors"

/** JSON as the server writes it, which also escapes Unicode's other line breaks. */
export const toJson = (value: unknown): string => JSON.stringify(value).replace(/[\u0085\u2028\u2029]/g, "\\u2028")

/**
 * What a value adds to a structured result. That is sent twice, the second time as JSON inside a JSON string, so a
 * letter costs 2 bytes and a control character 13.
 */
export const weigh = (value: unknown): number => {
  const json = toJson(value)
  return Buffer.byteLength(json) + Buffer.byteLength(JSON.stringify(json))
}

/** The bytes that a page may weigh. The rest is for the result's own keys, and a cursor that holds the longest path. */
export const pageBytes = Call.useSync(({ maxOutputBytes }) => maxOutputBytes - Math.min(16_384, maxOutputBytes / 2))

/** A list that takes items until it is full. */
export class Page<A> {
  readonly items: Array<A> = []
  #room: number
  readonly #maxItems: number

  constructor(bytes: number, maxItems: number) {
    this.#room = bytes
    this.#maxItems = maxItems
  }

  /** False if the item has to wait for the next page. The first is always taken, or paging would never end. */
  add(item: A): boolean {
    this.#room -= weigh(item)
    if (this.items.length > 0 && (this.#room < 0 || this.items.length === this.#maxItems)) return false
    this.items.push(item)
    return true
  }
}

export const cursor = Schema.optional(Schema.String.annotate({ description: "The nextCursor of the last result" }))
export const nextCursor = Schema.optional(Schema.String.annotate({ description: "Present if there is more" }))
export const badCursor = new ToolError({ message: "The cursor is not one that this tool gave; start again without it" })

/** A position in a file, or in a walk. It is all in the cursor, so the server remembers nothing between pages. */
export interface Position {
  readonly path: string
  /** In bytes. */
  readonly offset: number
  /** The number of the line at `offset`. */
  readonly line: number
  /** The last line that a search has reported. */
  readonly reported: number
}

export const startOf = (path: string): Position => ({ path, offset: 0, line: 1, reported: 0 })

export const toCursor = ({ path, offset, line, reported }: Position): string =>
  Buffer.from(`${offset}:${line}:${reported}:${path}`).toString("base64url")

export const fromCursor = (text: string | undefined): Effect.Effect<Position, ToolError> => {
  if (!text) return Effect.succeed(startOf(""))
  const fields = /^(\d{1,15}):(\d{1,15}):(\d{1,15}):(.*)$/s.exec(Buffer.from(text, "base64url").toString())
  if (fields === null) return Effect.fail(badCursor)
  const [, offset, line, reported, path = ""] = fields
  return Effect.succeed({ path, offset: Number(offset), line: Number(line), reported: Number(reported) })
}
