/** The server as a function from a web-standard request to its response. */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import { lastingScheduler } from "../../base/hold.ts"
import { holdRequest } from "../../base/platform.ts"
import type { Handover, Handovers } from "./handover.ts"

/** A server inside a framework whose handlers have the type `H`. */
export interface Embedded<H> {
  readonly handlerWith: (handover: Handover) => H
  readonly dispose: () => Promise<void>
}

/** Each request fails with this error too, but workerd then prints only its name. */
const logFailedStart = (error: unknown): void => Effect.runSync(Effect.logError("The server could not start:", error))

/**
 * `routes` reads `handovers`. With `lazily`, the first request builds it: some runtimes allow no timer, random value or I/O
 * while a module loads.
 */
export const embedInWeb = (
  routes: Layer.Layer<never, unknown, HttpRouter.HttpRouter>,
  handovers: Handovers,
  lazily: boolean
): Embedded<(request: Request) => Promise<Response>> => {
  const build = () => {
    // The others wait for this build, so it must go on even if the client of the first request leaves.
    const hold = holdRequest?.()
    const built = HttpRouter.toWebHandler(Layer.provideMerge(routes, lastingScheduler()), { disableLogger: true })
    if (hold !== undefined) void built.ready().catch(logFailedStart).finally(hold.release)
    return built
  }
  let server = lazily ? undefined : build()
  let disposed = false
  return {
    handlerWith: (handover) => (request) => {
      if (disposed && server === undefined) {
        return Promise.resolve(new Response(null, { status: 503, headers: { "retry-after": "1" } }))
      }
      handovers.set(request, handover)
      return (server ??= build()).handler(request)
    },
    dispose: () => {
      disposed = true
      return server?.dispose() ?? Promise.resolve()
    }
  }
}
