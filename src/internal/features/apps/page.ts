/** A page, as an item: a resource whose text is fetched and measured when it is registered. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import * as Limits from "../../../Limits.ts"
import * as Resource from "../../../Resource.ts"
import { count, frameOverheadBytes, KiB, longestFrameBytes, MiB } from "../../base/bounds.ts"
import { encode, encodeText, isObject, type JsonObject, objectOrEmpty, typeOf } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import { hostHasApps } from "./host.ts"
import type { Item } from "../../server/catalog/item.ts"
import { extensionId, isAppOnly, mimeType } from "./spec.ts"
import type { Extension } from "../../server/core.ts"
import type { Page } from "./link.ts"
import { checkLink, checkPage, type Options } from "./options.ts"

type AnyOptions = Options<unknown, unknown>

const defaultMaxBytes = 4 * MiB

const extension: Extension = { id: extensionId, revisions: "all", capability: {}, open: () => Effect.succeed({}) }

/** Adds to `_meta.ui`, and keeps whatever else the author has put there. */
const withUi = (_meta: unknown, fields: JsonObject): JsonObject => {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined)
  return { ...objectOrEmpty(_meta), ui: { ...objectOrEmpty(objectOrEmpty(_meta).ui), ...Object.fromEntries(given) } }
}

const textOf = (html: AnyOptions["html"], field: string): Effect.Effect<string, InvalidConfig> => {
  const given: Effect.Effect<unknown, unknown, unknown> = Effect.isEffect(html)
    ? Effect.scoped(html)
    : Effect.promise(async () => (typeof html === "function" ? html() : html))
  return Effect.matchCauseEffect(given as Effect.Effect<unknown, unknown>, {
    onFailure: (cause) => new InvalidConfig({ field, problem: `failed: ${String(Cause.squash(cause))}` }),
    onSuccess: (text) =>
      typeof text === "string"
        ? Effect.succeed(text)
        : new InvalidConfig({ field, problem: `must be a string, or give one, not ${typeOf(text)}` })
  })
}

const load = Effect.fnUntraced(function* (uri: string, options: AnyOptions) {
  yield* checkPage(uri, options)
  const { html, maxBytes, csp, permissions, domain, prefersBorder, ...described } = options
  const bound = yield* count(`${uri}.maxBytes`, maxBytes, defaultMaxBytes)
  const text = yield* textOf(html, `${uri}.html`)
  const bytes = byteLength(text)
  if (bytes > bound) {
    const problem = `has ${bytes} bytes, and may have ${bound}; shorten it, or raise the page's maxBytes`
    return yield* new InvalidConfig({ field: `${uri}.html`, problem })
  }
  const _meta = withUi(options._meta, { csp, permissions, domain, prefersBorder })
  // A read is given room for its bound, so that is the page's own size, with some to spare for the rest of the result.
  const maxOutputBytes = encodeText(text).bytes + encode({ uri, _meta }).bytes + KiB
  const limits = Limits.raised({ maxOutputBytes })
  const resource = Resource.make(uri, { ...described, mimeType, _meta, limits, handler: () => Effect.succeed(text) })
  return { ...resource, extensions: [extension] }
})

/** Escapes for JSON can double a page. One that is not known yet may be as long as its bound. */
const roomFor = ({ html, maxBytes }: JsonObject): number => {
  const bound = typeof maxBytes === "number" && maxBytes > 0 ? Math.ceil(maxBytes) : defaultMaxBytes
  const bytes = typeof html === "string" ? Math.min(byteLength(html), bound) : bound
  return Math.min(2 * bytes + 64 * KiB, longestFrameBytes - frameOverheadBytes)
}

export const pageOf = (uri: string, options: AnyOptions): Item<unknown> => {
  const page: Item<unknown> & Pick<Page, "uri" | "link"> = {
    _tag: "Resource",
    name: options?.name,
    uri,
    room: roomFor(objectOrEmpty(options)),
    load: load(uri, options),
    link: (tool, link) => {
      const { _meta: given = {} } = objectOrEmpty(tool.options)
      // One of the wrong type is left for the check of the tool's options.
      const _meta = isObject(given) ? withUi(given, { resourceUri: uri, visibility: link.visibility }) : given
      const checked = { ...extension, check: (_: unknown, name: string) => checkLink(link, `${name}.app`) }
      return {
        options: { ...tool.options, _meta },
        extensions: [...(tool.extensions ?? []), checked],
        companion: page,
        onlyIf: isAppOnly(_meta) ? hostHasApps : undefined
      }
    }
  }
  return page
}
