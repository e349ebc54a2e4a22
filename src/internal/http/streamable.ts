/** The one endpoint of Streamable HTTP, which tells the two eras of the protocol apart. */
import * as Effect from "effect/Effect"
import { type Overloaded, UnsupportedVersion } from "../../Errors.ts"
import { cut } from "../json.ts"
import { Reader } from "../protocol/envelope.ts"
import type { Frame, Incoming, Refusal } from "../protocol/messages.ts"
import { isRevision, isStateless, newest } from "../protocol/revision.ts"
import { readBody } from "./body.ts"
import { buffersFull } from "./budget.ts"
import { type Accepts, acceptsOf, isJson } from "./media.ts"
import { empty, type Served, Stop } from "./respond.ts"
import { eventId, follow, makeFollowers } from "./resume.ts"
import { findSession, initialize, type Known, postInSession, unknownSession } from "./session.ts"
import { type Site, stopping, type Visit } from "./site.ts"
import { listen, makeStandings } from "./standing.ts"
import { postStateless } from "./stateless.ts"

const unsupported = (version: string, id?: string): Stop =>
  Stop.of(new UnsupportedVersion({ requested: cut(version, 64) }), { id })

const needsSession = (id?: string): Stop =>
  Stop.rule(
    400,
    `This request needs an Mcp-Session-Id from initialize, or the headers and _meta of revision ${newest}`,
    undefined,
    id
  )

const idOf = (message: Incoming): string | undefined =>
  message._tag === "Request" || (message._tag === "Refusal" && message.of === "request") ? message.id : undefined

const route = (visit: Visit, frame: Frame | Refusal, known: Known | undefined, accepts: Accepts): Served => {
  const { site, headers } = visit
  const version = headers["mcp-protocol-version"]
  const named = version === newest ? newest : known?.record.peer.revision
  const message = new Reader(site.engine.limits, known?.record.peer, named).read(frame)
  const id = idOf(message)
  if (
    (site.phase === "draining" || visit.charge.onReserve) &&
    (message._tag === "Request" || message._tag === "Batch")
  ) {
    return Effect.fail(Stop.of(site.phase === "draining" ? stopping() : buffersFull(), { id }, named))
  }
  const revision =
    message._tag === "Request" ? message.peer.revision : message._tag === "Refusal" ? message.revision : named
  // Whatever version a handshake asks for, in its body or its header, it gets a counter-offer.
  if (message._tag === "Request" && message.method === "initialize" && !isStateless(revision)) {
    return initialize(visit, message, accepts)
  }
  if (version === newest || isStateless(revision)) return postStateless(visit, message, accepts)
  if (version !== undefined && !isRevision(version)) return Effect.fail(unsupported(version, id))
  if (known !== undefined) return postInSession(visit, known, message, accepts)
  if (headers["mcp-session-id"]) return Effect.fail(unknownSession(id))
  return Effect.fail(message._tag === "Refusal" ? new Stop(message) : needsSession(id))
}

const post = (visit: Visit): Served => {
  const { headers } = visit
  const accepts = acceptsOf(headers.accept)
  if (!accepts.json && !accepts.events) {
    return Effect.fail(Stop.rule(406, "Accept must allow application/json or text/event-stream"))
  }
  if (headers["content-type"] !== undefined && !isJson(headers["content-type"])) {
    return Effect.fail(Stop.rule(415, "Content-Type must be application/json"))
  }
  const session = headers["mcp-protocol-version"] === newest ? undefined : headers["mcp-session-id"]
  return Effect.flatMap(readBody(visit), (frame) =>
    session
      ? Effect.flatMap(findSession(visit, session, "streamable"), (known) => route(visit, frame, known, accepts))
      : route(visit, frame, undefined, accepts)
  )
}

/** The session that a GET or a DELETE is about. Without one, POST is all there is. */
const sessionOf = (visit: Visit): Effect.Effect<Known, Stop | Overloaded> => {
  const { "mcp-session-id": id, "mcp-protocol-version": version } = visit.headers
  if (!id || version === newest) return Effect.fail(Stop.method("POST"))
  if (version !== undefined && !isRevision(version)) return Effect.fail(unsupported(version))
  return Effect.flatMap(findSession(visit, id, "streamable"), (known) =>
    known === undefined ? Effect.fail(unknownSession()) : Effect.succeed(known)
  )
}

export const makeStreamable = (site: Site): ((visit: Visit) => Served) => {
  const standings = makeStandings(site)
  const followers = makeFollowers(site)

  const get = (visit: Visit, known: Known): Served => {
    if (!acceptsOf(visit.headers.accept).events)
      return Effect.fail(Stop.rule(406, "Accept must allow text/event-stream"))
    if (site.phase === "draining") return Effect.fail(stopping())
    const last = visit.headers["last-event-id"]
    const [, name, number] = eventId.exec(last ?? "") ?? []
    return name?.startsWith("p")
      ? follow(visit, followers, known.id, name, Number(number))
      : listen(visit, standings, known, last !== undefined)
  }
  const end = (visit: Visit, { id }: Known): Served =>
    site.store.close(id).pipe(
      Effect.andThen(site.relay.tell({ type: "ended", session: id })),
      Effect.map(() => empty(visit, 200))
    )

  return (visit) => {
    const { method } = visit.request
    if (method === "POST") return post(visit)
    if (method !== "GET" && method !== "DELETE") return Effect.fail(Stop.method("GET, POST, DELETE"))
    return Effect.flatMap(sessionOf(visit), (known) => (method === "GET" ? get : end)(visit, known))
  }
}
