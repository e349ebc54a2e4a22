/** Puts the items of one version of a module in the place of another's. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { SetupError } from "../../../Errors.ts"
import type { Catalog } from "../../server/catalog/catalog.ts"
import { addressOf, duplicate } from "../../server/catalog/compile.ts"
import { type Item, withCompanions } from "../../server/catalog/item.ts"
import { isSource } from "../../server/catalog/source.ts"

export interface Items {
  readonly items: ReadonlyArray<Item<unknown>>
  /** Undefined for the first version, whose services are the server's. */
  readonly services: Context.Context<never> | undefined
}

const plain = ({ items }: Items): Array<Item<unknown>> => withCompanions(items).filter((item) => !isSource(item))

const close = (catalog: Catalog, { items }: Items): Effect.Effect<void, SetupError> =>
  Effect.forEach(items.filter(isSource), catalog.registry.remove, { discard: true })

const open = (catalog: Catalog, { items, services }: Items): Effect.Effect<void, SetupError> =>
  Effect.forEach(items.filter(isSource), (source) => catalog.add(source, services), { discard: true })

/** If it fails, the old items serve on. */
export const swap: (catalog: Catalog, old: Items, next: Items) => Effect.Effect<void, SetupError> = Effect.fnUntraced(
  function* (catalog: Catalog, old: Items, next: Items) {
    const seen = new Set<string>()
    const entries = yield* Effect.forEach(
      plain(next),
      Effect.fnUntraced(function* (item) {
        const [collection, key] = yield* addressOf(item)
        if (seen.has(`${collection} ${key}`)) return yield* duplicate(item, key)
        seen.add(`${collection} ${key}`)
        const compiling = catalog.compile(item)
        return [collection, yield* next.services ? Effect.provide(compiling, next.services) : compiling, item] as const
      })
    )
    const before = yield* Effect.forEach(plain(old), addressOf)

    // The old sources close first, since the new ones yield the same names.
    yield* close(catalog, old)
    const freed = new Set(before.map(([collection, key]) => catalog.collections[collection].get(key)))
    const taken = entries.find(([collection, { key }]) => {
      const present = catalog.collections[collection].get(key)
      return present !== undefined && !freed.has(present)
    })
    const opening = taken === undefined ? open(catalog, next) : Effect.fail(duplicate(taken[2], taken[1].key))
    yield* Effect.tapCause(opening, () => Effect.andThen(close(catalog, next), open(catalog, old)))

    // Nothing from here on suspends, so no request sees some of the old items beside some of the new.
    for (const [collection, key] of before) catalog.collections[collection].take(key)
    for (const [collection, compiled] of entries) catalog.put(collection, compiled, next.services)
    for (const collection of new Set([...before, ...entries].map(([name]) => name))) {
      catalog.hub.changedHere(collection, undefined)
    }
  }
)
