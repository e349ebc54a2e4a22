/** Responses that are streams of server-sent events. */
import type { Server as NetServer } from "node:net"
import * as Effect from "effect/Effect"
import * as Response from "effect/http/HttpServerResponse"
import type * as Pull from "effect/Pull"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Outbox } from "../dispatch/outbox.ts"
import type { Notice, Outgoing } from "../protocol/messages.ts"
import { has, type Revision } from "../protocol/revision.ts"
import { streamsFull } from "./budget.ts"
import { headersFor, type HttpResponse, type ResponseHeaders, Stop } from "./respond.ts"
import type { Site, Visit } from "./site.ts"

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
export const eventsOf = (site: Site, messages: ReadonlyArray<Outgoing>, nextId?: () => string): Array<string> =>
  messages.map((message) => (message === heartbeat ? comment : event(site.write(message), nextId?.())))

export const textOf = (site: Site, outbox: Outbox, nextId?: () => string): Pull.Pull<string> =>
  Effect.map(outbox.take, (messages) => eventsOf(site, messages, nextId).join(""))

/** Keeps a stream from looking idle until the request's scope closes. */
export const keepAlive = (outbox: Outbox): Effect.Effect<void, never, Scope.Scope> =>
  Effect.suspend(() => {
    const timer = setInterval(() => outbox.offer(() => heartbeat), heartbeatMillis).unref()
    return Effect.addFinalizer(() => Effect.sync(() => clearInterval(timer)))
  })

/** Takes one of the server's streams until the request's scope closes. */
export const takeStream = ({ budget }: Site): Effect.Effect<void, Stop, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.suspend(() => (budget.openStream() ? Effect.void : Effect.fail(Stop.of(streamsFull())))),
    () => Effect.sync(() => budget.closeStream())
  )

/** The outbox of a stream that a GET opens. */
export const openOutbox: (site: Site) => Effect.Effect<Outbox, Stop, Scope.Scope> = Effect.fnUntraced(function* (
  site: Site
) {
  yield* takeStream(site)
  const outbox = new Outbox(site.budget)
  yield* Effect.addFinalizer(() => Effect.sync(() => outbox.discard()))
  yield* keepAlive(outbox)
  return outbox
})

/** Headers wait for the first chunk, so `first` is sent at once. */
export const stream = (
  visit: Visit,
  first: string,
  rest: Pull.Pull<string>,
  headers?: ResponseHeaders
): HttpResponse => {
  const { site, node } = visit
  site.listener ??= (node?.request.socket as { server?: NetServer } | undefined)?.server
  // Its headers may be gone by the time that the server stops, so they cannot say that the connection will close.
  node?.response.once("finish", () => {
    if (site.phase !== "open" || site.listener?.listening === false) node.request.socket.destroySoon()
  })
  const chunks = Stream.fromPull(Effect.succeed(Effect.map(rest, (text) => [Buffer.from(text)] as const)))
  return Response.stream(Stream.prepend(chunks, [Buffer.from(first)]), {
    contentType: "text/event-stream",
    headers: headersFor(visit, { "cache-control": "no-cache, no-transform", "x-accel-buffering": "no", ...headers })
  })
}

/** For a stream whose text is not in an outbox: each piece counts until the writer comes back for the next. */
export const counted = (
  { budget }: Site,
  pull: Pull.Pull<string>
): Effect.Effect<Pull.Pull<string>, never, Scope.Scope> => {
  let held = 0
  const hold = (bytes: number): void => {
    const change = bytes - held
    held = bytes
    budget.add(change)
  }
  const release = Effect.sync(() => hold(0))
  const next = Effect.tap(Effect.andThen(release, pull), (text) => Effect.sync(() => hold(Buffer.byteLength(text))))
  return Effect.as(
    Effect.addFinalizer(() => release),
    next
  )
}
