/** The routes, and the checks that a request passes on its way to one of them. */
import { IncomingMessage, type ServerResponse } from "node:http"
import * as NodeHttpServerRequest from "@effect/platform-node/NodeHttpServerRequest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { HttpRouter } from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type * as Scope from "effect/Scope"
import { refusal } from "../protocol/messages.ts"
import { buffersFull, Charge, requestOverheadBytes } from "./budget.ts"
import { identify } from "./identify.ts"
import { documentsOf, metadataFor } from "./metadata.ts"
import { objectionTo, preflightHeaders } from "./origin.ts"
import { awaitTurn } from "./pipelining.ts"
import { body, empty, type HttpResponse, type Served, Stop } from "./respond.ts"
import type { Auth } from "./settings.ts"
import type { Site, Visit } from "./site.ts"
import { makeSse } from "./sse.ts"
import { makeStreamable } from "./streamable.ts"

type Serve = (visit: Visit) => Served
/** The context that handlers run in, given the request's. */
export type ContextFor = (request: Context.Context<never>) => Context.Context<never>

const visitOf = (site: Site, context: Context.Context<never>): Visit => {
  const request = Context.getUnsafe(context, HttpServerRequest)
  const { headers, source } = request
  return {
    site,
    request,
    headers,
    host: headers.host ?? /^\w+:\/\/([^/]*)/.exec(request.originalUrl)?.[1] ?? "",
    node:
      source instanceof IncomingMessage
        ? { request: source, response: NodeHttpServerRequest.toServerResponse(request) as ServerResponse }
        : undefined,
    charge: new Charge(site.budget),
    context,
    origin: undefined,
    caller: undefined,
    auth: undefined
  }
}

/** For allowed hosts and origins only. A preflight carries no credentials, so it is answered here. */
const guarded =
  (serve: Serve): Serve =>
  (visit) => {
    const { origin } = visit.headers
    const objection = objectionTo(visit.site.settings, visit.host, origin)
    if (objection !== undefined) return Effect.fail(new Stop(refusal(objection), 403))
    visit.origin = origin
    return visit.request.method === "OPTIONS"
      ? Effect.succeed(empty(visit, 204, preflightHeaders(visit.headers)))
      : serve(visit)
  }

/** For identified callers only, within the server's budget. */
const admitted =
  (serve: Serve): Serve =>
  (visit) =>
    visit.charge.draw(requestOverheadBytes)
      ? Effect.flatMapEager(identify(visit), () => serve(visit))
      : Effect.fail(buffersFull())

const health: Serve = (visit) => {
  const { phase, store } = visit.site
  return Effect.map(store.healthy, (healthy) => {
    const status = phase !== "open" ? "stopping" : healthy ? "ok" : "degraded"
    const report = { status, ...(visit.site.relay.shared && { redis: healthy ? "up" : "down" }) }
    return body(visit, status === "ok" ? 200 : 503, JSON.stringify(report), { "cache-control": "no-store" })
  })
}

const metadata =
  (auth: Auth, endpoint: string): Serve =>
  (visit) =>
    ["GET", "HEAD"].includes(visit.request.method)
      ? Effect.succeed(body(visit, 200, JSON.stringify(metadataFor(visit, auth, endpoint))))
      : Effect.fail(Stop.method("GET, HEAD"))

export const mount = (router: HttpRouter, site: Site, contextFor: ContextFor): Effect.Effect<void> => {
  const { path, auth, sse } = site.settings
  const add = (method: "*" | "GET", at: `/${string}`, serve: Serve): Effect.Effect<void> => {
    const handler = Effect.withFiber<HttpResponse, never, Scope.Scope>((fiber) => {
      const visit = visitOf(site, contextFor(fiber.context))
      const served = Effect.catch(
        Effect.flatMapEager(awaitTurn(visit), () => serve(visit)),
        (stop) => Effect.succeed((stop instanceof Stop ? stop : Stop.of(stop)).respond(visit))
      )
      return Effect.onExitPrimitive(served, () => {
        visit.charge.release()
      })
    })
    return router.add(method, at, handler) as Effect.Effect<void>
  }
  return Effect.gen(function* () {
    yield* add("*", path, guarded(admitted(makeStreamable(site))))
    if (sse) {
      const { open, post } = makeSse(site)
      yield* add("*", "/sse", guarded(admitted(open)))
      yield* add("*", "/message", guarded(admitted(post)))
    }
    // A load balancer probes by address, so the health route has no `Host` check. It says nothing private.
    if (site.settings.health !== false) yield* add("GET", site.settings.health, health)
    if (auth === undefined) return
    for (const [at, endpoint] of documentsOf(site.settings)) yield* add("*", at, guarded(metadata(auth, endpoint)))
  })
}
