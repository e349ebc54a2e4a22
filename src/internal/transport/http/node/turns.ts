/**
 * Under load, one turn of the event loop reads many requests. Serving them all, and then writing all of their responses, is
 * over twice as fast as taking each from its read to its write: the code for each step stays in the processor's caches, and
 * a small body has arrived by the time that it is wanted.
 */
import { AsyncResource } from "node:async_hooks"
import type { RequestListener } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import type { Handovers } from "../handover.ts"
import type { HttpResponse } from "../respond.ts"
import { type ContextFor, mount } from "../routes.ts"
import type { NodeSockets } from "./socket.ts"

/** Gathers work, and does it all once the event loop has read what input there is. */
class Batch {
  #work: Array<() => void> = []

  add(work: () => void): void {
    if (this.#work.push(work) === 1) setImmediate(() => this.#run())
  }

  #run(): void {
    const all = this.#work
    this.#work = []
    for (const work of all) work()
  }
}

/**
 * The routes as Node's request listener. Requests that are still open when the scope closes are interrupted. `cutPrefix`
 * rewrites a request for the routes.
 */
export const listenerFor = (
  sockets: NodeSockets,
  contextFor: ContextFor,
  handovers?: Handovers,
  cutPrefix?: (request: HttpServerRequest) => HttpServerRequest
): Effect.Effect<RequestListener, never, Scope.Scope> =>
  Effect.gen(function* () {
    const router = yield* HttpRouter.make
    yield* mount(router, sockets.state, contextFor, sockets.socketOf, handovers)
    const routes = router.asHttpEffect()
    const application = cutPrefix ? Effect.updateService(routes, HttpServerRequest, cutPrefix) : routes
    const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
    const requests = new Batch()
    const responses = new Batch()
    const withTheOthers = (response: HttpResponse): Effect.Effect<HttpResponse> =>
      Effect.callback((resume) => responses.add(() => resume(Effect.succeed(response))))
    const handler = yield* NodeHttpServer.makeHandler(Effect.flatMap(application, withTheOthers), { scope })
    return (request, response) => {
      // A pipelined request must be counted at once: one turn can bring thousands of them.
      if (response.socket === null) return handler(request, response)
      // Each request keeps the async context in which Node emitted it, where a tracing library may have put its span.
      const context = new AsyncResource("McpRequest")
      requests.add(() => request.socket.destroyed || context.runInAsyncScope(handler, undefined, request, response))
    }
  })
