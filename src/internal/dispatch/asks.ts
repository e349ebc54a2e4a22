/** Requests from the server to the client, which is how a handler asks before revision 2026-07-28. */
import * as Effect from "effect/Effect"
import { Declined, OutputLimit, Overloaded } from "../../Errors.ts"
import { maxAsks } from "../base/bounds.ts"
import { isAbsent, type JsonObject } from "../base/json.ts"
import { byteLength } from "../base/platform.ts"
import { type FrameLimits, ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { notice } from "../protocol/messages.ts"
import type { RequestContext } from "./contract.ts"
import { reject } from "./failure.ts"

/** Whether this could be the id of one of our requests. */
export const isAskId = (id: string): boolean => /^"[\da-f-]{36}"$/.test(id)

/** The responses that one peer owes. */
export class PendingAnswers {
  closed = false
  readonly handlers: Map<string, (response: string | undefined) => void> = new Map()

  /** `response` is the text of its frame. With none, the ask goes unanswered. */
  deliver(id: string | undefined, response: string | undefined): void {
    if (id !== undefined) this.handlers.get(id)?.(response)
  }

  /** No more responses can come. */
  close(): void {
    this.closed = true
    for (const handler of this.handlers.values()) handler(undefined)
  }
}

/** The job's hold on its slot. */
export interface Seat {
  /** Gives the slot up, with the answers so far, which the handler may still hold. False if there is no room to wait. */
  stepAside(answerBytes: number): boolean
  /** Queues for a slot, and leads to `resume`. */
  comeBack(): void
}

const unanswered: Effect.Effect<never, Declined> = Effect.suspend(() => new Declined({ action: "unanswered" }))

const resultIn = (response: string | undefined): Effect.Effect<unknown, Declined> => {
  const result = response === undefined ? undefined : (JSON.parse(response) as JsonObject).result
  return isAbsent(result) ? unanswered : Effect.succeed(result)
}

/** One job's open asks. Its handler goes on when all of them are answered, and it has a slot again. */
export class Asks {
  readonly #context: RequestContext
  readonly #pending: PendingAnswers
  readonly #limits: FrameLimits
  readonly #seat: Seat
  readonly #open = new Set<string>()
  #ready: Array<() => void> = []
  #answerBytes = 0
  #abandoned = false

  constructor(context: RequestContext, pending: PendingAnswers, limits: FrameLimits, seat: Seat) {
    this.#context = context
    this.#pending = pending
    this.#limits = limits
    this.#seat = seat
  }

  send(method: string, params: string): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    return Effect.callback<unknown, Declined | Overloaded | OutputLimit>((resume) => {
      // Random, because a response may reach any node, and the id alone must tell whose it is.
      const id = `"${crypto.randomUUID()}"`
      const request = notice(method, params, id)
      const maxMessageBytes = ordinaryFrameBytes(this.#limits)
      if (this.#abandoned || this.#pending.closed) return resume(unanswered)
      if (request.bytes > maxMessageBytes) {
        return resume(reject(new OutputLimit({ limit: "maxMessageBytes", value: maxMessageBytes })))
      }
      if (this.#open.size >= maxAsks || !this.#seat.stepAside(this.#answerBytes)) {
        return resume(
          reject(new Overloaded({ reason: `too many requests wait for the client (${maxAsks}, or 4 MiB)` }))
        )
      }
      // The room for those who wait counts one parsed copy of a request, which is the one that its handler has.
      this.#context.request.shrink()
      const answered = (response: string | undefined): void => {
        this.#answerBytes += byteLength(response ?? "")
        this.#close(id, () => resume(resultIn(response)))
      }
      this.#open.add(id)
      this.#pending.handlers.set(id, answered)
      if (!this.#context.sender.outlet.send(request)) answered(undefined)

      // A handler that gives up on its ask goes on running, so it too needs its slot back.
      return Effect.callback<void>((proceed) => {
        if (this.#open.has(id)) this.#withdraw(id)
        if (this.#abandoned || this.#open.size > 0) proceed(Effect.void)
        else this.#close(id, () => proceed(Effect.void))
      })
    })
  }

  /** The job has its slot again. */
  resume(): void {
    const ready = this.#ready
    this.#ready = []
    for (const proceed of ready) proceed()
  }

  /** The job is over. Its fibers are about to be interrupted, and must not wait for a slot to unwind. */
  abandon(): void {
    this.#abandoned = true
    for (const id of this.#open) this.#withdraw(id)
    queueMicrotask(() => this.resume())
  }

  #close(id: string, proceed: () => void): void {
    this.#open.delete(id)
    this.#pending.handlers.delete(id)
    this.#ready.push(proceed)
    if (this.#open.size === 0) this.#seat.comeBack()
  }

  /** Tells the client, which can then take the question off the user's screen. */
  #withdraw(id: string): void {
    this.#open.delete(id)
    this.#pending.handlers.delete(id)
    this.#context.sender.outlet.send(notice("notifications/cancelled", `{"requestId":${id}}`))
  }
}
