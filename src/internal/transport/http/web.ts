/** The server as a function from a web-standard request to its response. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import { lastingScheduler } from "../../base/hold.ts"
import { holdRequest } from "../../base/platform.ts"
import type { Handovers } from "./handover.ts"
import { type Embedded, Starts } from "./starts.ts"

type Handler = (request: Request) => Promise<Response>

/**
 * `routes` reads `handovers`. With `lazily`, the first request builds it: some runtimes allow no timer, random value or I/O
 * while a module loads.
 */
export const embedInWeb = (
  routes: Layer.Layer<never, unknown, HttpRouter.HttpRouter>,
  handovers: Handovers,
  lazily: boolean
): Embedded<Handler> => {
  const starts = new Starts<Handler>(async (log) => {
    // The others wait for this build, so it must go on even if the client of the first request leaves.
    const hold = holdRequest?.()
    const layer = Layer.provideMerge(routes, lastingScheduler())
    const { handler, ready, dispose } = HttpRouter.toWebHandler(layer, { disableLogger: true })
    try {
      await ready()
      return { serve: handler, dispose }
    } catch (error) {
      // Each request fails with this error too, but workerd then prints only its name.
      Effect.runSync(log(Cause.fail(error)))
      await dispose()
      throw error
    } finally {
      hold?.release()
    }
  })
  if (!lazily) void starts.attempt()
  return {
    handlerWith: (handover) => (request) => {
      if (starts.isDisposed && starts.serve === undefined) {
        return Promise.resolve(new Response(null, { status: 503, headers: { "retry-after": "1" } }))
      }
      handovers.set(request, handover)
      return starts.serve?.(request) ?? starts.attempt().then(({ serve }) => serve(request))
    },
    ready: starts.ready,
    dispose: starts.dispose
  }
}
