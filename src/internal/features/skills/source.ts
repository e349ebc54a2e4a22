/** A folder of skills, as an item of a server. */
import * as Effect from "effect/Effect"
import { checkOptions } from "../../base/options.ts"
import type { Source } from "../../server/catalog/source.ts"
import { extensionId } from "./spec.ts"
import type { Extension } from "../../server/core.ts"
import { skillMethods } from "./methods.ts"
import { asFault, fault } from "./bounds.ts"
import type { Files } from "./files.ts"
import { Folder, type FolderOptions } from "./folder.ts"

const owner = "Skill.directory"

const declaration: Extension = {
  id: extensionId,
  revisions: "all",
  capability: { directoryRead: true },
  open: () => Effect.succeed({})
}

export const sourceOf = <R>(path: string | URL, options: FolderOptions): Source<R> => ({
  _tag: "Source",
  name: owner,
  offers: ["resources"],
  changes: true,
  limits: options?.limits,
  extensions: [skillMethods, declaration],
  open: Effect.fnUntraced(function* (place) {
    // An empty path, as from a variable that is not set, would stand for the working directory.
    if (!(path instanceof URL) && (typeof path !== "string" || path === "")) {
      return yield* fault(owner, "takes a path or a file URL first, and then its options")
    }
    yield* checkOptions(options, { visible: "Effect or function", limits: "object" }, owner)
    const files = yield* Effect.promise(async (): Promise<Files | undefined> => (await import("#node-files")).files)
    if (files === undefined) return yield* fault(owner, "needs a runtime with Node's file system")
    const root = yield* Effect.tryPromise({
      try: () => files.realPath(path),
      catch: (error) => asFault(String(path), error)
    })
    yield* new Folder(place, files, root, options).open()
  })
})
