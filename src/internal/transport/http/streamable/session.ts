/** Streamable HTTP before revision 2026-07-28: a handshake opens a session, and later POSTs name it. */
import * as Effect from "effect/Effect"
import type { Overloaded } from "../../../../Errors.ts"
import { digest } from "../../../base/platform.ts"
import { type Account, accountOf, type SessionRecord } from "../../../store/cluster.ts"
import { isAskId } from "../../../dispatch/asks.ts"
import type { Session } from "../../../dispatch/contract.ts"
import type { Outbox } from "../../../dispatch/outbox.ts"
import { reject } from "../../../dispatch/failure.ts"
import { isAnswered } from "../../../protocol/envelope.ts"
import type { Incoming, Request, Single } from "../../../protocol/messages.ts"
import type { Accepts } from "../headers.ts"
import { empty, hasRequestId, HttpRefusal, type Served } from "../respond.ts"
import type { HttpRequestContext, HttpState } from "../state.ts"
import { Exchange } from "./exchange.ts"
import { recorded } from "./resume.ts"

export interface KnownSession {
  readonly id: string
  readonly record: SessionRecord
  readonly account: Account
}

/** A slow reply becomes a stream early, since only a stream has an event id to resume from. */
const patienceMillis = 1000
/** Only what the server could have made ever reaches the store, or a Redis key. */
const sessionId = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/

export const ownerOf = ({ caller }: Pick<HttpRequestContext, "caller">): string | undefined =>
  caller === undefined ? undefined : digest(caller)

export const unknownSession = (id?: string): HttpRefusal =>
  HttpRefusal.rule(404, "Unknown or ended session; initialize again", undefined, id)

/** Another caller's session is as unknown as one that never was. */
export const findSession = (
  http: HttpRequestContext,
  id: string,
  transport: SessionRecord["transport"]
): Effect.Effect<KnownSession | undefined, Overloaded> => {
  if (!sessionId.test(id)) return Effect.undefined
  const owner = ownerOf(http)
  const account = accountOf(owner)
  return Effect.map(http.state.store.get(id, account), (record) =>
    record?.transport === transport && record.owner === owner ? { id, record, account } : undefined
  )
}

const storedSession = ({ store, relay }: HttpState, { id, record, account }: KnownSession): Session => {
  const saved = (change: Effect.Effect<void, Overloaded>, added?: string): Effect.Effect<void, Overloaded> =>
    Effect.catch(Effect.andThen(change, relay.tell({ type: "subscribed", session: id, added }, account)), reject)
  return {
    logLevel: record.logLevel,
    heard: () => {},
    setLogLevel: (logLevel) => Effect.catch(store.update(id, { ...record, logLevel }), reject),
    subscribe: (uri) => saved(store.subscribe(id, uri, account), uri),
    unsubscribe: (uri) => saved(store.unsubscribe(id, uri, account))
  }
}

export const initialize = (http: HttpRequestContext, request: Request, accepts: Accepts): Served => {
  const { store, peers } = http.state
  const id = crypto.randomUUID()
  const record = { transport: "streamable", peer: request.peer, owner: ownerOf(http), logLevel: undefined } as const
  request.shrink()
  return Effect.matchEffect(store.open(id, record), {
    onFailure: (error) => Effect.fail(HttpRefusal.of(error, request)),
    onSuccess: () => {
      const exchange = new Exchange(http, { ...accepts, events: !accepts.json })
      exchange.dispatch(peers.ofCaller(http.caller), request, undefined, id)
      return exchange.respond({ onGone: () => {}, headers: { "mcp-session-id": id } })
    }
  })
}

/** A cancel, or an answer to an ask, may concern a request that another node is running. */
export const relayed = (
  { core, relay, peers }: HttpState,
  { id: session, account }: KnownSession,
  message: Single
): Effect.Effect<void, Overloaded> => {
  if (message._tag === "Notification") {
    core.catalog.notified(message.method, session, account)
    return message.cancels === undefined
      ? Effect.void
      : relay.tell({ type: "cancel", session, id: message.cancels }, account)
  }
  if (isAnswered(message) || message.id === undefined || !isAskId(message.id)) return Effect.void
  const event = {
    type: "response",
    session,
    id: message.id,
    text: "text" in message ? message.text : undefined
  } as const
  const pending = peers.sessions.get(session)?.connection.pending
  return Effect.suspend(() => (pending?.deliver(event.id, event.text) ? Effect.void : relay.publish(event, account)))
}

const dispatch = (http: HttpRequestContext, known: KnownSession, message: Incoming, accepts: Accepts): Served => {
  const { state } = http
  const { id: session, account } = known
  const exchange = new Exchange(http, accepts)
  const peer = state.peers.ofSession(session, http.caller)
  exchange.dispatch(peer, message, storedSession(state, known), session)

  // Dropping the POST does not cancel: the client may come back for the reply.
  const listeners = { post: true, follower: false }
  const attend = (who: keyof typeof listeners, present: boolean): void => {
    listeners[who] = present
    exchange.hungUp = !listeners.post && !listeners.follower
    peer.connection.appraise(exchange)
  }
  const call = { session, account, revision: known.record.peer.revision, message }
  const record = (outbox: Outbox): Served =>
    recorded(http, { ...call, outbox, onAttended: (present) => attend("follower", present) })
  return exchange.respond({ onGone: () => attend("post", false), resumable: { afterMillis: patienceMillis, record } })
}

export const postInSession = (
  http: HttpRequestContext,
  known: KnownSession,
  message: Incoming,
  accepts: Accepts
): Served => {
  if (message._tag === "Request" || (message._tag === "Refusal" && hasRequestId(message))) {
    return dispatch(http, known, message, accepts)
  }
  const members = message._tag === "Batch" ? message.members : [message]
  const passedOn = Effect.forEach(members, (member) => relayed(http.state, known, member), { discard: true })
  return Effect.flatMap(passedOn, () => {
    if (message._tag === "Refusal") return Effect.fail(new HttpRefusal(message))
    return members.some(isAnswered) ? dispatch(http, known, message, accepts) : Effect.succeed(empty(http, 202))
  })
}
