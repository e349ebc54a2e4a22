/** The four list methods. A list pages only when its frame is full. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { OutputLimit } from "../../Errors.ts"
import { CurrentCall, within } from "../call.ts"
import { asItemStream, type Entry, isVisible, pageBytes } from "../catalog/entry.ts"
import { describeResource, type TemplateEntry } from "../catalog/resources.ts"
import type { Task } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import { encode, isAbsent, type Sized } from "../json.ts"
import type { Freshness, Result } from "../protocol/messages.ts"
import type { Revision } from "../protocol/revision.ts"
import { fromCursor, type Position, start, toCursor } from "./cursor.ts"
import { type Env, invalidParams, type Run } from "./env.ts"
import { explainAsError } from "./explain.ts"

/** The member of the result that holds the list. */
export type ListKey = "tools" | "prompts" | "resources" | "resourceTemplates"

/** What one caller sees may differ from the next, and may change at any time. */
export const uncached: Freshness = { ttlMs: 0, scope: "private" }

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

const entriesOf = ({ catalog }: Env, key: ListKey): ReadonlyArray<Entry> => {
  const { shelves } = catalog
  if (key !== "resources") return [...shelves[key === "resourceTemplates" ? "templates" : key].values()]
  const listing = [...shelves.templates.values()].filter((template) => template.list !== undefined)
  return [...shelves.resources.values(), ...listing].sort((a, b) => a.order - b.order)
}

const addListed = (
  page: Page,
  template: TemplateEntry,
  revision: Revision,
  skip: number
): Effect.Effect<void, unknown> =>
  asItemStream(template, template.list ?? Stream.empty).pipe(
    Stream.drop(skip),
    Stream.runForEachWhile((resource) =>
      Effect.sync(() => {
        const listing = encode(describeResource(revision, { mimeType: template.mimeType, ...resource }))
        return page.add(listing, template.order, skip++)
      })
    )
  )

/** Whether a list runs user code, and so needs a slot. */
export const isDynamic = ({ catalog: { shelves } }: Env, key: ListKey): boolean => {
  if (key === "resources") return shelves.resources.dynamic > 0 || shelves.templates.size > 0
  return shelves[key === "resourceTemplates" ? "templates" : key].dynamic > 0
}

export const list = (env: Env, key: ListKey, task: Task): Run => {
  const { params, peer } = task.request
  const { limits } = env.config
  // Some hosts send an empty cursor for the first page.
  const from = isAbsent(params.cursor) || params.cursor === "" ? start : fromCursor(key, params.cursor)
  if (from === undefined) return invalidParams('"cursor" is not one that this list gave')

  const fill = Effect.fnUntraced(function* () {
    const page = new Page(pageBytes(limits))
    for (const entry of entriesOf(env, key)) {
      if (entry.order < from.order || (entry.visible !== undefined && !(yield* isVisible(entry)))) continue
      if (key === "resources" && "list" in entry) {
        yield* addListed(page, entry as TemplateEntry, peer.revision, entry.order === from.order ? from.skip : 0)
      } else page.add(entry.listing(peer.revision), entry.order, 0)
      if (page.next !== undefined) break
    }
    if (page.next === undefined || page.items.length > 0) return page.result(key)
    return yield* reject(new OutputLimit({ limit: "maxMessageBytes", value: limits.maxMessageBytes }))
  })
  const call = new CurrentCall(env, task, "")
  return explainAsError(within(call, fill), call)
}
