import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Tool from "sluice-mcp/Tool"
import { Folder } from "./folder.ts"
import { cursor, fromCursor, nextCursor, Page, pageBytes, startOf, toCursor } from "./pages.ts"

export const listFiles = Tool.make("list_files", {
  description: "List the files in a folder and in all the folders under it, except .git",
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: Schema.Struct({
    path: Schema.optional(Schema.String.annotate({ description: "The folder; by default, the whole workspace" })),
    cursor
  }),
  output: Schema.Struct({ files: Schema.Array(Schema.String), nextCursor }),
  handler: Effect.fnUntraced(function* ({ path = ".", cursor }) {
    const folder = yield* Folder
    const from = yield* fromCursor(cursor)
    const page = new Page<string>(yield* pageBytes, 1000)
    const leftOver = yield* Stream.runHead(Stream.dropWhile(folder.walk(path, from.path), (file) => page.add(file)))
    return { files: page.items, nextCursor: Option.isSome(leftOver) ? toCursor(startOf(leftOver.value)) : undefined }
  })
})
