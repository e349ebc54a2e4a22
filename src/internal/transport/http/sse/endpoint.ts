/** The HTTP+SSE transport of revision 2024-11-05: a GET opens the session's stream, and POSTs to `/message` feed it. */
import * as Effect from "effect/Effect"
import { InputLimit, Overloaded } from "../../../../Errors.ts"
import { byteLength, longestTimerMillis } from "../../../base/platform.ts"
import { accountOf, ownAccount } from "../../../store/cluster.ts"
import type { PostResponse } from "../../../store/relay.ts"
import { type Frame, type Refusal, refusal } from "../../../protocol/messages.ts"
import { unknownClient } from "../../../protocol/peer.ts"
import { ConnectionSession } from "../../../server/methods/listen.ts"
import { withOwner } from "../../../dispatch/contract.ts"
import { revocationOf } from "../../../dispatch/credentials.ts"
import { rootPath } from "../../auth/metadata.ts"
import { readBody } from "../body.ts"
import { Charge } from "../budget.ts"
import { openOutbox, stream, textOf } from "../events.ts"
import { acceptsOf, isJson } from "../headers.ts"
import { fromPostResponse, hasRequestId, HttpRefusal, type Served } from "../respond.ts"
import { type HttpRequestContext, type HttpState, stopping } from "../state.ts"
import { findSession, type KnownSession, ownerOf, relayed, unknownSession } from "../streamable/session.ts"
import { SseSession } from "./session.ts"

/** How long the node with the stream has to say that a forwarded POST has arrived. */
const arrivalMillis = 2000

const wrongNode =
  "An HTTP+SSE POST reached another node than its stream. Send each client to one node; or set sse: true, " +
  "which runs such a POST with the services that the application gave to the stream's request"

type SseSessions = Map<string, SseSession>
type Tickets = Map<string, (response: PostResponse | undefined) => void>

/** The record is for the other nodes, and for the cap. The session's state stays here, with its stream. */
const record = ({ store }: HttpState, id: string, owner: string | undefined): Effect.Effect<void, Overloaded> =>
  store.open(id, { transport: "sse", peer: unknownClient, owner, logLevel: undefined })

const open = (http: HttpRequestContext, sessions: SseSessions): Served =>
  Effect.gen(function* () {
    const { state, services, caller, auth, headers } = http
    if (state.phase === "draining") return yield* stopping()
    const outbox = yield* openOutbox(http)
    const id = crypto.randomUUID()
    const peer = state.peers.ofSession(id, caller, outbox.gate)
    http.stream!.carriesCall = () => peer.connection.isRunning
    const sender = { outlet: outbox, services, sessionId: id, caller, auth, headers }
    const session = new ConnectionSession(state.core, sender)
    sessions.set(id, new SseSession(state, peer.connection, outbox, { ...sender, session }))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        sessions.delete(id)
        session.close()
        state.core.catalog.sessionEnded(id)
        state.fork(peer.connection.abort)
        peer.release()
        state.fork(state.store.close(id, accountOf(ownerOf(http))))
      })
    )
    yield* record(state, id, ownerOf(http))
    // The replies to its calls have no other way, so a stream whose key is revoked waits for them.
    const finished = Effect.whileLoop({
      while: () => peer.connection.isRunning,
      body: () => peer.connection.awaitStep(state.core.limits.drainTimeout),
      step: () => {}
    })
    const over = Effect.race(state.drained.await, Effect.andThen(revocationOf(auth), finished))
    yield* Effect.forkScoped(Effect.map(over, () => outbox.end()))
    return stream(http, `event: endpoint\ndata: ${rootPath(http)}/message?sessionId=${id}\n\n`, textOf(state, outbox))
  })

/** Hands a POST to whichever node has the session's stream, and waits for that node's response. */
const forward = (
  http: HttpRequestContext,
  tickets: Tickets,
  { id: session, account }: KnownSession,
  body: { readonly text: string; readonly tooLong?: string | undefined },
  echo: boolean
): Effect.Effect<PostResponse, Overloaded> => {
  const { relay, core } = http.state
  const ticket = crypto.randomUUID()
  const lost = Effect.suspend(() => new Overloaded({ reason: "the node with this session's stream does not answer" }))
  return Effect.callback<PostResponse, Overloaded>((resume) => {
    const waitFor = (millis: number): ReturnType<typeof setTimeout> => setTimeout(() => finish(lost), millis)
    let timer = waitFor(arrivalMillis)
    const forget = (): void => {
      clearTimeout(timer)
      tickets.delete(ticket)
    }
    const finish = (outcome: Effect.Effect<PostResponse, Overloaded>): void => {
      forget()
      resume(outcome)
    }
    tickets.set(ticket, (response) => {
      if (response !== undefined) return finish(Effect.succeed(response))
      clearTimeout(timer)
      timer = waitFor(Math.min(longestTimerMillis, core.limits.requestTimeout + arrivalMillis))
    })
    const auth = http.auth && { ...http.auth, accountOwner: http.auth.accountOwner }
    const sent = relay.publish({ type: "post", session, ticket, ...body, echo, auth }, account)
    http.state.fork(Effect.mapError(sent, (error) => finish(Effect.fail(error))))
    return Effect.sync(forget)
  })
}

