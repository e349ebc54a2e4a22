/** One POST of Streamable HTTP, from its dispatch to its end. Its reply is plain JSON, unless something must be sent before it. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { Outlet, Session, Stage } from "../../../dispatch/contract.ts"
import type { Job } from "../../../dispatch/job.ts"
import { Outbox } from "../../../dispatch/outbox.ts"
import type { Answer, Incoming, Notice } from "../../../protocol/messages.ts"
import { Delivery } from "../delivery.ts"
import { comment, event, heartbeatMillis, keepAlive, openStream, stream, textOf } from "../events.ts"
import type { Accepts } from "../headers.ts"
import { Patience } from "../patience.ts"
import type { Peer } from "../peers.ts"
import {
  body,
  empty,
  fromPostResponse,
  type HttpResponse,
  postResponseOf,
  type ResponseHeaders,
  type Served
} from "../respond.ts"
import type { HttpRequestContext } from "../state.ts"

/** How a POST ends. */
export interface Ending {
  /** Called if the POST is over, or its client has gone, before the answer. */
  readonly onGone: () => void
  readonly headers?: ResponseHeaders
  /** For a reply that a client can come back for: how long the call runs before it is a stream, and that stream. */
  readonly resumable?: { readonly afterMillis: number; readonly record: (outbox: Outbox) => Served }
}

export class Exchange implements Outlet {
  answered = false
  /** Whether the call goes on with no client to hear its answer. */
  hungUp = false
  readonly #http: HttpRequestContext
  readonly #accepts: Accepts
  /** Set once the response is to be a stream. */
  #outbox: Outbox | undefined
  #answer: Answer | undefined
  #isListen = false
  #dropped = false
  #stage: Stage = "running"
  #patience: Patience | undefined
  #wake: (() => void) | undefined

  constructor(http: HttpRequestContext, accepts: Accepts) {
    this.#http = http
    this.#accepts = accepts
  }

  /** Gives the message to a held peer, and lets go of the peer. */
  dispatch(peer: Peer, message: Incoming, session?: Session, sessionId?: string): Job | undefined {
    const { services, caller, auth, headers, requestBytes, charge } = this.#http
    charge.keep()
    this.#http.undispatched = undefined
    const sender = { outlet: this, client: this, services, session, sessionId, caller, auth, headers, requestBytes }
    const job = peer.connection.accept(message, sender)
    this.#isListen = job?.route.kind === "listen"
    peer.release()
    return job
  }

  send(notice: Notice): boolean {
    return this.#stream()?.send(notice) ?? false
  }

  offer(notice: () => Notice, key?: object): void {
    this.#stream()?.offer(notice, key)
  }

  retract(key: object): void {
    this.#outbox?.retract(key)
  }

  reached(stage: Stage): void {
    this.#stage = stage
    this.#patience?.reached(stage)
  }

  makeRoom(bytes: number): boolean {
    return (this.#outbox ?? new Delivery(this.#http)).makeRoom(bytes)
  }

  answer(answer: Answer | undefined): void {
    this.answered = true
    this.#http.charge.release()
    if (this.#outbox === undefined && !this.#dropped) this.#answer = answer
    this.#outbox?.answer(answer)
    this.#outbox?.end()
    this.#wake?.()
  }

  /** Waits for the answer, or for the response to become a stream, as it does once the call has run for a while. */
  respond({ onGone, headers, resumable }: Ending): Served {
    if (this.answered && this.#outbox === undefined) return Effect.succeed(this.#plain(headers))
    const http = this.#http
    let isRecorded = false
    const close = Effect.sync(() => {
      this.#dropped = true
      http.stream?.end()
      http.charge.release()
      if (!this.answered) onGone()
      if (!isRecorded) this.#outbox?.discard()
    })
    const response = (): Served => {
      const outbox = this.#outbox
      if (outbox === undefined) return Effect.succeed(this.#plain(headers))
      if (resumable === undefined)
        return Effect.as(keepAlive(outbox), stream(http, comment, textOf(http.state, outbox), headers))
      isRecorded = true
      return Effect.uninterruptible(resumable.record(outbox))
    }
    // `Effect.addFinalizer` would copy the request's whole context for `close`, which needs none of it.
    const watched = Effect.flatMap(Effect.scope, (scope) => Scope.addFinalizer(scope, close))
    return Effect.flatMap(Effect.andThen(watched, this.#settled(resumable?.afterMillis ?? heartbeatMillis)), response)
  }

  #settled(running: number): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.answered || this.#outbox !== undefined) return resume(Effect.void)
      // A stream cannot carry a challenge, so a caller with a token is kept longer from one, while its call has not begun.
      const waiting = this.#http.auth === undefined ? running : heartbeatMillis
      this.#patience = new Patience({ running, waiting, forbidden: Infinity }, () => this.#stream())
      this.#patience.reached(this.#stage)
      const stop = (): void => {
        this.#patience?.stop()
        this.#patience = this.#wake = undefined
      }
      // A function that is assigned straight to a property is allocated in the old generation, and keeps its request there.
      const wake = (): void => {
        stop()
        resume(Effect.void)
      }
      this.#wake = wake
      return Effect.sync(stop)
    })
  }

  /** The response, when the answer came with nothing before it. */
  #plain(headers?: ResponseHeaders): HttpResponse {
    const http = this.#http
    const { json, events } = this.#accepts
    const answer = this.#answer
    this.#answer = undefined
    // A cancelled request has no reply, and an empty stream is the one response to a request that can say so.
    if (answer === undefined) return events ? body(http, 200, "", headers, "text/event-stream") : empty(http, 202)
    const response = postResponseOf(http.state, answer)
    if (json || response.status !== 200) return fromPostResponse(http, response, headers)
    return body(http, 200, event(response.body ?? ""), headers, "text/event-stream")
  }

  #stream(): Outbox | undefined {
    if (this.#outbox !== undefined || !this.#accepts.events || this.answered || this.#dropped) return this.#outbox
    const delivery = openStream(this.#http)
    if (delivery === undefined) return undefined
    const carriesCall = (): boolean => !this.#isListen && !this.answered && this.#stage !== "waiting"
    delivery.carriesCall = carriesCall
    this.#outbox = new Outbox(delivery)
    this.#wake?.()
    return this.#outbox
  }
}
