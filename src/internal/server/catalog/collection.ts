/** The entries of one kind, in the order of their registration. */
import type { RequestContext } from "../../dispatch/contract.ts"
import { newestHandshake } from "../../protocol/revision.ts"
import { mayBeHidden } from "./access.ts"
import type { Entry } from "./entry.ts"
import type { PromptEntry } from "./prompts.ts"
import type { FixedEntry, TemplateEntry } from "./resources.ts"
import type { ToolEntry } from "./tools.ts"

export const bytesOf = (entry: Entry): number => entry.listing(newestHandshake).bytes + ",".length

export class Collection<E extends Entry> extends Map<string, E> {
  /** How many of its entries run user code to be listed. */
  dynamic = 0
  /** How many of its entries have limits of their own. */
  limited = 0
  /** The size of all of its entries in a list. */
  bytes = 0

  /** An entry that replaces another keeps that one's place. */
  put(entry: E): void {
    this.#count(this.get(entry.key), -1)
    this.set(entry.key, entry)
    this.#count(entry, 1)
  }

  take(key: string): E | undefined {
    const entry = this.get(key)
    this.delete(key)
    this.#count(entry, -1)
    return entry
  }

  from(order: number): ReadonlyArray<E> {
    return [...this.values()].filter((entry) => entry.order >= order)
  }

  #count(entry: E | undefined, sign: 1 | -1): void {
    if (entry !== undefined) this.bytes += sign * bytesOf(entry)
    if (entry !== undefined && mayBeHidden(entry)) this.dynamic += sign
    if (entry?.limits !== undefined) this.limited += sign
  }
}

export interface Collections {
  readonly tools: Collection<ToolEntry>
  readonly resources: Collection<FixedEntry>
  readonly templates: Collection<TemplateEntry>
  readonly prompts: Collection<PromptEntry>
}

export const collectionNames: ReadonlyArray<keyof Collections> = ["tools", "prompts", "resources", "templates"]

export const emptyCollections = (): Collections => ({
  tools: new Collection(),
  resources: new Collection(),
  templates: new Collection(),
  prompts: new Collection()
})

/** The entries of one kind that a request can reach, in the order of their lists. */
export interface Entries<E extends Entry> {
  readonly dynamic: number
  readonly limited: number
  get(key: string): E | undefined
  values(): Iterable<E>
  /** Those from this place in the list on, for a page that may need only the first few. */
  from(order: number): Iterable<E>
}

/** What a server has for one client, before `visible` is asked. */
export interface View {
  readonly tools: Entries<ToolEntry>
  readonly resources: Entries<FixedEntry>
  readonly templates: Entries<TemplateEntry>
  readonly prompts: Entries<PromptEntry>
}

/** The request that a view is for. */
export type Viewer = Pick<RequestContext, "request" | "sender">

/** The lists that a client can be told have changed. */
export type ListName = "tools" | "resources" | "prompts"

/** What items can make a server offer. */
export type Capability = ListName | "completions"

export const listOf = (collection: keyof Collections): ListName =>
  collection === "templates" ? "resources" : collection
