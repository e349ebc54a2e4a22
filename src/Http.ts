/** Serves over Streamable HTTP and HTTP+SSE, with the same message checks and limits as stdio. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServer } from "effect/http/HttpServer"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { nodeHttp } from "#node-http"
import { InvalidConfig, type SetupError } from "./Errors.ts"
import type { Item, Provide } from "./internal/server/catalog/item.ts"
import type { Credentials } from "./internal/dispatch/contract.ts"
import type { Caller } from "./internal/transport/auth/auth.ts"
import { handoverOf, type Handovers } from "./internal/transport/http/handover.ts"
import { anyAddress } from "./internal/transport/http/headers.ts"
import { mount, pathsFor } from "./internal/transport/http/routes.ts"
import { type HttpOptions, makeSettings } from "./internal/transport/http/settings.ts"
import type { Embedded } from "./internal/transport/http/starts.ts"
import { type HttpState, makeHttpState } from "./internal/transport/http/state.ts"
import { embedInWeb } from "./internal/transport/http/web.ts"
import { warnOfIgnored } from "./internal/server/config.ts"
import type { Registry } from "./Registry.ts"
import * as Server from "./Server.ts"

export type { Capacity } from "./internal/transport/http/settings.ts"

/**
 * The options of every server, together with those for HTTP. `R`, `RA` and `RC` are the services that `middleware`,
 * `auth` and `caller` need.
 */
export interface Options<I extends Item<unknown> = Item, R = never, RA = never, RC = never>
  extends Server.Options<I, R>, HttpOptions<RA, RC> {}

/**
 * The services that the application must provide. `HttpServerRequest` is left out, because the server provides it to
 * handlers.
 */
export type Requirements<I, R = never> = Exclude<Server.Requirements<I, R>, HttpServerRequest>

/** The address that `Http.run` listens on. */
export interface Address {
  /**
   * The host to listen on. The default is `127.0.0.1`. One that is not loopback needs `auth` or `caller`, or else
   * `auth: Auth.none`.
   */
  readonly host?: string | undefined
  /**
   * The port to listen on. The default is 8081. With 0 the system picks one, which you can read from the `HttpServer`
   * service.
   */
  readonly port?: number | undefined
}

type AnyOptions = Options<Item<unknown>, unknown, unknown, unknown>

const needsNode = (field: string): InvalidConfig =>
  new InvalidConfig({ field, problem: "needs Node's modules; use Http.toWebHandler here" })

const open: (
  options: AnyOptions,
  isMounted: boolean
) => Effect.Effect<[HttpState, Context.Context<Server.Server | Registry>], SetupError, Scope.Scope> = Effect.fnUntraced(
  function* (options: AnyOptions, isMounted: boolean) {
    // What the handlers need is in the types of the functions below.
    const server = yield* Server.make(options as Server.Options)
    const settings = yield* makeSettings(options, server.core.limits, isMounted)
    yield* warnOfIgnored(isMounted ? "A mounted server" : "Http.run", options)
    yield* Effect.addFinalizer(() => server.finish)
    const opened = yield* settings.auth?.open?.(server.core, settings) ?? Effect.undefined
    const auth = settings.auth && { ...settings.auth, ...opened }
    return [yield* makeHttpState(server.core, { ...settings, auth }), server.services()]
  }
)

/**
 * Makes a layer that listens on a port until its scope closes. It then admits no more requests, and lets running ones
 * finish.
 *
 * @example
 * ```ts
 * import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
 * import { Server, Tool } from "sluice-mcp"
 * import * as Http from "sluice-mcp/Http"
 *
 * const now = Tool.make("now", { execute: () => new Date().toISOString() })
 *
 * Http.run({ name: "clock", items: [now], port: 8081 }).pipe(Server.launch, NodeRuntime.runMain)
 * ```
 */
