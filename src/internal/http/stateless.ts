/** Streamable HTTP in revision 2026-07-28: each POST stands alone, and dropping it cancels its request. */
import * as Effect from "effect/Effect"
import { isAbsent, objectOrEmpty } from "../json.ts"
import { checkRequest, mismatch } from "../protocol/headers.ts"
import type { Incoming, Request } from "../protocol/messages.ts"
import { missingMeta } from "../protocol/peer.ts"
import { metaKeys, newest } from "../protocol/revision.ts"
import { comment, heartbeatMillis, keepAlive, stream, textOf } from "./events.ts"
import { Exchange } from "./exchange.ts"
import type { Accepts } from "./media.ts"
import { empty, type Served, Stop } from "./respond.ts"
import type { Visit } from "./site.ts"

const objectionTo = ({ headers }: Visit, request: Request, accepts: Accepts): Stop | undefined => {
  const named = !isAbsent(objectOrEmpty(request.params._meta)[metaKeys.version])
  const error = !named
    ? missingMeta(metaKeys.version)
    : request.peer.revision === newest
      ? checkRequest(request, headers)
      : mismatch("MCP-Protocol-Version", newest)
  if (error !== undefined) return Stop.of(error, request, newest)
  return request.method === "subscriptions/listen" && !accepts.events
    ? Stop.rule(406, "subscriptions/listen needs Accept: text/event-stream", undefined, request.id)
    : undefined
}

export const postStateless = (visit: Visit, message: Incoming, accepts: Accepts): Served => {
  const { site, context, caller, auth, headers } = visit
  if (message._tag === "Refusal") {
    const sent = headers["mcp-protocol-version"]
    const { error } = message
    const differs =
      error._tag === "UnsupportedVersion" && sent !== undefined && sent.slice(0, 32) !== error.requested.slice(0, 32)
    if (differs) return Effect.fail(Stop.of(mismatch("MCP-Protocol-Version", sent), message, newest))
    return Effect.fail(new Stop(message, error._tag === "ArgumentLimit" ? 200 : undefined))
  }
  if (message._tag !== "Request") {
    // With no session, a cancel's id could be anyone's.
    return message._tag === "Notification"
      ? Effect.succeed(empty(visit, 202))
      : Effect.fail(Stop.rule(400, `Revision ${newest} takes only requests and notifications`))
  }
  const objection = objectionTo(visit, message, accepts)
  if (objection !== undefined) return Effect.fail(objection)

  const exchange = new Exchange(visit, accepts)
  const presence = site.peers.ofCaller(caller)
  const job = presence.link.accept(message, { outlet: exchange, context, session: undefined, caller, auth, headers })
  presence.release()
  if (exchange.answered && exchange.outbox === undefined) return Effect.succeed(exchange.plain())

  const settled = exchange.settle(heartbeatMillis, () => {
    job?.cancel()
    exchange.outbox?.discard()
  })
  return Effect.flatMap(settled, () => {
    const { outbox } = exchange
    if (outbox === undefined) return Effect.succeed(exchange.plain())
    return Effect.as(keepAlive(outbox), stream(visit, comment, textOf(site, outbox)))
  })
}
