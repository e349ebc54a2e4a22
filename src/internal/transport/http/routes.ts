/** The routes, and the checks that a request passes on its way to one of them. */
import type { Auth } from "../auth/auth.ts"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { HttpRouter } from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type * as Scope from "effect/Scope"
import * as Eager from "../../base/eager.ts"
import { held } from "../../base/hold.ts"
import { toJson } from "../../base/json.ts"
import { refusal } from "../../protocol/messages.ts"
import { canServe } from "../../server/upstreams.ts"
import { admit } from "./admit.ts"
import { documentsOf, metadataFor } from "../auth/metadata.ts"
import type { Handovers } from "./handover.ts"
import { hasTwoHosts, maxHeaderLines, objectionTo, preflightHeaders, requestBytesOf } from "./headers.ts"
import { makePages } from "./pages.ts"
import { body, empty, HttpRefusal, type HttpResponse, type Served } from "./respond.ts"
import { endpointsOf, type HttpOptions, placesOf } from "./settings.ts"
import type { RequestSocket } from "./socket.ts"
import { makeSse } from "./sse/endpoint.ts"
import type { HttpRequestContext, HttpState } from "./state.ts"
import { makeStreamable } from "./streamable/endpoint.ts"

type Serve = (http: HttpRequestContext) => Served
/** The context that handlers run in, given the request's. */
export type ContextFor = (request: Context.Context<never>) => Context.Context<never>

/** The connection under a request, if the runtime shows one. */
export type SocketOf = (request: HttpServerRequest) => RequestSocket | undefined

const httpContextOf = (
  state: HttpState,
  context: Context.Context<never>,
  contextFor: ContextFor,
  socketOf?: SocketOf,
  handovers?: Handovers
): HttpRequestContext => {
  const request = Context.getUnsafe(context, HttpServerRequest)
  const handover = handovers?.get(request.source)
  const socket = socketOf?.(request)
  const headers = socket?.headers ?? request.headers
  return {
    state,
    request,
    headers,
    host: headers.host ?? /^\w+:\/\/([^/]*)/.exec(request.originalUrl)?.[1] ?? "",
    socket,
    handover,
    requestBytes: requestBytesOf(request.url, socket?.rawHeaders ?? Object.entries(request.headers).flat()),
    charge: undefined as never,
    services: contextFor(handover?.services === undefined ? context : Context.merge(context, handover.services)),
    origin: undefined,
    caller: undefined,
    auth: undefined,
    stream: undefined,
    undispatched: undefined
  }
}

/** For allowed hosts and origins only. A preflight carries no credentials, so it is answered here. */
const guarded =
  (serve: Serve): Serve =>
  (http) => {
    const { origin } = http.headers
    const raw = http.socket?.rawHeaders
    if ((raw === undefined ? Object.keys(http.headers).length : raw.length / 2) > maxHeaderLines)
      return Effect.fail(HttpRefusal.rule(431, `A request may have ${maxHeaderLines} header lines at most`))
    // A proxy may have judged the request by the other one. Web-standard headers join the two.
    if (http.host === "" || (raw === undefined ? http.host.includes(",") : hasTwoHosts(raw)))
      return Effect.fail(HttpRefusal.rule(400, "A request must have exactly one Host header"))
    const objection = objectionTo(http.state.settings, http.host, origin)
    if (objection !== undefined) return Effect.fail(new HttpRefusal(refusal(objection), 403))
    http.origin = origin
    return http.request.method === "OPTIONS"
      ? Effect.succeed(empty(http, 204, preflightHeaders(http.headers)))
      : serve(http)
  }

/** For identified callers only, within the server's budget. */
const admitted =
  (serve: Serve): Serve =>
  (http) =>
    Effect.onExitPrimitive(
      Eager.flatMap(admit(http), () => serve(http)),
      () => {
        if (http.charge?.isKept === false) http.charge.release()
      }
    )

const health: Serve = (http) => {
  const { phase, store, budget, core } = http.state
  return Effect.zipWith(store.healthy, canServe(core), (healthy, hasAny) => {
    const { trouble } = budget
    if (trouble !== undefined) core.monitor.log.warn(`No call can be served: ${trouble}`)
    const status = phase !== "open" ? "stopping" : healthy && hasAny && trouble === undefined ? "ok" : "degraded"
    const report = { status, ...(http.state.relay.shared && { redis: healthy ? "up" : "down" }) }
    return body(http, status === "ok" ? 200 : 503, JSON.stringify(report), { "cache-control": "no-store" })
  })
}

const metadata =
  (auth: Auth, endpoint: string): Serve =>
  (http) =>
    ["GET", "HEAD"].includes(http.request.method)
      ? Effect.succeed(body(http, 200, toJson(metadataFor(http, auth, endpoint))))
      : Effect.fail(HttpRefusal.method("GET, HEAD"))

/** The paths of the routes that a server with these options will have. */
export const pathsFor = (options: HttpOptions<unknown>): ReadonlyArray<string> => {
  const places = placesOf(options)
  return [...endpointsOf(places), ...documentsOf(places).keys(), ...(places.auth?.paths?.(places) ?? [])]
}

export const mount = (
  router: HttpRouter,
  state: HttpState,
  contextFor: ContextFor,
  socketOf?: SocketOf,
  handovers?: Handovers
): Effect.Effect<void> => {
  const { path, auth, sse } = state.settings
  const add = (method: "*" | "GET", at: `/${string}`, serve: Serve): Effect.Effect<void> => {
    const handler = Effect.withFiber<HttpResponse, never, Scope.Scope>((fiber) => {
      const http = httpContextOf(state, fiber.context, contextFor, socketOf, handovers)
      return Effect.catch(
        Eager.flatMap(http.socket?.awaitTurn(http.requestBytes) ?? Effect.void, () => serve(http)),
        (stop) => Effect.succeed((stop instanceof HttpRefusal ? stop : HttpRefusal.of(stop)).respond(http))
      )
    })
    return router.add(method, at, held(handler)) as Effect.Effect<void>
  }
  return Effect.gen(function* () {
    yield* add("*", path, guarded(admitted(makeStreamable(state))))
    if (sse) {
      const { open, post } = makeSse(state)
      yield* add("*", "/sse", guarded(admitted(open)))
      yield* add("*", "/message", guarded(admitted(post)))
    }
    // A load balancer probes by address, so the health route has no `Host` check. It says nothing private.
    if (state.settings.health !== false) yield* add("GET", state.settings.health, health)
    if (auth === undefined) return
    for (const [at, endpoint] of documentsOf(state.settings)) yield* add("*", at, guarded(metadata(auth, endpoint)))
    if (auth.site === undefined) return
    const pages = guarded(makePages(state, auth, auth.site))
    const paths = auth.paths!(state.settings) as ReadonlyArray<`/${string}`>
    // The router takes `/a/*` for `/a` too.
    for (const at of paths) if (!paths.includes(`${at}/*`)) yield* add("*", at, pages)
  })
}
