/** Serves over Streamable HTTP and HTTP+SSE, through the same filter, admission and encoder as stdio. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServer } from "effect/http/HttpServer"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { SetupError } from "./Errors.ts"
import { listen } from "./internal/http/listen.ts"
import { anyAddress } from "./internal/http/origin.ts"
import { mount } from "./internal/http/routes.ts"
import { type HttpOptions, makeSettings } from "./internal/http/settings.ts"
import { drain, makeSite, type Site } from "./internal/http/site.ts"
import type { Item, Provide } from "./internal/item.ts"
import type { Registry } from "./Registry.ts"
import * as Server from "./Server.ts"

export type { Capacity } from "./internal/http/settings.ts"

/** A server's options with those of HTTP. `R`, `RA` and `RC` are what `middleware`, `auth` and `caller` need. */
export interface Options<I extends Item<unknown> = Item, R = never, RA = never, RC = never>
  extends Server.Options<I, R>, HttpOptions<RA, RC> {}

/** What the application must provide. Over HTTP, handlers also get the `HttpServerRequest`. */
export type Requirements<I, R = never> = Exclude<Server.Requirements<I, R>, HttpServerRequest>

/** Where `run` listens. */
export interface Address {
  /** `127.0.0.1` by default. Any other host exposes the server, so give it `auth`. */
  readonly host?: string | undefined
  /** 8081 by default. With 0 the system picks one, which the `HttpServer` service then has. */
  readonly port?: number | undefined
}

type AnyOptions = Options<Item<unknown>, unknown, unknown, unknown>

const open: (
  options: AnyOptions
) => Effect.Effect<[Site, Context.Context<Server.Server | Registry>], SetupError, Scope.Scope> = Effect.fnUntraced(
  function* (options: AnyOptions) {
    // What the handlers need is in the types of the three functions below.
    const server = yield* Server.make(options as Server.Options)
    const settings = yield* makeSettings(options, server.config.limits)
    yield* Effect.addFinalizer(() => server.finish)
    return [yield* makeSite(server.engine, settings), server.services()]
  }
)

/** Listens until its scope closes; it then admits no more requests, and lets those that are running finish. */
export const run = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Options<I, R, RA, RC> & Address
): Layer.Layer<Server.Server | Registry | HttpServer, SetupError, Requirements<I, R | RA | RC>> =>
  Layer.effectContext(
    Effect.gen(function* () {
      // Node resolves `localhost` to one family, and IPv4 is the one that every client falls back to.
      // It also takes an empty host, as an unset variable gives, for every interface.
      const host = !options.host || options.host === "localhost" ? "127.0.0.1" : options.host
      const own = host === "0.0.0.0" || host === "::" ? anyAddress : host.includes(":") ? `[${host}]` : host
      const [site, services] = yield* open({ ...options, allowedHosts: [own, ...(options.allowedHosts ?? [])] })
      return Context.add(services, HttpServer, yield* listen(site, host, options.port ?? 8081))
    })
  )

/** An application's server waits for open streams before it closes the routes, so they watch for it to stop listening. */
const drainWhenUnbound = (site: Site): Effect.Effect<void> =>
  Effect.callback<void>((resume) => {
    const timer = setInterval(() => site.listener?.listening === false && stop(drain(site)), 250).unref()
    const stop = (next: Effect.Effect<void>): void => {
      clearInterval(timer)
      resume(next)
    }
    return Effect.sync(() => clearInterval(timer))
  })

/**
 * Mounts the server in an application's own `HttpRouter`. What its handlers need is a requirement of each request, so
 * router middleware can provide it; where the layer's context has the same service, the request's wins.
 */
export const routes = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Options<I, R, RA, RC>
): Layer.Layer<
  Server.Server | Registry,
  SetupError,
  | HttpRouter.HttpRouter
  | HttpRouter.Request.From<"Requires", Exclude<Requirements<I, R | RA | RC>, HttpRouter.Provided>>
> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const [site, services] = yield* open({ ...options, health: options.health ?? false })
      yield* mount(yield* HttpRouter.HttpRouter, site, (context) => site.engine.contextFor(context))
      yield* Effect.forkScoped(drainWhenUnbound(site))
      return services
    })
  )

/** A server as a function, for frameworks that speak web-standard requests. */
export interface WebHandler {
  readonly handler: (request: Request) => Promise<Response>
  /** Lets running requests finish, and runs the finalizers. */
  readonly dispose: () => Promise<void>
}

/** Serves web-standard requests. `services` provides what the handlers need, and is built at once. */
export const toWebHandler = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Options<I, R, RA, RC>,
  ...[services]: Provide<Requirements<I, R | RA | RC>>
): WebHandler => {
  const mounted = routes({ ...options, health: options.health ?? "/health" } as Options)
  const { handler, dispose } = HttpRouter.toWebHandler(Layer.provide(mounted, services ?? Layer.empty), {
    disableLogger: true
  })
  return { handler: (request) => handler(request), dispose }
}
