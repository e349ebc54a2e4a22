/** Paging, as a server or a tool carries it. The rest of this folder is loaded when a server opens it. */
import * as Effect from "effect/Effect"
import type { Extension } from "../../server/core.ts"
import { checkPaging } from "./settings.ts"

export const paging: Extension = {
  id: "paging",
  revisions: "all",
  check: (options, key) => checkPaging(options.paging, `${key}.paging`),
  open: (core) =>
    Effect.flatMap(
      Effect.promise(() => import("./open.ts")),
      ({ open }) => open(core)
    )
}
