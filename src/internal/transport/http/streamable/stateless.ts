/** Streamable HTTP in revision 2026-07-28: each POST stands alone, and dropping it cancels its request. */
import * as Effect from "effect/Effect"
import { isAbsent, objectOrEmpty } from "../../../base/json.ts"
import { checkRequest, mismatch } from "../../../protocol/headers.ts"
import type { Incoming, Request } from "../../../protocol/messages.ts"
import { missingMeta } from "../../../protocol/peer.ts"
import { isStateless, metaKeys, newest } from "../../../protocol/revision.ts"
import { comment, heartbeatMillis, keepAlive, stream, textOf } from "../events.ts"
import type { Accepts } from "../headers.ts"
import { empty, HttpRefusal, type Served } from "../respond.ts"
import type { HttpRequestContext } from "../state.ts"
import { Exchange } from "./exchange.ts"

const objectionTo = (
  { headers, state }: HttpRequestContext,
  request: Request,
  accepts: Accepts
): HttpRefusal | undefined => {
  const method = state.core.methods.get(request.method)
  const served = method?.revisions === "handshake" ? undefined : method
  const named = !isAbsent(objectOrEmpty(request.params._meta)[metaKeys.version])
  const error = !named
    ? missingMeta(metaKeys.version)
    : isStateless(request.peer.revision)
      ? checkRequest(request, headers, served?.subject)
      : mismatch("MCP-Protocol-Version", headers["mcp-protocol-version"])
  if (error !== undefined) return HttpRefusal.of(error, request, newest)
  return served?.kind === "listen" && !accepts.events
    ? HttpRefusal.rule(406, `${served.name} needs Accept: text/event-stream`, undefined, request.id)
    : undefined
}

/** The response to a POST that cannot be resumed. `cancel` is called if the POST is over before its answer. */
export const replyOrCancel = (http: HttpRequestContext, exchange: Exchange, cancel: () => void): Served => {
  if (exchange.answered && exchange.outbox === undefined) return Effect.succeed(exchange.plain())
  const settled = exchange.settle(heartbeatMillis, () => {
    if (!exchange.answered) cancel()
    exchange.outbox?.discard()
  })
  return Effect.flatMap(settled, () => {
    const { outbox } = exchange
    if (outbox === undefined) return Effect.succeed(exchange.plain())
    return Effect.as(keepAlive(outbox), stream(http, comment, textOf(http.state, outbox)))
  })
}

export const postStateless = (http: HttpRequestContext, message: Incoming, accepts: Accepts): Served => {
  const { state, services, caller, auth, headers } = http
  if (message._tag === "Refusal") {
    const sent = headers["mcp-protocol-version"]
    const { error } = message
    const differs =
      error._tag === "UnsupportedVersion" && sent !== undefined && sent.slice(0, 32) !== error.requested.slice(0, 32)
    if (differs) return Effect.fail(HttpRefusal.of(mismatch("MCP-Protocol-Version", sent), message, newest))
    return Effect.fail(new HttpRefusal(message, error._tag === "ArgumentLimit" ? 200 : undefined))
  }
  if (message._tag !== "Request") {
    // With no session, a cancel's id could be anyone's.
    return message._tag === "Notification"
      ? Effect.succeed(empty(http, 202))
      : Effect.fail(HttpRefusal.rule(400, `Revision ${newest} takes only requests and notifications`))
  }
  const objection = objectionTo(http, message, accepts)
  if (objection !== undefined) return Effect.fail(objection)

  const exchange = new Exchange(http, accepts)
  const lease = state.peers.ofCaller(caller)
  const job = lease.connection.accept(message, {
    outlet: exchange,
    services,
    session: undefined,
    caller,
    auth,
    headers
  })
  lease.release()
  return replyOrCancel(http, exchange, () => job?.cancel())
}
