/** Per-tool rate limits, on Effect's `RateLimiter`. This module is loaded when a tool first needs it. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import * as Scope from "effect/Scope"
import { RateLimited } from "../../Errors.ts"
import { Cluster } from "./cluster.ts"

export type Consume = (key: string, limit: number, windowMillis: number) => Effect.Effect<void, RateLimited>

/**
 * The memory store forgets idle callers for as long as the server's scope is open. A server made without a scope has
 * only the one caller of stdio, and nothing to forget.
 */
export const makeConsume: (context: Context.Context<never>) => Effect.Effect<Consume> = Effect.fnUntraced(function* (
  context: Context.Context<never>
) {
  const scope = Context.getOrUndefined(context, Scope.Scope)
  const build = Layer.build(Layer.fresh(Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory)))
  const built = yield* scope === undefined ? Effect.scoped(build) : Scope.provide(build, scope)
  const local = Context.get(built, RateLimiter.RateLimiter)
  const shared = Context.get(context, Cluster)?.rateLimiter

  return (key, limit, window) => {
    const options = { key, limit, window, algorithm: "token-bucket" } as const
    // While the shared store is out of reach, each node counts for itself.
    const consumed =
      shared === undefined
        ? local.consume(options)
        : Effect.catchIf(
            shared.consume(options),
            ({ reason }) => reason._tag !== "RateLimitExceeded",
            () => local.consume(options)
          )
    return Effect.catch(Effect.asVoid(consumed), ({ reason }) =>
      reason._tag === "RateLimitExceeded"
        ? Effect.fail(new RateLimited({ retryAfterMs: Math.ceil(Duration.toMillis(reason.retryAfter)) }))
        : Effect.die(reason)
    )
  }
})
