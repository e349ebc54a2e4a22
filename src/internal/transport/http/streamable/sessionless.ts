/** Streamable HTTP before revision 2026-07-28, with `sessions: false`: nothing is kept from one POST to the next. */
import * as Effect from "effect/Effect"
import { MethodNotFound } from "../../../../Errors.ts"
import type { Session } from "../../../dispatch/contract.ts"
import { reject } from "../../../dispatch/failure.ts"
import { isAnswered } from "../../../protocol/envelope.ts"
import type { Incoming } from "../../../protocol/messages.ts"
import { type ClientInfo, peerOf } from "../../../protocol/peer.ts"
import { isRevision, isStateless } from "../../../protocol/revision.ts"
import type { Accepts } from "../headers.ts"
import { empty, hasRequestId, HttpRefusal, type Served } from "../respond.ts"
import type { HttpRequestContext } from "../state.ts"
import { Exchange } from "./exchange.ts"

/**
 * All that is known of a client whose handshake is forgotten. It has no capabilities, so it is never asked. The
 * specification says which revision a request without the header has.
 */
export const forgottenPeer = (version: string = "2025-03-26"): ClientInfo | undefined =>
  isRevision(version) && !isStateless(version) ? { ...peerOf(version), forgotten: true } : undefined

/** Hosts set a log level as they connect, and some give up if that fails. A subscriber would wait for nothing. */
const forgetful: Session = {
  logLevel: undefined,
  heard: () => {},
  setLogLevel: () => Effect.void,
  subscribe: () => reject(new MethodNotFound()),
  unsubscribe: () => Effect.void
}

/** No client can come back for a reply, and a cancel's id could be anyone's, so dropping the POST is what cancels. */
export const postSessionless = (http: HttpRequestContext, message: Incoming, accepts: Accepts): Served => {
  const { state, caller } = http
  if (message._tag === "Refusal" && !hasRequestId(message)) return Effect.fail(new HttpRefusal(message))
  const isBatch = message._tag === "Batch"
  if (!(isBatch ? message.members.some(isAnswered) : isAnswered(message))) return Effect.succeed(empty(http, 202))

  const exchange = new Exchange(http, accepts)
  // A batch has a connection to itself, so that a cancel among its members reaches no other request.
  const peer = isBatch ? state.peers.ofSession(crypto.randomUUID(), caller) : state.peers.ofCaller(caller)
  const session = message._tag === "Request" && message.method === "initialize" ? undefined : forgetful
  const job = exchange.dispatch(peer, message, session)
  return exchange.respond({ onGone: () => (isBatch ? state.fork(peer.connection.abort) : job?.cancel()) })
}
