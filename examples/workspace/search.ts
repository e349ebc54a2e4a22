import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Tool from "sluice-mcp/Tool"
import { Folder } from "./folder.ts"
import { cursor, fromCursor, nextCursor, Page, pageBytes, type Position, startOf, toCursor } from "./pages.ts"
import { readText, slice } from "./text.ts"

const maxQueryLength = 256
/** Files are read a window at a time, so a line of any length takes no more memory than this. */
const windowBytes = 64 * 1024
/** How many windows one call reads, whether or not it finds anything. */
const maxWindows = 2000

const Match = Schema.Struct({ path: Schema.String, line: Schema.Int, text: Schema.String })

interface Search {
  readonly needle: string
  readonly page: Page<typeof Match.Type>
  windows: number
}

/** Lower case with every character in its place: `İ` alone would grow, and `Σ` has two small forms. */
const fold = (text: string): string => text.replaceAll("İ", "i").toLowerCase().replaceAll("ς", "σ")

/** Adds a file's matches to the page. Gives the position to go on from if the call has to end first. */
const searchFile = Effect.fnUntraced(
  function* (search: Search, from: Position) {
    const file = yield* (yield* Folder).open(from.path)
    let { path, offset, line, reported } = from
    while (search.windows++ < maxWindows) {
      const { text, isLast } = yield* readText(file, offset, windowBytes)
      const lines = text.split("\n")
      // The end of an unfinished line is read again with the next window, where a match may be completed.
      const unfinished = isLast ? "" : lines.at(-1)!
      const again = slice(unfinished, -2 * maxQueryLength)
      const ready = isLast || again !== unfinished ? lines : lines.slice(0, -1)

      for (const [index, content] of ready.entries()) {
        const at = line + index > reported ? fold(content).indexOf(search.needle) : -1
        if (at < 0) continue
        const excerpt = slice(content, Math.max(0, at - 100), at + search.needle.length + 100).trim()
        if (!search.page.add({ path, line: line + index, text: excerpt })) return { path, offset, line, reported }
        reported = line + index
      }
      if (isLast) return undefined
      offset += Buffer.byteLength(text) - Buffer.byteLength(again)
      line += lines.length - 1
    }
    return { path, offset, line, reported }
  },
  Effect.scoped,
  // A binary or unreadable file has no matches.
  Effect.orElseSucceed(() => undefined)
)

export const search = Tool.make("search", {
  description: "Find the lines that contain a text, ignoring case. A page with no matches may still have a nextCursor.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: Schema.Struct({
    // A regular expression from a model could take for ever to match.
    query: Schema.String.annotate({ description: "Plain text within one line, not a pattern" }).check(
      Schema.isMinLength(1),
      Schema.isMaxLength(maxQueryLength)
    ),
    path: Schema.optional(Schema.String.annotate({ description: "A file or folder; by default, the whole workspace" })),
    cursor
  }),
  output: Schema.Struct({ matches: Schema.Array(Match), nextCursor }),
  handler: Effect.fnUntraced(function* ({ query, path = ".", cursor }) {
    const folder = yield* Folder
    const from = yield* fromCursor(cursor)
    const search: Search = { needle: fold(query), page: new Page(yield* pageBytes, 200), windows: 0 }
    const [next] = yield* folder.walk(path, from.path).pipe(
      Stream.mapEffect((file) => searchFile(search, file === from.path ? from : startOf(file))),
      Stream.filter((position) => position !== undefined),
      Stream.take(1),
      Stream.runCollect
    )
    return { matches: search.page.items, nextCursor: next && toCursor(next) }
  })
})