const post = (http: HttpRequestContext, sessions: SseSessions, tickets: Tickets): Served =>
  Effect.gen(function* () {
    const { state, services, auth, headers, requestBytes } = http
    const id = new URLSearchParams(http.request.url.split("?")[1]).get("sessionId")
    if (!id)
      return yield* Effect.fail(HttpRefusal.rule(400, "The URL needs the sessionId from the endpoint event of /sse"))
    const frame = yield* readBody(http)
    // A bare `curl --data` cannot read the stream, so it gets its reply here too.
    const echo = !isJson(headers["content-type"])

    const sse = sessions.get(id)
    if (sse !== undefined) {
      if (sse.sender.caller !== http.caller) return yield* Effect.fail(unknownSession())
      const response = yield* Effect.callback<PostResponse>((resume) => {
        const respond = (given: PostResponse): void => resume(Effect.succeed(given))
        sse.post({
          frame,
          sender: { services, auth, headers, requestBytes },
          charge: http.charge.keep(),
          echo,
          respond
        })
      })
      return fromPostResponse(http, response)
    }
    const known = state.relay.shared ? yield* findSession(http, id, "sse") : undefined
    if (known === undefined) return yield* Effect.fail(unknownSession())
    if (!state.settings.forwardsPosts) {
      state.core.monitor.log.warn(wrongNode)
      return yield* Effect.fail(HttpRefusal.rule(400, wrongNode))
    }
    if (frame._tag === "Frame")
      return fromPostResponse(http, yield* forward(http, tickets, known, { text: frame.text }, echo))
    if (frame.error._tag === "InputLimit" && hasRequestId(frame)) {
      const response = yield* forward(http, tickets, known, { text: "", tooLong: frame.id }, echo)
      // A node of an earlier release sees only the empty text, and refuses that.
      if (response.status !== 400) return fromPostResponse(http, response)
    }
    yield* relayed(state, known, frame)
    return yield* Effect.fail(new HttpRefusal(frame))
  })

export const makeSse = (state: HttpState): Record<"open" | "post", (http: HttpRequestContext) => Served> => {
  const sessions: SseSessions = new Map()
  const tickets: Tickets = new Map()
  // Redis may lose its data, and the other nodes would then refuse the POSTs of a stream that is still open.
  const restore = (id: string): void => {
    const sender = sessions.get(id)?.sender
    if (sender === undefined) return
    const unlessKept = (kept: unknown) => (kept || !sessions.has(id) ? Effect.void : record(state, id, ownerOf(sender)))
    state.fork(Effect.flatMap(state.store.get(id, ownAccount), unlessKept))
  }
  state.relay.on("gap", () => sessions.forEach((_, id) => restore(id)))
  state.store.onMissing?.(restore)
  state.relay.on("posted", ({ ticket, verdict }) => tickets.get(ticket)?.(verdict))
  state.relay.on("post", ({ session, ticket, text, tooLong, echo, auth }) => {
    const sse = sessions.get(session)
    if (sse === undefined) return
    const account = accountOf(ownerOf(sse.sender))
    const respond = (response?: PostResponse): void =>
      state.fork(state.relay.publish({ type: "posted", ticket, verdict: response }, account))
    const bytes = byteLength(text)
    const frame: Frame | Refusal =
      tooLong === undefined
        ? { _tag: "Frame", text, bytes }
        : refusal(new InputLimit({ limit: "maxMessageBytes", value: state.core.limits.maxMessageBytes }), tooLong)
    const charge = new Charge(state.budget, sse.sender.caller, 0)
    // If there is no room, the session refuses.
    charge.cover(bytes)
    if (echo || auth !== undefined) respond()
    const sender = { auth: auth && withOwner(auth, auth.accountOwner) }
    sse.opening.runInAsyncScope(() => sse.post({ frame, sender, charge: charge.keep(), echo, respond }))
  })
  const only =
    (allow: string, serve: (http: HttpRequestContext) => Served) =>
    (http: HttpRequestContext): Served =>
      http.request.method === allow ? serve(http) : Effect.fail(HttpRefusal.method(allow))
  return {
    open: only("GET", (http) =>
      acceptsOf(http.headers.accept).events
        ? open(http, sessions)
        : Effect.fail(HttpRefusal.rule(406, "Accept must allow text/event-stream"))
    ),
    post: only("POST", (http) => post(http, sessions, tickets))
  }
}