export const run = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Options<I, R, RA, RC> & Address
): Layer.Layer<Server.Server | Registry | HttpServer, SetupError, Requirements<I, R | RA | RC>> => {
  nodeHttp?.expectStart("Http.run")
  return Layer.effectContext(
    Effect.gen(function* () {
      if (nodeHttp === undefined) return yield* needsNode("Http.run")
      // Node resolves `localhost` to one family, and IPv4 is the one that every client falls back to.
      // It also takes an empty host, as an unset variable gives, for every interface.
      const host = !options.host || options.host === "localhost" ? "127.0.0.1" : options.host
      const own = host === "0.0.0.0" || host === "::" ? anyAddress : host.includes(":") ? `[${host}]` : host
      const given = options.allowedHosts ?? []
      // A string is passed on to be refused. Spread into its characters, `*.example.com` would allow every host.
      const allowedHosts = typeof given === "string" ? given : [own, ...given]
      const port = options.port ?? 8081
      const isOpen = options.auth === undefined && options.caller === undefined
      const address = isOpen ? yield* nodeHttp.loopbackOf(host, port) : host
      const [state, services] = yield* open({ ...options, allowedHosts }, false)
      return Context.add(services, HttpServer, yield* nodeHttp.listen(state, address, port))
    })
  )
}

const mounted = (
  options: AnyOptions,
  handovers?: Handovers
): Layer.Layer<Server.Server | Registry, SetupError, HttpRouter.HttpRouter> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const [state, services] = yield* open(options, true)
      const router = yield* HttpRouter.HttpRouter
      const sockets = nodeHttp && new nodeHttp.NodeSockets(state)
      yield* mount(router, state, (context) => state.core.contextFor(context), sockets?.socketOf, handovers)
      if (sockets !== undefined) yield* Effect.forkScoped(sockets.drainWhenUnbound)
      return services
    })
  )

/**
 * Mounts the server in an application's own `HttpRouter`. The services that its handlers need become requirements of
 * each request, so router middleware can provide them. If the layer's context has the same service, the request's is
 * used.
 *
 * @example
 * ```ts
 * import * as HttpRouter from "effect/http/HttpRouter"
 * import { Tool } from "sluice-mcp"
 * import * as Http from "sluice-mcp/Http"
 *
 * const now = Tool.make("now", { execute: () => new Date().toISOString() })
 * const app = HttpRouter.serve(Http.routes({ name: "clock", items: [now], path: "/api/mcp" }))
 * ```
 */
export const routes = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Options<I, R, RA, RC>
): Layer.Layer<
  Server.Server | Registry,
  SetupError,
  | HttpRouter.HttpRouter
  | HttpRouter.Request.From<"Requires", Exclude<Requirements<I, R | RA | RC>, HttpRouter.Provided>>
> => mounted({ ...options, health: options.health ?? false })

/**
 * What the application knows about a request. `R` is the services that the handlers need and the server's layer does
 * not provide.
 */
export type Identified<R = never> = {
  /**
   * The user whose sessions, limits and fair share the request uses. The default is `auth.caller`. If either field
   * is there and neither names a user, the response is 401. `Auth.anonymous` admits a request that has no user.
   */
  readonly caller?: Caller
  /** The scopes and claims that the application has verified. */
  readonly auth?: Credentials | undefined
} & ([R] extends [never]
  ? { readonly services?: Context.Context<never> | undefined }
  : { readonly services: Context.Context<R> })

/**
 * The handlers, of type `H`, that embed a server in a framework. `R` is the services that are still missing. There is a
 * plain `handler` only if none is missing.
 */
export type Handlers<H, R = never> = {
  /** The handler for a caller whom the application has identified. It is cheap enough to call for each request. */
  readonly handlerFor: (identified: Identified<R>) => H
  /**
   * Resolves once the server has started, and rejects if it cannot. A later request then tries again, and this becomes the
   * promise of that try.
   */
  readonly ready: Promise<void>
  /** Lets running requests finish, and runs the finalizers. */
  readonly dispose: () => Promise<void>
} & ([R] extends [never] ? { readonly handler: H } : unknown)

