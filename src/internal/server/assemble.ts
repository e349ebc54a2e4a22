/** Assembles one server from its options: everything but a transport. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Tracer from "effect/Tracer"
import { InvalidConfig, type SetupError } from "../../Errors.ts"
import { isObject } from "../base/json.ts"
import type { Types } from "../base/options.ts"
import { Seal } from "./call/seal.ts"
import { Catalog } from "./catalog/catalog.ts"
import type { Item } from "./catalog/item.ts"
import { Lifetime } from "./catalog/lifetime.ts"
import { largestOf } from "./catalog/limits.ts"
import { Cluster } from "../store/cluster.ts"
import { Holds } from "../dispatch/holds.ts"
import { memoryFor } from "../limits/memory.ts"
import { Scheduler } from "../limits/scheduler.ts"
import { type AnyOptions, makeConfig, readStateKeys } from "./config.ts"
import type { Extension, ServerCore } from "./core.ts"
import { forgetExtensions, openExtension } from "./extensions.ts"
import { replayOfItem } from "./invoke.ts"
import { frameLimitsOf } from "./itemLimits.ts"
import { ConnectionSession } from "./methods/listen.ts"
import { type Middleware, middlewareOf } from "./middleware.ts"
import { makeRouter, routingAnswers } from "./router.ts"
import { methods } from "./table.ts"
import { Telemetry } from "./telemetry.ts"

const OneClient = Symbol("sluice-mcp/OneClient")

/** Marks the options of a server that serves the process's stdio, and nothing else. */
export const forOneClient = <O>(options: O): O => (isObject(options) ? { ...options, [OneClient]: true } : options)

/**
 * `ownServices` gives the `Server` and the `Registry`, which win over any others that a request brings. The items are
 * registered afterwards.
 */
export const assemble = (
  options: AnyOptions,
  featureTypes: Types,
  ownServices: () => Context.Context<never>
): Effect.Effect<ServerCore, SetupError> =>
  Effect.gen(function* () {
    const config = yield* makeConfig(options, featureTypes)
    const keys = yield* readStateKeys(options.stateKeys)
    const services = Context.omit(Tracer.ParentSpan)(yield* Effect.context<never>())
    if (keys.length === 0 && Context.get(services, Cluster) !== undefined) {
      const problem =
        "must be set with Redis, so that every node opens the state of the others; give each the same keys"
      return yield* new InvalidConfig({ field: "stateKeys", problem })
    }
    const limiter = yield* Effect.cached(
      Effect.flatMap(
        Effect.promise(() => import("../store/rateLimit.ts")),
        ({ makeConsume }) => makeConsume(services)
      )
    )
    const route = routingAnswers(makeRouter(() => core))
    const lifetime: Lifetime = new Lifetime(Context.getOrUndefined(services, Scope.Scope), () => {
      core.route = route
      return forgetExtensions(core).pipe(
        Effect.flatMap(openExtensions),
        Effect.andThen(catalog.reopenSources()),
        Effect.setContext(services)
      )
    })
    const opening = Semaphore.makeUnsafe(1)
    const openExtensions: ServerCore["openExtensions"] = (extensions) =>
      Effect.forEach(extensions, (extension) => opening.withPermit(openExtension(core, extension as Extension)), {
        discard: true
      })
    const prepareFor = ({ extensions = [] }: Item<unknown>): Effect.Effect<void, SetupError> =>
      openExtensions(extensions)
    const largest = yield* largestOf(options.items ?? [], config.limits)
    const memory = memoryFor(config.limits)
    const catalog = new Catalog({
      memory,
      ...config,
      largest,
      lifetime,
      limiter,
      prepareFor,
      access: options.access,
      options
    })
    const core: ServerCore = {
      _tag: "Methods",
      config,
      limits: frameLimitsOf(config.limits, largest, () => core),
      logging: config.logging,
      options,
      middleware: middlewareOf(options.middleware as Middleware | undefined, options.around),
      audit: undefined,
      seal: new Seal(keys),
      holds: new Holds(config.limits.requestTimeout, memory),
      replays: (context, name) => replayOfItem(core, context, name) ?? options.replay ?? false,
      catalog,
      methods: new Map(methods.map((method) => [method.name, method])),
      extensions: [],
      openExtensions,
      services,
      monitor: new Telemetry(services),
      upstreams: new Set(),
      memory,
      scheduler: new Scheduler(memory),
      hasClients: false,
      hasOneClient: OneClient in options,
      identity: {
        name: config.name,
        version: config.version,
        title: options.title,
        description: options.description,
        websiteUrl: options.websiteUrl,
        icons: options.icons
      },
      notified: (method, sender) => catalog.notified(method, sender.sessionId ?? sender.session),
      route,
      contextFor: (transport) => Context.mergeAll(services, transport, ownServices()),
      openSession: (sender) => new ConnectionSession(core, sender),
      whileServing: (effect) =>
        lifetime.during(
          Effect.acquireUseRelease(
            Effect.sync(() => catalog.serving++),
            () => effect,
            () => Effect.sync(() => catalog.serving--)
          )
        )
    }
    return core
  })
