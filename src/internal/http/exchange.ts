/** One POST of Streamable HTTP. Its reply is plain JSON, unless something must be sent before it. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Outlet } from "../dispatch/contract.ts"
import { Outbox } from "../dispatch/outbox.ts"
import type { Answer, Notice } from "../protocol/messages.ts"
import type { Charge } from "./budget.ts"
import { event } from "./events.ts"
import type { Accepts } from "./media.ts"
import { body, empty, fromVerdict, type HttpResponse, type ResponseHeaders, verdictOf } from "./respond.ts"
import type { Visit } from "./site.ts"

export class Exchange implements Outlet {
  answered = false
  /** Set once the response is to be a stream. */
  outbox: Outbox | undefined
  readonly #visit: Visit
  readonly #accepts: Accepts
  /** The request stays charged until it is answered, even if its POST is dropped. */
  readonly #charge: Charge
  #answer: Answer | undefined
  #dropped = false
  #wake: (() => void) | undefined

  constructor(visit: Visit, accepts: Accepts) {
    this.#visit = visit
    this.#accepts = accepts
    this.#charge = visit.charge.transfer()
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

  answer(answer: Answer | undefined): void {
    this.answered = true
    this.#charge.release()
    if (this.outbox === undefined) this.#answer = answer
    this.outbox?.answer(answer)
    this.outbox?.end()
    this.#wake?.()
  }

  /**
   * Waits for the answer, or for the response to become a stream, as it does after `patience` milliseconds. `onClose`
   * runs when the request is over, or its client has gone.
   */
  settle(patience: number, onClose: () => void): Effect.Effect<void, never, Scope.Scope> {
    const close = Effect.sync(() => {
      this.#dropped = true
      if (this.outbox !== undefined) this.#visit.site.budget.closeStream()
      onClose()
    })
    const settled = Effect.callback<void>((resume) => {
      if (this.answered || this.outbox !== undefined) return resume(Effect.void)
      const timer = setTimeout(() => this.#stream(), patience)
      this.#wake = () => {
        this.#wake = undefined
        clearTimeout(timer)
        resume(Effect.void)
      }
      return Effect.sync(() => clearTimeout(timer))
    })
    return Effect.andThen(
      Effect.addFinalizer(() => close),
      settled
    )
  }

  /** The response, when the answer came with nothing before it. */
  plain(headers?: ResponseHeaders): HttpResponse {
    const visit = this.#visit
    const { json, events } = this.#accepts
    // A cancelled request has no reply, and an empty stream is the one response to a request that can say so.
    if (this.#answer === undefined)
      return events ? body(visit, 200, "", headers, "text/event-stream") : empty(visit, 202)
    const verdict = verdictOf(visit.site, this.#answer)
    if (json || verdict.status !== 200) return fromVerdict(visit, verdict, headers)
    return body(visit, 200, event(verdict.body ?? ""), headers, "text/event-stream")
  }

  #stream(): Outbox | undefined {
    const { budget } = this.#visit.site
    if (this.outbox === undefined && this.#accepts.events && !this.answered && !this.#dropped && budget.openStream()) {
      this.outbox = new Outbox(budget)
      this.#wake?.()
    }
    return this.outbox
  }
}
