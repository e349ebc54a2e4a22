/** Tool search, as a server carries it. The rest of this folder is loaded when a server opens it. */
import * as Effect from "effect/Effect"
import type { Extension } from "../../server/core.ts"

export const toolSearch: Extension = {
  id: "toolSearch",
  revisions: "all",
  open: (core) =>
    Effect.map(
      Effect.promise(() => import("./open.ts")),
      ({ hooksFor }) => hooksFor(core)
    )
}
