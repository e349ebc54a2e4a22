/** Streamable HTTP in revision 2026-07-28: each POST stands alone, and dropping it cancels its request. */
import * as Effect from "effect/Effect"
import { isAbsent, objectOrEmpty } from "../../../base/json.ts"
import { checkRequest, mismatch } from "../../../protocol/headers.ts"
import type { Incoming, Request } from "../../../protocol/messages.ts"
import { missingMeta } from "../../../protocol/peer.ts"
import { isStateless, metaKeys, newest } from "../../../protocol/revision.ts"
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

export const postStateless = (http: HttpRequestContext, message: Incoming, accepts: Accepts): Served => {
  const { state, caller, headers } = http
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
  const job = exchange.dispatch(state.peers.ofCaller(caller), message)
  return exchange.respond({ onGone: () => job?.cancel() })
}
