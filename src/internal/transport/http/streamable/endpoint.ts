/** The one endpoint of Streamable HTTP, which tells the two eras of the protocol apart. */
import * as Effect from "effect/Effect"
import { type Overloaded, UnsupportedVersion } from "../../../../Errors.ts"
import { cut } from "../../../base/json.ts"
import { Reader } from "../../../protocol/envelope.ts"
import type { Frame, Incoming, Refusal } from "../../../protocol/messages.ts"
import { isRevision, isStateless, newest } from "../../../protocol/revision.ts"
import { readBody } from "../body.ts"
import { type Accepts, acceptsOf, isJson } from "../headers.ts"
import { empty, HttpRefusal, type Served } from "../respond.ts"
import { type HttpRequestContext, type HttpState, stopping } from "../state.ts"
import { listen, makeNotificationStreams } from "./notifications.ts"
import { eventId, follow, makeFollowers } from "./resume.ts"
import { findSession, initialize, type KnownSession, postInSession, unknownSession } from "./session.ts"
import { forgottenPeer, postSessionless } from "./sessionless.ts"
import { postStateless } from "./stateless.ts"

const unsupported = (version: string, id?: string): HttpRefusal =>
  HttpRefusal.of(new UnsupportedVersion({ requested: cut(version, 64) }), { id })

const needsSession = (id?: string): HttpRefusal =>
  HttpRefusal.rule(
    400,
    `This request needs an Mcp-Session-Id from initialize, or the headers and _meta of revision ${newest}`,
    undefined,
    id
  )

const idOf = (message: Incoming): string | undefined =>
  message._tag === "Request" || (message._tag === "Refusal" && message.of === "request") ? message.id : undefined

const route = (
  http: HttpRequestContext,
  frame: Frame | Refusal,
  known: KnownSession | undefined,
  accepts: Accepts
): Served => {
  const { state, headers } = http
  const version = headers["mcp-protocol-version"]
  const { sessions } = state.settings
  const peer = sessions ? known?.record.peer : forgottenPeer(version)
  const named = isRevision(version) && isStateless(version) ? version : peer?.revision
  const message = new Reader(state.core.limits, peer, named).read(frame)
  const id = idOf(message)
  http.undispatched = message
  if (
    (state.phase === "draining" || http.charge.overdrawn) &&
    (message._tag === "Request" || message._tag === "Batch")
  ) {
    return Effect.fail(HttpRefusal.of(state.phase === "draining" ? stopping() : state.budget.full(), { id }, named))
  }
  const revision =
    message._tag === "Request" ? message.peer.revision : message._tag === "Refusal" ? message.revision : named
  // Whatever version a handshake asks for, in its body or its header, it gets a counter-offer.
  if (message._tag === "Request" && message.method === "initialize" && !isStateless(revision)) {
    return (sessions ? initialize : postSessionless)(http, message, accepts)
  }
  if (isStateless(version) || isStateless(revision)) return postStateless(http, message, accepts)
  if (version !== undefined && !isRevision(version)) return Effect.fail(unsupported(version, id))
  if (!sessions) return postSessionless(http, message, accepts)
  if (known !== undefined) return postInSession(http, known, message, accepts)
  if (headers["mcp-session-id"]) return Effect.fail(unknownSession(id))
  return Effect.fail(message._tag === "Refusal" ? new HttpRefusal(message) : needsSession(id))
}

const post = (http: HttpRequestContext): Served => {
  const { headers } = http
  const accepts = acceptsOf(headers.accept)
  if (!accepts.json && !accepts.events) {
    return Effect.fail(HttpRefusal.rule(406, "Accept must allow application/json or text/event-stream"))
  }
  if (headers["content-type"] !== undefined && !isJson(headers["content-type"])) {
    return Effect.fail(HttpRefusal.rule(415, "Content-Type must be application/json"))
  }
  const hasSessions = http.state.settings.sessions && !isStateless(headers["mcp-protocol-version"])
  const session = hasSessions ? headers["mcp-session-id"] : undefined
  return Effect.flatMap(readBody(http), (frame) =>
    session
      ? Effect.flatMap(findSession(http, session, "streamable"), (known) => route(http, frame, known, accepts))
      : route(http, frame, undefined, accepts)
  )
}

/** The session that a GET or a DELETE is about. Without one, POST is all there is. */
const sessionOf = (http: HttpRequestContext): Effect.Effect<KnownSession, HttpRefusal | Overloaded> => {
  const { "mcp-session-id": id, "mcp-protocol-version": version } = http.headers
  if (!id || isStateless(version)) return Effect.fail(HttpRefusal.method("POST"))
  if (version !== undefined && !isRevision(version)) return Effect.fail(unsupported(version))
  return Effect.flatMap(findSession(http, id, "streamable"), (known) =>
    known === undefined ? Effect.fail(unknownSession()) : Effect.succeed(known)
  )
}

export const makeStreamable = (state: HttpState): ((http: HttpRequestContext) => Served) => {
  const streams = makeNotificationStreams(state)
  const followers = makeFollowers(state)

  const get = (http: HttpRequestContext, known: KnownSession): Served => {
    if (!acceptsOf(http.headers.accept).events)
      return Effect.fail(HttpRefusal.rule(406, "Accept must allow text/event-stream"))
    if (state.phase === "draining") return Effect.fail(stopping())
    const last = http.headers["last-event-id"]
    const [, name, number] = eventId.exec(last ?? "") ?? []
    return name?.startsWith("p")
      ? follow(http, followers, { session: known.id, account: known.account, name, after: Number(number) })
      : listen(http, streams, known, last !== undefined)
  }
  const end = (http: HttpRequestContext, { id, account }: KnownSession): Served =>
    state.store.close(id, account).pipe(
      Effect.andThen(state.relay.tell({ type: "ended", session: id }, account)),
      Effect.map(() => empty(http, 200))
    )

  return (http) => {
    const { method } = http.request
    if (method === "POST") return post(http)
    if (!state.settings.sessions) return Effect.fail(HttpRefusal.method("POST"))
    if (method !== "GET" && method !== "DELETE") return Effect.fail(HttpRefusal.method("GET, POST, DELETE"))
    return Effect.flatMap(sessionOf(http), (known) => (method === "GET" ? get : end)(http, known))
  }
}
