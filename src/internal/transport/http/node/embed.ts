/** The server as a request listener for an application's own Node server. */
import type { IncomingMessage, RequestListener } from "node:http"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { Handovers } from "../handover.ts"
import type { HttpState } from "../state.ts"
import type { Embedded } from "../web.ts"
import { maxPrefixLength, unwrap } from "./frameworks.ts"
import { prefixCutter } from "./prefix.ts"
import { NodeSockets } from "./socket.ts"
import { listenerFor } from "./turns.ts"

const cutPrefix = (paths: ReadonlyArray<string>) => {
  const withoutPrefix = prefixCutter(paths)
  return (request: HttpServerRequest): HttpServerRequest => {
    const url = withoutPrefix(request.url, maxPrefixLength(request.source as IncomingMessage))
    return url === request.url ? request : request.modify({ url })
  }
}

const failing: RequestListener = (_, response) => {
  if (!response.headersSent) response.writeHead(500).end()
}

const logged = <A>(start: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
  Effect.tapCause(start, (cause) => Effect.logError("The MCP server could not start, and answers with 500", cause))

/** Starts at once. A rejection would end a process whose framework does not await handlers, so a failure is logged. */
export const embed = (
  open: Effect.Effect<HttpState, unknown, Scope.Scope>,
  services: Layer.Layer<never, unknown>
): Embedded<(request: object, response: object) => Promise<void>> => {
  const scope = Scope.makeUnsafe()
  const handovers: Handovers = new WeakMap()
  let listener: RequestListener | undefined
  const serving = Effect.flatMap(
    Scope.provide(open, scope),
    (state) => listenerFor(new NodeSockets(state), (context) => state.core.contextFor(context), handovers, cutPrefix)
    // The connections are the application's, so this scope never closes: replies are still written after the drain.
  ).pipe(Scope.provide(Scope.makeUnsafe()))
  const started = logged(Layer.buildWithScope(services, scope)).pipe(
    // The layer may bring a logger.
    Effect.flatMap((context) => Effect.provideContext(logged(serving), context)),
    Effect.catchCause((cause) => Effect.as(Scope.close(scope, Exit.failCause(cause)), failing)),
    Effect.map((built) => (listener = built)),
    Effect.runPromise
  )
  let disposing: Promise<void> | undefined
  return {
    handlerWith: (handover) => (given, givenResponse) => {
      const [request, response, body] = unwrap(given, givenResponse)
      handovers.set(request, request.readableEnded ? { ...handover, parsed: { body } } : handover)
      return new Promise((resolve) => {
        // The client may have left while the application's middleware ran.
        if (request.socket.destroyed || response.writableEnded) return resolve()
        response.once("close", () => resolve())
        if (listener !== undefined) listener(request, response)
        else void started.then((built) => built(request, response))
      })
    },
    dispose: () => (disposing ??= started.then(() => Effect.runPromise(Scope.close(scope, Exit.void))))
  }
}
