/** The bus between nodes, on one Redis channel. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type { Bus } from "../cluster.ts"
import { logCause } from "../dispatch/failure.ts"
import { type Connection, startMillis, unavailable } from "./connection.ts"

/** Effect's own subscription has a queue with no bound, so messages are taken straight from the client. */
export const makeBus = ({ redis, client }: Connection, channel: string): Bus & { readonly hearing: () => boolean } => {
  const subscribers = new Set<{ ready: () => boolean }>()
  const subscribe: Bus["subscribe"] = Effect.fnUntraced(function* (receive) {
    const run = Effect.runForkWith(yield* Effect.context<never>())
    const deliver = (message: string | undefined): void =>
      void run(
        Effect.catchCause(
          Effect.sync(() => receive(message)),
          (cause) => logCause("A message from Redis failed", cause)
        )
      )
    const state = { ready: (): boolean => false }
    yield* Effect.acquireRelease(
      Effect.sync(() => subscribers.add(state)),
      () => Effect.sync(() => subscribers.delete(state))
    )

    const join = Effect.gen(function* () {
      const subscriber = yield* Effect.acquireRelease(
        Effect.map(client, (main) => main.duplicate().on("error", () => {})),
        (own) => Effect.ignore(Effect.try(() => own.destroy()))
      )
      yield* Effect.promise(() => subscriber.connect())
      const subscribed = Effect.tryPromise(() => subscriber.subscribe(channel, (text) => deliver(text)))
      yield* Effect.retry(subscribed, Schedule.spaced(250))
      // The client subscribes again by itself after a break, before it says that it is ready.
      subscriber.on("ready", () => deliver(undefined))
      state.ready = () => subscriber.isReady
      deliver(undefined)
    })
    const joining = yield* Effect.forkScoped(Effect.andThen(client, join))
    yield* Effect.timeoutOption(Fiber.await(joining), startMillis / 2)
  })
  return {
    subscribe,
    publish: (message) =>
      Effect.mapBoth(redis.send("PUBLISH", channel, message), { onFailure: unavailable, onSuccess: () => {} }),
    hearing: () => [...subscribers].every(({ ready }) => ready())
  }
}
