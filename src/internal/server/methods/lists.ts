/** The four list methods. A list pages only when its frame is full. */
import { extensionsIn } from "../extensions.ts"
import { explainAsError, invoke, within } from "../invoke.ts"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { OutputLimit } from "../../../Errors.ts"
import { encode, isAbsent, type Sized } from "../../base/json.ts"
import type { Port } from "../call/port.ts"
import { RequestPort } from "../call/request.ts"
import { asListed, isListed, mayBeHidden } from "../catalog/access.ts"
import type { View } from "../catalog/collection.ts"
import { asItemStream, type Entry, pageBytes } from "../catalog/entry.ts"
import { decisionOnUri, describeResource, type TemplateEntry } from "../catalog/resources.ts"
import type { RequestContext, Route } from "../../dispatch/contract.ts"
import { invalidParams, reject } from "../../dispatch/failure.ts"
import { emptyResult, type Result, uncached } from "../../protocol/messages.ts"
import type { Hooks, Run, ServerCore } from "../core.ts"
import { fromCursor, type Position, start, toCursor } from "./cursor.ts"

/** The member of the result that holds the list. */
export type ListKey = "tools" | "prompts" | "resources" | "resourceTemplates"

class Page {
  /** Set once an item has not fitted. */
  next: Position | undefined
  readonly items: Array<string> = []
  #bytes = 0
  readonly #maxBytes: number

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes
  }

  add({ text, bytes }: Sized, order: number, skip: number): boolean {
    if (this.#bytes + bytes > this.#maxBytes) this.next = { order, skip }
    else {
      this.items.push(text)
      this.#bytes += bytes + 1
    }
    return this.next === undefined
  }

  get room(): number {
    return this.#maxBytes - this.#bytes
  }

  result(key: ListKey): Result {
    const shell = `"${key}":[]`
    const cursor = this.next === undefined ? "" : `,"nextCursor":"${toCursor(key, this.next)}"`
    return {
      members: `"${key}":[${this.items.join(",")}]${cursor}`,
      bytes: this.#bytes + shell.length + cursor.length + 2,
      isError: false,
      freshness: uncached
    }
  }
}

const entriesOf = (collections: View, key: ListKey, order: number): Iterable<Entry> => {
  if (key === "tools" || key === "prompts") return collections[key].from(order)
  const templates = [...collections.templates.from(order)]
  if (key === "resourceTemplates") return templates.filter(({ lastResort }) => !lastResort)
  const listing = templates.filter((template) => template.list !== undefined)
  return [...collections.resources.from(order), ...listing].sort((a, b) => a.order - b.order)
}

/** What a template's `list` gave travels in the outcome, since middleware may run it twice, or give one that it has kept. */
type Listed = Result & { readonly listings?: ReadonlyArray<Sized> }

const addListed = (
  core: ServerCore,
  context: RequestContext,
  page: Page,
  template: TemplateEntry,
  skip: number
): Effect.Effect<void, unknown> => {
  const port = new RequestPort(core, context, template.key)
  const { mimeType, _meta } = template
  const isAllowed = ({ uri }: { readonly uri: string }): Effect.Effect<boolean, unknown> =>
    Effect.map(asListed(uri, decisionOnUri(template, uri)), (decision) => decision !== "deny")
  const collect = (): Effect.Effect<Listed, unknown> => {
    const listings: Array<Sized> = []
    let { room } = page
    const all = asItemStream(template, template.list ?? Stream.empty)
    return (template.guard === undefined ? all : Stream.filterEffect(all, isAllowed)).pipe(
      Stream.drop(skip),
      Stream.runForEachWhile((resource) =>
        Effect.sync(() => {
          const listing = encode(describeResource(port.revision, { mimeType, _meta, ...resource }))
          listings.push(listing)
          // The one that does not fit is kept too, to show that there is another page.
          return (room -= listing.bytes + 1) >= -1
        })
      ),
      Effect.as({ ...emptyResult, listings })
    )
  }
  return Effect.map(invoke(core, port, collect, explainAsError), ({ listings = [] }: Listed) => {
    for (const [index, listing] of listings.entries()) if (!page.add(listing, template.order, skip + index)) return
  })
}

/** A list needs a slot only if it runs user code. */
export const kindOfList = (view: View, key: ListKey): Route["kind"] => {
  const { dynamic } = view[key === "resourceTemplates" ? "templates" : key]
  const runsLists = key === "resources" && [...view.templates.values()].some(({ list }) => list !== undefined)
  return dynamic > 0 || runsLists ? "handler" : "instant"
}

/** What a list says of an entry, after every hook but `except`. */
export const listingFor = (core: ServerCore, entry: Entry, port: Port, except?: Hooks["listing"]): Sized | undefined =>
  extensionsIn(core, port.revision).reduce<Sized | undefined>(
    (listing, hooks) =>
      listing === undefined || hooks.listing === undefined || hooks.listing === except
        ? listing
        : hooks.listing(listing, entry, port),
    entry.listing(port.revision)
  )

export const list = (core: ServerCore, key: ListKey, context: RequestContext): Run => {
  const { params } = context.request
  const { limits } = core.config
  // Some hosts send an empty cursor for the first page.
  const from = isAbsent(params.cursor) || params.cursor === "" ? start : fromCursor(key, params.cursor)
  if (from === undefined) return invalidParams('"cursor" is not one that this list gave')

  const port = new RequestPort(core, context, "")
  const fill = Effect.fnUntraced(function* () {
    const page = new Page(pageBytes(limits))
    for (const entry of entriesOf(core.catalog.seenBy(context), key, from.order)) {
      const listsOthers = key === "resources" && "list" in entry
      const listing = listsOthers ? undefined : listingFor(core, entry, port)
      // The `visible` of an entry that is left out anyway does not run.
      if (!listsOthers && listing === undefined) continue
      if (mayBeHidden(entry) && !(yield* isListed(entry))) continue
      if (listing === undefined) {
        yield* addListed(core, context, page, entry as TemplateEntry, entry.order === from.order ? from.skip : 0)
      } else page.add(listing, entry.order, 0)
      if (page.next !== undefined) break
    }
    if (page.next === undefined || page.items.length > 0) return page.result(key)
    return yield* reject(new OutputLimit({ limit: "maxMessageBytes", value: limits.maxMessageBytes }))
  })
  return explainAsError(within(port, fill), port)
}
