/** The bus between nodes, on one Redis channel. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Bus } from "../cluster.ts"
import { logCause } from "../../dispatch/failure.ts"
import { type ClientOptions, connect, type RedisConnection, onAccount } from "./connection.ts"

type Receive = Parameters<Bus["subscribe"]>[0]

/** Connects, and gives the bus along with the connection for other commands. */
export const openBus: (
  options: ClientOptions,
  channel: string
) => Effect.Effect<{ readonly bus: Bus; readonly connection: RedisConnection }, never, Scope.Scope> = Effect.fnUntraced(
  function* (options: ClientOptions, channel: string) {
    const run = Effect.runForkWith(yield* Effect.context<never>())
    const receivers = new Set<Receive>()
    const connection = yield* connect(options, channel, (message, unheard) => {
      for (const receive of receivers) {
        const received = Effect.suspend(() => receive(message, unheard))
        run(Effect.catchCause(received, (cause) => logCause("A message from Redis failed", cause)))
      }
    })
    const bus: Bus = {
      publish: (message, account) => onAccount(account, connection.redis.send("PUBLISH", channel, message)),
      subscribe: (receive) =>
        Effect.acquireRelease(
          Effect.sync(() => void receivers.add(receive)),
          () => Effect.sync(() => receivers.delete(receive))
        )
    }
    return { bus, connection }
  }
)
