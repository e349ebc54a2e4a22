/** The server as a request listener for an application's own Node server. */
import type { IncomingMessage, RequestListener } from "node:http"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { Handovers } from "../handover.ts"
import { type Embedded, Starts } from "../starts.ts"
import type { HttpState } from "../state.ts"
import { maxPrefixLength, requestOf, unwrap, wholeUrlOf } from "./frameworks.ts"
import { Paths } from "./prefix.ts"
import { NodeSockets } from "./socket.ts"
import { listenerFor } from "./turns.ts"

const failing: RequestListener = (_, response) => {
  if (!response.headersSent) response.writeHead(500).end()
}

/** Starts at once. `routes` are the paths that the server will have, which are needed even while it cannot start. */
export const embed = (
  open: Effect.Effect<HttpState, unknown, Scope.Scope>,
  services: Layer.Layer<never, unknown>,
  routes: ReadonlyArray<string>
): Embedded<(request: object, response: object, next?: unknown) => Promise<void>> => {
  const handovers: Handovers = new WeakMap()
  const paths = new Paths(routes)
  const cutPrefix = (request: HttpServerRequest): HttpServerRequest => {
    const url = paths.withoutPrefix(request.url, maxPrefixLength(request.source as IncomingMessage))
    return url === request.url ? request : request.modify({ url })
  }
  const starts = new Starts<RequestListener>((log) => {
    const scope = Scope.makeUnsafe()
    const serving = Effect.flatMap(
      Scope.provide(open, scope),
      (state) => listenerFor(new NodeSockets(state), (context) => state.core.contextFor(context), handovers, cutPrefix)
      // The connections are the application's, so this scope never closes: replies are still written after the drain.
    ).pipe(Scope.provide(Scope.makeUnsafe()))
    return Effect.tapCause(Layer.buildWithScope(services, scope), log).pipe(
      // The layer may bring a logger.
      Effect.flatMap((context) => Effect.provideContext(Effect.tapCause(serving, log), context)),
      Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
      Effect.map((serve) => ({ serve, dispose: () => Effect.runPromise(Scope.close(scope, Exit.void)) })),
      Effect.runPromise
    )
  })
  void starts.attempt()
  return {
    handlerWith: (handover) => (given, givenResponse, next) => {
      const message = requestOf(given, givenResponse)
      const maxLength = maxPrefixLength(message)
      const url = paths.withPrefixFirst(wholeUrlOf(message), (message as { baseUrl?: string }).baseUrl)
      if (typeof next === "function" && !paths.has(url, maxLength)) return Promise.resolve(void next())
      const [request, response, body] = unwrap(given, givenResponse)
      // `app.use` cuts its path off the URL, and the URLs that clients are given must have it.
      request.url = url
      handovers.set(request, request.readableEnded ? { ...handover, parsed: { body } } : handover)
      // A rejection would end a process whose framework does not await handlers.
      return new Promise((resolve) => {
        // The client may have left while the application's middleware ran.
        if (request.socket.destroyed || response.writableEnded) return resolve()
        response.once("close", () => resolve())
        if (starts.serve !== undefined) return starts.serve(request, response)
        starts.attempt().then(
          ({ serve }) => serve(request, response),
          () => failing(request, response)
        )
      })
    },
    ready: starts.ready,
    dispose: starts.dispose
  }
}