/** Where the first request starts the server, reading `ready` does too, so a spread at the top of a module must not read it. */
const handlersOf = <H>({ handlerWith, ready, dispose }: Embedded<H>): Handlers<H> => {
  const handlerFor = (identified: Identified): H => handlerWith(handoverOf(identified))
  const handlers = { handler: handlerWith({}), handlerFor, dispose }
  return Object.defineProperty(handlers, "ready", { get: ready, enumerable: nodeHttp !== undefined }) as Handlers<H>
}

/** A server as a function, for frameworks that use the web-standard `Request` and `Response`. */
export interface WebHandler {
  readonly handler: (request: Request) => Promise<Response>
  /** Lets running requests finish, and runs the finalizers. */
  readonly dispose: () => Promise<void>
}

/**
 * Makes a function from a web-standard `Request` to a `Response`. The `services` layer provides what the handlers need.
 * It is built at once or, on a runtime without Node's modules, on the first request.
 *
 * @example
 * ```ts
 * import { Tool } from "sluice-mcp"
 * import * as Http from "sluice-mcp/Http"
 *
 * const now = Tool.make("now", { execute: () => new Date().toISOString() })
 * const { handler } = Http.toWebHandler({ name: "clock", items: [now], allowedHosts: ["mcp.example.com"] })
 *
 * export default { fetch: handler }
 * ```
 */
export function toWebHandler<I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Options<I, R, RA, RC>,
  ...[services]: Provide<Requirements<I, R | RA | RC>>
): Handlers<WebHandler["handler"]>
/** What `services` does not provide must be given to `handlerFor`. */
export function toWebHandler<I extends Item<unknown> = never, R = never, RA = never, RC = never, A = never>(
  options: Options<I, R, RA, RC>,
  services?: Layer.Layer<A, unknown>
): Handlers<WebHandler["handler"], Exclude<Requirements<I, R | RA | RC>, A>>
export function toWebHandler(options: AnyOptions, services?: Layer.Layer<never, unknown>): unknown {
  const handovers: Handovers = new WeakMap()
  const layer = Layer.provide(mounted({ ...options }, handovers), services ?? Layer.empty)
  return handlersOf(embedInWeb(layer, handovers, nodeHttp === undefined))
}

/**
 * Takes the request and response of `node:http` or Express, or the request and reply of Fastify. The promise resolves when the
 * response has ended or the client has gone. A request for a path that is not the server's goes to `next`, if there is one.
 */
export type NodeHandler = (
  request: { readonly headers: object; readonly socket: object },
  response: { readonly statusCode: number },
  next?: () => void
) => Promise<void>

/**
 * Makes a handler for an application's own `node:http`, Express or Fastify server. It works under any path prefix,
 * whether or not a parser has read the body. The `services` layer is built at once. Any service that the handlers need
 * and that layer does not provide must be given to `handlerFor`.
 *
 * @example
 * ```ts
 * import { createServer } from "node:http"
 * import { Tool } from "sluice-mcp"
 * import * as Http from "sluice-mcp/Http"
 *
 * const now = Tool.make("now", { execute: () => new Date().toISOString() })
 * const { handler } = Http.toNodeHandler({ name: "clock", items: [now] })
 *
 * createServer((request, response) => void handler(request, response)).listen(8081, "127.0.0.1")
 * ```
 */
export const toNodeHandler = <I extends Item<unknown> = never, R = never, RA = never, RC = never, A = never>(
  options: Options<I, R, RA, RC>,
  services?: Layer.Layer<A, unknown>
): Handlers<NodeHandler, Exclude<Requirements<I, R | RA | RC>, NoInfer<A>>> => {
  if (nodeHttp === undefined) throw needsNode("Http.toNodeHandler")
  const opened = Effect.map(open(options, true), ([state]) => state)
  return handlersOf(nodeHttp.embed(opened, services ?? Layer.empty, pathsFor({ ...options }))) as never
}
