/**
 * Under load, one turn of the event loop reads many requests. Serving them all, and then writing all of their responses, is
 * over twice as fast as taking each from its read to its write: the code for each step stays in the processor's caches, and
 * a small body has arrived by the time that it is wanted.
 */
import type { RequestListener } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import type { HttpResponse } from "./respond.ts"

const afterTheOthers = (response: HttpResponse): Effect.Effect<HttpResponse> =>
  Effect.callback((resume) => queueMicrotask(() => resume(Effect.succeed(response))))

/** Node's request listener for an application. Requests that are still open when the scope closes are interrupted. */
export const inTurns = (
  application: Effect.Effect<HttpResponse, unknown, HttpServerRequest | Scope.Scope>
): Effect.Effect<RequestListener, never, Scope.Scope> =>
  Effect.gen(function* () {
    const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
    const handler = yield* NodeHttpServer.makeHandler(Effect.flatMap(application, afterTheOthers), { scope })
    let arrived: Array<Parameters<RequestListener>> = []
    const serveAll = (): void => {
      const requests = arrived
      arrived = []
      for (const [request, response] of requests) if (!request.socket.destroyed) handler(request, response)
    }
    return (request, response) => {
      // A pipelined request must be counted at once: one turn can bring thousands of them.
      if (response.socket === null) handler(request, response)
      else if (arrived.push([request, response]) === 1) setImmediate(serveAll)
    }
  })
