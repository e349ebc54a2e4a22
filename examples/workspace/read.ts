import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "sluice-mcp/Tool"
import { Folder } from "./folder.ts"
import { badCursor, cursor, fromCursor, nextCursor, pageBytes, startOf, toCursor, weigh } from "./pages.ts"
import { readText, slice } from "./text.ts"

/** As much of the start of a text as fits. */
const fit = (text: string, room: number): string => {
  const weight = weigh(text)
  return weight <= room ? text : fit(slice(text, 0, Math.floor((0.95 * text.length * room) / weight)), room)
}

const isInsideCharacter = ([byte = 0]: Uint8Array): boolean => (byte & 0xc0) === 0x80

export const readFile = Tool.make("read_file", {
  description: "Read a UTF-8 text file. A long one comes in pages, whose texts add up to the file exactly.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: Schema.Struct({ path: Schema.String.annotate({ description: "The file to read" }), cursor }),
  output: Schema.Struct({ text: Schema.String, nextCursor }),
  handler: Effect.fnUntraced(function* ({ path, cursor }) {
    const file = yield* (yield* Folder).open(path)
    const { offset } = yield* fromCursor(cursor)
    if (offset > file.size || (offset > 0 && isInsideCharacter(yield* file.read(offset, 1)))) return yield* badCursor

    const room = yield* pageBytes
    const read = yield* readText(file, offset, Math.floor(room / 2))
    const text = fit(read.text, room)
    if (read.isLast && text.length === read.text.length) return { text }
    return { text, nextCursor: toCursor({ ...startOf(""), offset: offset + Buffer.byteLength(text) }) }
  })
})
