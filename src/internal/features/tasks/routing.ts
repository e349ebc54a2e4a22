/** How the requests about tasks wait for their turn, and what runs around their middleware. */
import { memoize } from "effect/Function"
import type { Route } from "../../dispatch/contract.ts"
import { Semaphore } from "../../limits/gate.ts"
import type { Hooks, ServerCore } from "../../server/core.ts"
import { withRest } from "./afterwards.ts"
import { taskIn, waitToolName } from "./spec.ts"
import { bringsAnswers, type Waiting } from "./waiting.ts"

/** How many polls, answers and cancels may wait for the database at once. */
const methodSlots = 16

export const routing = (core: ServerCore, waiting: Waiting): NonNullable<Hooks["route"]> => {
  // They run no code of the application, so they need not wait behind their caller's calls.
  const methodGates = [new Semaphore(methodSlots)]

  /** A tool's `concurrency` and `timeout` are for the runs of its tasks, and not for the calls that start them. */
  const derive = (route: Route, isAnswer: boolean): Route => {
    const { method, target } = route
    if (method.startsWith("tasks/")) return { ...route, narrow: () => methodGates }
    const tool = method === "tools/call" && target !== undefined && core.catalog.collections.tools.get(target)
    if (!tool || (target !== waitToolName && taskIn(tool.options) === undefined)) return route
    const own = { ...route, gate: undefined, timeout: undefined }
    return isAnswer
      ? { ...own, isAnswer, ifForbidden: () => undefined, run: (context) => waiting.withAnswers(context) }
      : { ...own, run: (context) => withRest(() => route.run(context)) }
  }

  const forCall = memoize((route: Route) => derive(route, false))
  const forAnswer = memoize((route: Route) => derive(route, true))
  return (request, next) => (bringsAnswers(request) ? forAnswer : forCall)(next(request))
}
