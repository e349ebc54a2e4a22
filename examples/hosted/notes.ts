/** The application's own service. It takes the tenant from `CurrentUser`, so no caller can name another. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { CurrentUser } from "./users.ts"

/** Texts by title. */
type Book = ReadonlyMap<string, string>

const make = Effect.sync(() => {
  const books = new Map<string, SubscriptionRef.SubscriptionRef<Book>>()
  const own = Effect.gen(function* () {
    const { tenant } = yield* CurrentUser
    const blank = yield* SubscriptionRef.make<Book>(new Map())
    if (!books.has(tenant)) books.set(tenant, blank)
    return books.get(tenant)!
  })
  const update = (change: (book: Book) => Book) => Effect.flatMap(own, SubscriptionRef.update(change))
  return {
    all: Effect.flatMap(own, SubscriptionRef.get),
    save: (title: string, text: string) => update((book) => new Map(book).set(title, text)),
    remove: (title: string) => update((book) => new Map([...book].filter(([other]) => other !== title))),
    /** Emits each time that this note is written or removed. */
    changes: (title: string) =>
      Stream.unwrap(Effect.map(own, SubscriptionRef.changes)).pipe(
        Stream.map((book) => book.get(title)),
        Stream.changes,
        Stream.drop(1)
      )
  }
})

export class Notes extends Context.Service<Notes, Effect.Success<typeof make>>()("hosted/Notes") {
  static readonly layer = Layer.effect(Notes, make)
}
