/** A request of revision 2026-07-28 that brings answers to a held call. It runs no handler of its own. */
import * as Effect from "effect/Effect"
import type { JsonObject } from "../base/json.ts"
import { tell } from "./call/port.ts"
import type { RequestPort } from "./call/request.ts"
import { bindingOf, foreignState, responsesIn } from "./call/rounds.ts"
import type { Methods, Route } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import { lostHold } from "../dispatch/holds.ts"
import { type Request, type Result, uncached } from "../protocol/messages.ts"
import { isStateless } from "../protocol/revision.ts"
import type { Run, ServerCore } from "./core.ts"

export const namesHold = ({ params: { requestState }, peer }: Request): boolean =>
  typeof requestState === "string" && requestState.startsWith("v2.") && isStateless(peer.revision)

/** An answer passes no gate: the call that it is for has to, and might otherwise wait behind its own answer. */
export const routingAnswers = (route: Methods["route"]): Methods["route"] => {
  const routes = new WeakMap<Route, Route>()
  return (request, sender) => {
    const usual = route(request, sender)
    if (usual.asks !== true || !namesHold(request)) return usual
    if (!routes.has(usual)) routes.set(usual, { ...usual, kind: "answer" })
    return routes.get(usual)!
  }
}

/** What was read with a user's answers is for that one request. */
const forOneRequest = (result: Result): Result =>
  result.freshness === undefined ? result : { ...result, freshness: uncached }

export const resumeHold = ({ seal, holds }: ServerCore, port: RequestPort): Run => {
  const { params } = port.context.request
  const id = seal.open("v2", params.requestState as string, bindingOf(port.context))
  if (id === undefined) return foreignState()
  const resume = (responses: JsonObject) => holds.resume(id, responses, port.caller, (said) => tell(port, said))
  return Effect.flatMap(Effect.flatMap(responsesIn(params), resume), (reached): Run => {
    if ("hold" in reached) return Effect.succeed(port.asking(reached))
    if ("encoded" in reached) return Effect.succeed(forOneRequest(reached.encoded))
    return reject(("error" in reached ? reached : lostHold()).error)
  })
}
