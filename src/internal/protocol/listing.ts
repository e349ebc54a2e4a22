/** Descriptions of items and of the server, with only the fields that a revision has. */
import type { JsonObject } from "../base/json.ts"
import { has, type Revision } from "./revision.ts"

/** What every item may say about itself. */
export interface Described {
  readonly title?: string | undefined
  readonly description?: string | undefined
  readonly icons?: ReadonlyArray<object> | undefined
  readonly _meta?: JsonObject | undefined
}

export const describe = (revision: Revision, item: Described): JsonObject => ({
  title: has(revision, "titles") ? item.title : undefined,
  description: item.description,
  icons: has(revision, "icons") ? item.icons : undefined,
  _meta: has(revision, "itemMeta") ? item._meta : undefined
})
