/** Streamable HTTP before revision 2026-07-28: a handshake opens a session, and later POSTs name it. */
import * as Effect from "effect/Effect"
import type { Overloaded } from "../../Errors.ts"
import { digest } from "../asking/seal.ts"
import type { SessionRecord } from "../cluster.ts"
import { isAskId } from "../dispatch/asks.ts"
import type { Session, Source } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import { isAnswered } from "../protocol/envelope.ts"
import type { Incoming, Request, Single } from "../protocol/messages.ts"
import { buffersFull } from "./budget.ts"
import { heartbeatMillis } from "./events.ts"
import { Exchange } from "./exchange.ts"
import type { Accepts } from "./media.ts"
import { empty, type Served, statusOf, Stop } from "./respond.ts"
import { recorded } from "./resume.ts"
import type { Site, Visit } from "./site.ts"

export interface Known {
  readonly id: string
  readonly record: SessionRecord
}

/** A slow reply becomes a stream early, since only a stream has an event id to resume from. */
const patienceMillis = 1000
/** Only what the server could have made ever reaches the store, or a Redis key. */
const sessionId = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/

export const ownerOf = ({ caller }: Pick<Visit, "caller">): string | undefined =>
  caller === undefined ? undefined : digest(caller)

export const unknownSession = (id?: string): Stop =>
  Stop.rule(404, "Unknown or ended session; initialize again", undefined, id)

/** Another caller's session is as unknown as one that never was. */
export const findSession = (
  visit: Visit,
  id: string,
  transport: SessionRecord["transport"]
): Effect.Effect<Known | undefined, Overloaded> =>
  sessionId.test(id)
    ? Effect.map(visit.site.store.get(id), (record) =>
        record?.transport === transport && record.owner === ownerOf(visit) ? { id, record } : undefined
      )
    : Effect.undefined

const storedSession = ({ store, relay }: Site, { id, record }: Known): Session => {
  const saved = (change: Effect.Effect<void, Overloaded>, added?: string): Effect.Effect<void, Overloaded> =>
    Effect.catch(Effect.andThen(change, relay.tell({ type: "subscribed", session: id, added })), reject)
  return {
    logLevel: record.logLevel,
    heard: () => {},
    setLogLevel: (logLevel) => Effect.catch(store.update(id, { ...record, logLevel }), reject),
    subscribe: (uri) => saved(store.subscribe(id, uri), uri),
    unsubscribe: (uri) => saved(store.unsubscribe(id, uri))
  }
}

const sourceOf = ({ context, caller, auth, headers }: Visit, outlet: Exchange, session?: Session): Source => ({
  outlet,
  context,
  session,
  caller,
  auth,
  headers
})

export const initialize = (visit: Visit, request: Request, accepts: Accepts): Served => {
  const { store, peers } = visit.site
  const id = crypto.randomUUID()
  const record = { transport: "streamable", peer: request.peer, owner: ownerOf(visit), logLevel: undefined } as const
  request.shrink()
  return Effect.matchEffect(store.open(id, record), {
    onFailure: (error) => Effect.fail(Stop.of(error, request)),
    onSuccess: () => {
      const exchange = new Exchange(visit, { ...accepts, events: !accepts.json })
      const presence = peers.ofCaller(visit.caller)
      presence.link.accept(request, sourceOf(visit, exchange))
      presence.release()
      return Effect.map(
        exchange.settle(heartbeatMillis, () => exchange.outbox?.discard()),
        () => exchange.plain({ "mcp-session-id": id })
      )
    }
  })
}

/** A cancel, or an answer to an ask, may concern a request that another node is running. */
export const relayed = ({ relay, peers }: Site, session: string, message: Single): Effect.Effect<void, Overloaded> => {
  if (message._tag === "Notification") {
    return message.cancels === undefined ? Effect.void : relay.tell({ type: "cancel", session, id: message.cancels })
  }
  if (isAnswered(message) || message.id === undefined || !isAskId(message.id)) return Effect.void
  const event = {
    type: "response",
    session,
    id: message.id,
    text: "text" in message ? message.text : undefined
  } as const
  const awaited = peers.sessions.get(session)?.link.awaited
  if (!awaited?.handlers.has(event.id)) return relay.publish(event)
  return Effect.sync(() => awaited.deliver(event.id, event.text))
}

const dispatch = (visit: Visit, known: Known, message: Incoming, accepts: Accepts): Served => {
  const { site } = visit
  // The joint reply of a batch is held while it grows.
  if (message._tag === "Batch" && !visit.charge.draw(site.engine.limits.maxMessageBytes))
    return Effect.fail(buffersFull())
  const exchange = new Exchange(visit, accepts)
  const presence = site.peers.ofSession(known.id, visit.caller)
  presence.link.accept(message, sourceOf(visit, exchange, storedSession(site, known)))
  presence.release()
  if (exchange.answered && exchange.outbox === undefined) return Effect.succeed(exchange.plain())

  // Dropping the POST does not cancel: the client may come back for the reply.
  let recording = false
  const settled = exchange.settle(patienceMillis, () => recording || exchange.outbox?.discard())
  return Effect.flatMap(settled, () => {
    if (exchange.outbox === undefined) return Effect.succeed(exchange.plain())
    recording = true
    return Effect.uninterruptible(recorded(visit, known.id, known.record.peer.revision, exchange.outbox))
  })
}

export const postInSession = (visit: Visit, known: Known, message: Incoming, accepts: Accepts): Served => {
  if (message._tag === "Request") return dispatch(visit, known, message, accepts)
  const members = message._tag === "Batch" ? message.members : [message]
  const passedOn = Effect.forEach(members, (member) => relayed(visit.site, known.id, member), { discard: true })
  return Effect.flatMap(passedOn, () => {
    if (message._tag === "Refusal") {
      return Effect.fail(new Stop(message, message.of === "request" ? statusOf(message) : undefined))
    }
    return members.some(isAnswered) ? dispatch(visit, known, message, accepts) : Effect.succeed(empty(visit, 202))
  })
}
