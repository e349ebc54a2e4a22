/** Assembles one server from its options: everything but a transport. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"
import { InvalidConfig, type SetupError } from "../Errors.ts"
import { Seal } from "./asking/seal.ts"
import { Catalog } from "./catalog/catalog.ts"
import { Cluster } from "./cluster.ts"
import { makeConfig, type Middleware, type Options, readStateKeys } from "./config.ts"
import type { Methods } from "./dispatch/contract.ts"
import type { Item } from "./item.ts"
import type { Env } from "./methods/env.ts"
import { ChannelSession } from "./methods/listen.ts"
import { makeRouter } from "./methods/router.ts"
import { Telemetry } from "./telemetry.ts"

export interface Engine extends Env, Methods {
  readonly monitor: Telemetry
  /** Items can be changed freely until something is serving them. */
  whileServing<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R>
}

type AnyOptions = Options<Item<unknown>, unknown>

/** `ownServices` gives the `Server` and the `Registry`, which win over any others that a request brings. */
export const makeEngine: (
  options: AnyOptions,
  ownServices: () => Context.Context<never>
) => Effect.Effect<Engine, SetupError> = Effect.fnUntraced(function* (
  options: AnyOptions,
  ownServices: () => Context.Context<never>
) {
  const config = yield* makeConfig(options)
  const keys = yield* readStateKeys(options.stateKeys)
  const context = Context.omit(Tracer.ParentSpan)(yield* Effect.context<never>())
  if (keys.length === 0 && Context.get(context, Cluster) !== undefined) {
    const problem = "must be set with Redis, so that every node opens the state of the others; give each the same keys"
    return yield* new InvalidConfig({ field: "stateKeys", problem })
  }
  const limiter = yield* Effect.cached(
    Effect.flatMap(
      Effect.promise(() => import("./rateLimit.ts")),
      ({ makeConsume }) => makeConsume(context)
    )
  )
  const catalog = new Catalog(config, limiter)
  for (const item of options.items ?? []) yield* catalog.add(item)

  const middleware = options.middleware as Middleware | undefined
  const env: Env = { config, catalog, about: options, middleware, seal: new Seal(keys) }
  return {
    ...env,
    limits: config.limits,
    monitor: new Telemetry(context),
    route: makeRouter(env),
    contextFor: (transport) => Context.mergeAll(context, transport, ownServices()),
    openSession: (source) => new ChannelSession(env, source),
    whileServing: (effect) =>
      Effect.acquireUseRelease(
        Effect.sync(() => catalog.serving++),
        () => effect,
        () => Effect.sync(() => catalog.serving--)
      )
  } satisfies Engine
})
