import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Call } from "sluice-mcp/Call"
import { ResourceNotFound } from "sluice-mcp/Errors"
import * as Resource from "sluice-mcp/Resource"
import { Folder, refusal } from "./folder.ts"
import { toJson } from "./pages.ts"
import { decode } from "./text.ts"

const uriOf = (path: string): string => `workspace:///${path.split("/").map(encodeURIComponent).join("/")}`

export const files = Resource.template("workspace:///{+path}", {
  name: "file",
  description: "A file in the workspace",
  list: Stream.unwrap(Folder.useSync((folder) => folder.walk("."))).pipe(
    Stream.map((path) => ({ uri: uriOf(path), name: path }))
  ),
  complete: {
    path: Effect.fnUntraced(function* (typed: string) {
      const parent = typed.slice(0, typed.lastIndexOf("/") + 1)
      const entries = yield* (yield* Folder).entries(parent)
      return entries
        .map(({ name, isFolder }) => `${parent}${name}${isFolder ? "/" : ""}`)
        .filter((path) => path.startsWith(typed))
    })
  },
  handler: Effect.fnUntraced(function* ({ path }) {
    const { name: uri, maxOutputBytes } = yield* Call
    const file = yield* Effect.mapError((yield* Folder).open(path), () => new ResourceNotFound({ uri }))
    // The protocol has no pages for a resource.
    const tooLong = refusal(path, "is too long to be a resource; use the read_file tool")
    if (file.size > maxOutputBytes) return yield* tooLong
    const blob = yield* file.read(0, maxOutputBytes)
    const text = decode(blob, 0, true)
    const bytes = text === undefined ? (blob.length * 4) / 3 : Buffer.byteLength(toJson(text))
    if (bytes + Buffer.byteLength(toJson(uri)) + 128 > maxOutputBytes) return yield* tooLong
    return text === undefined ? { blob, mimeType: "application/octet-stream" } : { text, mimeType: "text/plain" }
  })
})
