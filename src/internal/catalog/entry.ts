/** A registered item: checked, compiled, and described once for each revision that asks. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Limits } from "../../Limits.ts"
import { frameOverheadBytes } from "../bounds.ts"
import { encode, type JsonObject, type Sized } from "../json.ts"
import type { Revision } from "../protocol/revision.ts"

export interface Entry {
  /** The name, URI or template that must be unique. */
  readonly key: string
  /** Its place in lists. Numbers are never reused, so a cursor outlives a removal. */
  readonly order: number
  readonly visible: Effect.Effect<boolean, unknown> | undefined
  /** The services of the place that registered it, if that is not where the server was made. */
  readonly services: Context.Context<never> | undefined
  readonly listing: (revision: Revision) => Sized
}

/** An entry before it has its place on a shelf. */
export type Compiled<E extends Entry> = Omit<E, "order" | "services">

export const listingOf = (build: (revision: Revision) => JsonObject): Entry["listing"] => {
  const built: Partial<Record<Revision, Sized>> = {}
  return (revision) => (built[revision] ??= encode(build(revision)))
}

/** The bytes of a page that are left for its items, beside the envelope, the list's key and a cursor. */
export const pageBytes = (limits: Limits): number => limits.maxMessageBytes - frameOverheadBytes - 96

/** What a user's function returned. In plain JavaScript it may be a promise, whose rejection would end the process. */
export const asEffect = <A, E, R>(returned: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => {
  if (Effect.isEffect(returned)) return returned
  Promise.resolve(returned).catch(() => {})
  const mend = "use Effect.succeed(value), or Effect.promise(async () => ...) around asynchronous code"
  return Effect.die(new TypeError(`A handler must return an Effect; ${mend}`))
}

/** Runs an item's own code. Where both have a service, the request's wins over the registration's. */
export const asItem = <A, E>({ services }: Entry, effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  services === undefined
    ? effect
    : Effect.updateContext(effect, (own: Context.Context<never>) => Context.merge(services, own))

export const asItemStream = <A, E>({ services }: Entry, stream: Stream.Stream<A, E>): Stream.Stream<A, E> =>
  services === undefined
    ? stream
    : Stream.updateContext(stream, (own: Context.Context<never>) => Context.merge(services, own))

const absent = Effect.succeed(false)
const present = Effect.succeed(true)

/** Whether there is such an entry, as far as the current caller may know. */
export const isVisible = (entry: Entry | undefined): Effect.Effect<boolean, unknown> =>
  entry === undefined ? absent : entry.visible === undefined ? present : asItem(entry, entry.visible)
