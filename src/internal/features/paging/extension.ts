/** Paging, as a server or a tool carries it. The rest of this folder is loaded when a server opens it. */
import * as Effect from "effect/Effect"
import type { JsonObject } from "../../base/json.ts"
import type { ItemExtension } from "../../server/catalog/item.ts"
import { checkPaging } from "./settings.ts"

/** An `Extension`. That type cannot be named here, since it refers to `Tool`, which imports this file. */
const extension = {
  id: "paging",
  revisions: "all",
  check: (options: JsonObject, key: string) => checkPaging(options.paging, `${key}.paging`),
  open: (core: never) =>
    Effect.flatMap(
      Effect.promise(() => import("./open.ts")),
      ({ open }) => open(core)
    )
}

export const paging: ItemExtension = extension
