/** Streamable HTTP before revision 2026-07-28: a handshake opens a session, and later POSTs name it. */
import * as Effect from "effect/Effect"
import type { Overloaded } from "../../../../Errors.ts"
import { digest } from "../../../base/platform.ts"
import { type Account, accountOf, type SessionRecord } from "../../../store/cluster.ts"
import { isAskId } from "../../../dispatch/asks.ts"
import type { Sender, Session } from "../../../dispatch/contract.ts"
import { reject } from "../../../dispatch/failure.ts"
import { isAnswered } from "../../../protocol/envelope.ts"
import type { Incoming, Request, Single } from "../../../protocol/messages.ts"
import { heartbeatMillis } from "../events.ts"
import type { Accepts } from "../headers.ts"
import { buffersFull } from "../pools/buffers.ts"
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

const senderOf = (
  { services, caller, auth, headers }: HttpRequestContext,
  outlet: Exchange,
  id: string,
  session?: Session
): Sender => ({
  outlet,
  client: outlet,
  services,
  session,
  sessionId: id,
  caller,
  auth,
  headers
})

export const initialize = (http: HttpRequestContext, request: Request, accepts: Accepts): Served => {
  const { store, peers } = http.state
  const id = crypto.randomUUID()
  const record = { transport: "streamable", peer: request.peer, owner: ownerOf(http), logLevel: undefined } as const
  request.shrink()
  return Effect.matchEffect(store.open(id, record), {
    onFailure: (error) => Effect.fail(HttpRefusal.of(error, request)),
    onSuccess: () => {
      const exchange = new Exchange(http, { ...accepts, events: !accepts.json })
      const lease = peers.ofCaller(http.caller)
      lease.connection.accept(request, senderOf(http, exchange, id))
      lease.release()
      return Effect.map(
        exchange.settle(heartbeatMillis, () => exchange.outbox?.discard()),
        () => exchange.plain({ "mcp-session-id": id })
      )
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
  // The joint reply of a batch is held while it grows.
  if (message._tag === "Batch" && !http.charge.draw(state.core.limits.maxMessageBytes))
    return Effect.fail(buffersFull())
  const exchange = new Exchange(http, accepts)
  const lease = state.peers.ofSession(known.id, http.caller)
  lease.connection.accept(message, senderOf(http, exchange, known.id, storedSession(state, known)))
  lease.release()
  if (exchange.answered && exchange.outbox === undefined) return Effect.succeed(exchange.plain())

  // Dropping the POST does not cancel: the client may come back for the reply.
  let recording = false
  const listeners = { post: true, follower: false }
  const attend = (who: keyof typeof listeners, present: boolean): void => {
    listeners[who] = present
    if (listeners.post || listeners.follower) exchange.rejoin()
    else exchange.hangUp(() => lease.connection.refuse(buffersFull(), ({ sender }) => sender.client === exchange))
  }
  const settled = exchange.settle(patienceMillis, () => {
    if (!recording) exchange.outbox?.discard()
    attend("post", false)
  })
  return Effect.flatMap(settled, () => {
    if (exchange.outbox === undefined) return Effect.succeed(exchange.plain())
    recording = true
    const { id: session, account, record } = known
    const call = { session, account, revision: record.peer.revision, message, outbox: exchange.outbox }
    return Effect.uninterruptible(recorded(http, { ...call, onAttended: (present) => attend("follower", present) }))
  })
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
