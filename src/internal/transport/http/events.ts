/** Responses that are streams of server-sent events. */
import * as Effect from "effect/Effect"
import * as Response from "effect/http/HttpServerResponse"
import type * as Pull from "effect/Pull"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Overloaded } from "../../../Errors.ts"
import { byteLength, inBackground, toUtf8 } from "../../base/platform.ts"
import { Outbox } from "../../dispatch/outbox.ts"
import type { Notice, Outgoing } from "../../protocol/messages.ts"
import { has, type Revision } from "../../protocol/revision.ts"
import { Delivery } from "./delivery.ts"
import { headersFor, HttpRefusal, type HttpResponse, type ResponseHeaders } from "./respond.ts"
import type { HttpRequestContext, HttpState } from "./state.ts"

/** Proxies cut a stream that is silent for long. */
export const heartbeatMillis = 15_000
export const comment = ":\n\n"
/** It goes through the outbox like any message, so that it never piles up behind a reader who has stalled. */
const heartbeat: Notice = { _tag: "Notice", text: "", bytes: comment.length }

/** A frame is one line whatever the peer put in it, so it cannot end its event or begin another. */
export const event = (frame: string, id?: string): string =>
  `event: message\n${id === undefined ? "" : `id: ${id}\n`}data: ${frame}\n\n`

/** Gives the client an id to resume from before there is any message. Older clients try to parse empty data. */
export const primer = (revision: Revision, id: string): string =>
  `id: ${id}\n${has(revision, "emptyEvents") ? "retry: 1000\ndata: \n" : ""}\n`

/** The text of each message, with an id from `nextId` if the stream has them. */
export const eventsOf = (state: HttpState, messages: ReadonlyArray<Outgoing>, nextId?: () => string): Array<string> =>
  messages.map((message) => (message === heartbeat ? comment : event(state.write(message), nextId?.())))

export const textOf = (state: HttpState, outbox: Outbox, nextId?: () => string): Pull.Pull<string> =>
  Effect.map(outbox.take, (messages) => eventsOf(state, messages, nextId).join(""))

/** Keeps a stream from looking idle until the request's scope closes. */
export const keepAlive = (outbox: Outbox): Effect.Effect<void, never, Scope.Scope> =>
  Effect.suspend(() => {
    const timer = inBackground(setInterval(() => outbox.offer(() => heartbeat), heartbeatMillis))
    return Effect.addFinalizer(() => Effect.sync(() => clearInterval(timer)))
  })

/** Takes one of the server's streams for this response, if one is to be had. The taker ends it. */
export const openStream = (http: HttpRequestContext): Delivery | undefined => {
  const delivery = new Delivery(http)
  return delivery.takePlace() ? (http.stream = delivery) : undefined
}

/** Takes one of the server's streams until the request's scope closes. */
export const takeStream = (http: HttpRequestContext): Effect.Effect<Delivery, HttpRefusal, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.suspend(() => {
      const delivery = openStream(http)
      if (delivery !== undefined) return Effect.succeed(delivery)
      const { total, capacity } = http.state.budget.streams
      const reason = `${total < capacity ? "limits.memory" : "capacity.maxStreams"} is used up`
      return Effect.fail(HttpRefusal.of(new Overloaded({ reason })))
    }),
    (delivery) => Effect.sync(() => delivery.end())
  )

/** The outbox of a stream that a GET opens. */
export const openOutbox: (http: HttpRequestContext) => Effect.Effect<Outbox, HttpRefusal, Scope.Scope> =
  Effect.fnUntraced(function* (http: HttpRequestContext) {
    const outbox = new Outbox(yield* takeStream(http))
    yield* Effect.addFinalizer(() => Effect.sync(() => outbox.discard()))
    yield* keepAlive(outbox)
    return outbox
  })

/** The response of a request that has taken a stream. Headers wait for the first chunk, so `first` is sent at once. */
export const stream = (
  http: HttpRequestContext,
  first: string,
  rest: Pull.Pull<string>,
  headers?: ResponseHeaders
): HttpResponse => {
  http.socket?.beginStream()
  const chunks = Stream.fromPull(Effect.succeed(Effect.map(rest, (text) => [toUtf8(text)] as const)))
  return Response.stream(http.stream!.body(toUtf8(first), chunks), {
    contentType: "text/event-stream",
    headers: headersFor(http, { "cache-control": "no-cache, no-transform", "x-accel-buffering": "no", ...headers })
  })
}

/** For a stream whose text is not in an outbox: each piece counts until the writer comes back for the next. */
export const counted = (
  http: HttpRequestContext,
  pull: Pull.Pull<string>
): Effect.Effect<Pull.Pull<string>, never, Scope.Scope> => {
  let held = 0
  const hold = (bytes: number): void => {
    const change = bytes - held
    held = bytes
    http.stream!.add(change)
  }
  const release = Effect.sync(() => hold(0))
  const next = Effect.tap(Effect.andThen(release, pull), (text) => Effect.sync(() => hold(byteLength(text))))
  return Effect.as(
    Effect.addFinalizer(() => release),
    next
  )
}
