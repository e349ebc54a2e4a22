/** One POST of Streamable HTTP. Its reply is plain JSON, unless something must be sent before it. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { Outlet, Stage } from "../../../dispatch/contract.ts"
import { Outbox } from "../../../dispatch/outbox.ts"
import type { Answer, Notice } from "../../../protocol/messages.ts"
import { event, heartbeatMillis, openStream } from "../events.ts"
import type { Accepts } from "../headers.ts"
import { type Allowance, Patience } from "../patience.ts"
import type { Charge } from "../pools/buffers.ts"
import { body, empty, fromPostResponse, type HttpResponse, postResponseOf, type ResponseHeaders } from "../respond.ts"
import type { HttpRequestContext } from "../state.ts"

/** A stream cannot carry a challenge, so a caller with a token is kept longer from one, while its call has not begun. */
const allowanceFor = ({ auth }: HttpRequestContext, running: number): Allowance => ({
  running,
  waiting: auth === undefined ? running : heartbeatMillis,
  forbidden: Number.POSITIVE_INFINITY
})

export class Exchange implements Outlet {
  answered = false
  /** Whether the call goes on with no client to hear its answer. */
  hungUp = false
  /** Set once the response is to be a stream. */
  outbox: Outbox | undefined
  readonly #http: HttpRequestContext
  readonly #accepts: Accepts
  /** The request stays charged until it is answered, even if its POST is dropped. */
  readonly #charge: Charge
  #answer: Answer | undefined
  #dropped = false
  #stage: Stage = "running"
  #patience: Patience | undefined
  #wake: (() => void) | undefined

  constructor(http: HttpRequestContext, accepts: Accepts) {
    this.#http = http
    this.#accepts = accepts
    this.#charge = http.charge.transfer()
  }

  send(notice: Notice): boolean {
    return this.#stream()?.send(notice) ?? false
  }

  offer(notice: () => Notice, key?: object): void {
    this.#stream()?.offer(notice, key)
  }

  retract(key: object): void {
    this.outbox?.retract(key)
  }

  reached(stage: Stage): void {
    this.#stage = stage
    this.#patience?.reached(stage)
  }

  answer(answer: Answer | undefined): void {
    this.answered = true
    this.#charge.release()
    if (this.outbox === undefined) this.#answer = answer
    this.outbox?.answer(answer)
    this.outbox?.end()
    this.#wake?.()
  }

  /**
   * Waits for the answer, or for the response to become a stream, as it does once the call has run for `millis`.
   * `onClose` runs when the request is over, or its client has gone.
   */
  settle(millis: number, onClose: () => void): Effect.Effect<void, never, Scope.Scope> {
    const close = Effect.sync(() => {
      this.#dropped = true
      const { state, stream } = this.#http
      if (stream !== undefined) state.budget.streams.close(stream)
      onClose()
    })
    const settled = Effect.callback<void>((resume) => {
      if (this.answered || this.outbox !== undefined) return resume(Effect.void)
      this.#patience = new Patience(allowanceFor(this.#http, millis), () => this.#stream())
      this.#patience.reached(this.#stage)
      const stop = (): void => {
        this.#patience?.stop()
        this.#patience = this.#wake = undefined
      }
      const wake = (): void => {
        stop()
        resume(Effect.void)
      }
      this.#wake = wake
      return Effect.sync(stop)
    })
    // `Effect.addFinalizer` would copy the request's whole context for `close`, which needs none of it.
    return Effect.flatMap(Effect.scope, (scope) => Effect.andThen(Scope.addFinalizer(scope, close), settled))
  }

  /** The client has gone, and the call goes on. It may have to give way, in which case `cut` must answer it. */
  hangUp(cut: () => void): void {
    if (this.answered) return
    this.hungUp = true
    this.#charge.stall("hung up", cut)
    this.#http.state.budget.slots.limitHungUp()
  }

  /** The client has come back for the reply. */
  rejoin(): void {
    this.hungUp = false
    this.#charge.proceed()
  }

  /** The response, when the answer came with nothing before it. */
  plain(headers?: ResponseHeaders): HttpResponse {
    const http = this.#http
    const { json, events } = this.#accepts
    // A cancelled request has no reply, and an empty stream is the one response to a request that can say so.
    if (this.#answer === undefined) return events ? body(http, 200, "", headers, "text/event-stream") : empty(http, 202)
    const response = postResponseOf(http.state, this.#answer)
    if (json || response.status !== 200) return fromPostResponse(http, response, headers)
    return body(http, 200, event(response.body ?? ""), headers, "text/event-stream")
  }

  #stream(): Outbox | undefined {
    if (this.outbox !== undefined || !this.#accepts.events || this.answered || this.#dropped) return this.outbox
    const delivery = openStream(this.#http)
    if (delivery === undefined) return undefined
    this.outbox = new Outbox(delivery)
    this.#wake?.()
    return this.outbox
  }
}
