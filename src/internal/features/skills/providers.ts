/** Where the skills of one server come from: its folders and its upstreams. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Sized } from "../../base/json.ts"

/** A skill's entry, or a child of a directory, as it is sent. */
export interface Listing extends Sized {
  readonly uri: string
}

/** Some of a provider's list. `next` asks that provider for the rest. */
export interface Portion {
  readonly listings: ReadonlyArray<Listing>
  readonly next?: string | undefined
}

/** Its effects run for a request. They give undefined for what it does not have, or the caller may not see. */
export interface Provider {
  /** False for an upstream that has no skills. */
  readonly isOffered: boolean
  list(cursor: string | undefined): Effect.Effect<Portion | undefined, unknown>
  get(uri: string): Effect.Effect<Listing | undefined, unknown>
  children(uri: string, cursor: string | undefined): Effect.Effect<Portion | undefined, unknown>
}

export class Providers {
  /** By numbers that are never reused, so that a cursor outlives a removal. */
  readonly #all = new Map<number, Provider>()
  #added = 0

  add(provider: Provider): Effect.Effect<void, never, Scope.Scope> {
    return Effect.suspend(() => {
      const order = ++this.#added
      this.#all.set(order, provider)
      return Effect.addFinalizer(() => Effect.sync(() => this.#all.delete(order)))
    })
  }

  get offered(): ReadonlyArray<readonly [order: number, provider: Provider]> {
    return [...this.#all].filter(([, { isOffered }]) => isOffered)
  }
}

const byCatalog = new WeakMap<object, Providers>()

export const providersOf = (catalog: object): Providers => {
  const providers = byCatalog.get(catalog) ?? new Providers()
  byCatalog.set(catalog, providers)
  return providers
}
