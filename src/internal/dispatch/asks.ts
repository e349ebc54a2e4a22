/** A handler's questions to its client. It waits for the answers in every revision, and only their way there differs. */
import * as Effect from "effect/Effect"
import { Declined, OutputLimit, Overloaded } from "../../Errors.ts"
import { maxAsks } from "../base/bounds.ts"
import { isAbsent, type JsonObject } from "../base/json.ts"
import { byteLength } from "../base/platform.ts"
import { type FrameLimits, ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { notice } from "../protocol/messages.ts"
import type { Outlet } from "./contract.ts"
import { reject } from "./failure.ts"
import type { Answered, Outbound, Question } from "./question.ts"

/** Whether this could be the id of one of our requests. */
export const isAskId = (id: string): boolean => /^"[\da-f-]{36}"$/.test(id)

/** The responses that one peer owes. Before revision 2026-07-28, a question is a request from the server. */
export class PendingAnswers {
  #closed = false
  readonly #handlers = new Map<string, Answered>()

  prepare({ method, params }: Question, outlet: Outlet, limits: FrameLimits): Outbound | OutputLimit {
    // Random, because a response may reach any node, and the id alone must tell whose it is.
    const id = `"${crypto.randomUUID()}"`
    const request = notice(method, params, id)
    const value = ordinaryFrameBytes(limits)
    if (request.bytes > value) return new OutputLimit({ limit: "maxMessageBytes", value })
    const send: Outbound["send"] = (answered) => {
      if (this.#closed || !outlet.send(request)) return undefined
      this.#handlers.set(id, answered)
      // The client can then take the question off the user's screen.
      return () => this.#handlers.delete(id) && outlet.send(notice("notifications/cancelled", `{"requestId":${id}}`))
    }
    return { keptBytes: 0, send }
  }

  /** False if no such question is open here. */
  deliver(id: string | undefined, response: string | undefined): boolean {
    if (id === undefined) return false
    const answered = this.#handlers.get(id)
    this.#handlers.delete(id)
    answered?.(response)
    return answered !== undefined
  }

  /** No more responses can come. */
  close(): void {
    this.#closed = true
    for (const id of this.#handlers.keys()) this.deliver(id, undefined)
  }
}

/** The job's hold on its slot. */
export interface Seat {
  /** Gives the slot up, and waits with `bytes` of questions and earlier answers. False if there is no room to wait. */
  stepAside(bytes: number): boolean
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
  readonly #seat: Seat
  readonly #open = new Set<{ withdraw?: (() => void) | undefined }>()
  #ready: Array<() => void> = []
  /** The handler may still hold the answers that it has had. */
  #answerBytes = 0
  #abandoned = false

  constructor(seat: Seat) {
    this.#seat = seat
  }

  send(prepare: () => Outbound | OutputLimit): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    return Effect.callback<unknown, Declined | Overloaded | OutputLimit>((resume) => {
      if (this.#abandoned) return resume(unanswered)
      const question = prepare()
      if (question instanceof OutputLimit) return resume(reject(question))
      if (this.#open.size >= maxAsks || !this.#seat.stepAside(this.#answerBytes + question.keptBytes)) {
        return resume(
          reject(new Overloaded({ reason: `too many requests wait for the client (${maxAsks}, or 4 MiB)` }))
        )
      }
      const ask: { withdraw?: (() => void) | undefined } = {}
      const close = (proceed: () => void): void => {
        this.#open.delete(ask)
        this.#ready.push(proceed)
        if (this.#open.size === 0) this.#seat.comeBack()
      }
      const answered: Answered = (response) => {
        this.#answerBytes += byteLength(response ?? "")
        close(() => resume(resultIn(response)))
      }
      this.#open.add(ask)
      ask.withdraw = question.send(answered)
      if (ask.withdraw === undefined) answered(undefined)

      // A handler that gives up on its ask goes on running, so it too needs its slot back.
      return Effect.callback<void>((proceed) => {
        if (this.#open.delete(ask)) ask.withdraw?.()
        if (this.#abandoned || this.#open.size > 0) proceed(Effect.void)
        else close(() => proceed(Effect.void))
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
    for (const { withdraw } of this.#open) withdraw?.()
    this.#open.clear()
    queueMicrotask(() => this.resume())
  }
}
