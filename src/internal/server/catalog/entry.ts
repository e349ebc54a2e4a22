/** A registered item: checked, compiled, and described once for each revision that asks. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Limits } from "../../../Limits.ts"
import { arrayOrEmpty } from "../../base/arrays.ts"
import { frameOverheadBytes } from "../../base/bounds.ts"
import { encode, isObject, type JsonObject, objectOrEmpty, type Sized } from "../../base/json.ts"
import type { Route } from "../../dispatch/contract.ts"
import type { Result } from "../../protocol/messages.ts"
import { has, newest, type Revision } from "../../protocol/revision.ts"
import type { ItemLimits } from "./limits.ts"

/** What `access` gives. With `"confirm"`, the item is listed, and the user is asked before each use. */
export type Decision = "allow" | "deny" | "confirm"

/** The server's `access`, as it applies to one entry. Its effects run as part of a call. */
export interface Guard {
  readonly decision: Effect.Effect<Decision, unknown>
  /** For one of the URIs that the entry serves. */
  readonly onResource: (
    uri: string,
    origin: { readonly template?: string; readonly variables?: JsonObject | undefined }
  ) => Effect.Effect<Decision, unknown>
}

export interface Entry {
  /** The name, URI or template that must be unique. */
  readonly key: string
  /** Its place in lists. Numbers are never reused, so a cursor outlives a removal. */
  readonly order: number
  readonly visible: Effect.Effect<boolean, unknown> | undefined
  /** Present if the server has `access`. */
  readonly guard?: Guard | undefined
  /** The name of the server or the API that serves it, if that is not this one. */
  readonly upstream?: string | undefined
  /** The services of the place that registered it, if that is not where the server was made. */
  readonly services: Context.Context<never> | undefined
  /** Present if the item has limits of its own. */
  readonly limits?: ItemLimits | undefined
  /** Its own `replay`, which replaces the server's. */
  readonly replay?: boolean | undefined
  /** The item whose `load` gave it. */
  readonly origin?: object | undefined
  readonly listing: (revision: Revision) => Sized
  readonly narrow?: Route["narrow"]
  /** Gives the whole result of a `completion/complete`, for an item that another server has defined. */
  readonly completion?: (() => Effect.Effect<Result, unknown>) | undefined
}

/** An entry before it has its place in a collection. */
export type Compiled<E extends Entry> = Omit<E, "order" | "services">

export const listingOf = (build: (revision: Revision) => JsonObject): Entry["listing"] => {
  const built: Partial<Record<Revision, Sized>> = {}
  return (revision) => (built[revision] ??= encode(build(revision)))
}

/** The schema of a tool's or a prompt's arguments as clients are told it, which is all that is known of an upstream's. */
export const publishedInput = (entry: Entry): JsonObject => {
  const { inputSchema, arguments: list } = JSON.parse(entry.listing(newest).text) as JsonObject
  const properties = Object.fromEntries(arrayOrEmpty(list).map((each) => [String(objectOrEmpty(each).name), {}]))
  return isObject(inputSchema) ? inputSchema : { type: "object", properties }
}

/** The bytes of a page that are left for its items, beside the envelope, the list's key and a cursor. */
export const pageBytes = (limits: Limits): number => limits.maxMessageBytes - frameOverheadBytes - 96

/** Runs an item's own code. Where both have a service, the request's wins over the registration's. */
export const asItem = <A, E>({ services }: Entry, effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  services === undefined
    ? effect
    : Effect.updateContext(effect, (own: Context.Context<never>) => Context.merge(services, own))

export const asItemStream = <A, E>({ services }: Entry, stream: Stream.Stream<A, E>): Stream.Stream<A, E> =>
  services === undefined
    ? stream
    : Stream.updateContext(stream, (own: Context.Context<never>) => Context.merge(services, own))

/** What every item may say about itself. */
export interface Described {
  readonly title?: string | undefined
  readonly description?: string | undefined
  readonly icons?: ReadonlyArray<object> | undefined
  readonly _meta?: JsonObject | undefined
}

/** Only the fields that the revision has. */
export const describe = (revision: Revision, item: Described): JsonObject => ({
  title: has(revision, "titles") ? item.title : undefined,
  description: item.description,
  icons: has(revision, "icons") ? item.icons : undefined,
  _meta: has(revision, "itemMeta") ? item._meta : undefined
})
