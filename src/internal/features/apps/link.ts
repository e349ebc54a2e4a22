/** A tool's `app` option. The page brings the code that links it, so a server without pages loads only this. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Item } from "../../server/catalog/item.ts"

export type Definition = Item<unknown> & { readonly options: object }

declare const IsPage: unique symbol

export interface Page<out R = never> extends Item<R> {
  readonly _tag: "Resource"
  readonly uri: string
  /** Exists in the type alone. */
  readonly [IsPage]: true
  /** @internal Gives the fields that the tool has in the place of its own. */
  readonly link: (tool: Definition, link: JsonObject) => Partial<Definition>
}

/** A page, and who may call the tool: the model and the page, by default. */
export interface Link<R = never> {
  readonly page: Page<R>
  /** Without `"model"`, the tool does not exist for a host that has no apps. */
  readonly visibility?: ReadonlyArray<"model" | "app"> | undefined
}

export const linked = <T extends Definition>(tool: T): T => {
  const { app } = objectOrEmpty(tool.options)
  if (app === undefined) return tool
  const link = "page" in objectOrEmpty(app) ? objectOrEmpty(app) : { page: app }
  if (typeof objectOrEmpty(link.page).link === "function") return { ...tool, ...(link.page as Page).link(tool, link) }
  const problem = "must be a page from App.make, or { page, visibility }"
  return { ...tool, load: Effect.fail(new InvalidConfig({ field: `${tool.name}.app`, problem })) }
}
