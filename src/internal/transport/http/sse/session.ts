/** A session of the HTTP+SSE transport, at the node that holds its stream. Every reply travels on that stream. */
import { Overloaded } from "../../../../Errors.ts"
import { captureContext } from "../../../base/platform.ts"
import type { AsyncContext } from "../../../base/primitives.ts"
import type { PostResponse } from "../../../store/relay.ts"
import type { Connection } from "../../../dispatch/connection.ts"
import type { Outlet, Sender } from "../../../dispatch/contract.ts"
import type { Outbox } from "../../../dispatch/outbox.ts"
import { isAnswered, Reader } from "../../../protocol/envelope.ts"
import { type Answer, type Frame, type Refusal, refusal } from "../../../protocol/messages.ts"
import type { Charge } from "../budget.ts"
import { type Allowance, Patience } from "../patience.ts"
import { postResponseOf, statusOf } from "../respond.ts"
import { type HttpState, stopping } from "../state.ts"

export interface Post {
  readonly frame: Frame | Refusal
  /** What this POST knows better than the GET that opened the stream. */
  readonly sender: Partial<Sender>
  readonly charge: Charge
  /** Whether the POST also gets the reply as its body, and so waits for it. */
  readonly echo: boolean
  /** Called once. */
  readonly respond: (response: PostResponse) => void
}

const accepted: PostResponse = { status: 202 }

/**
 * How long the 202 of a caller with a token is put off, in case its call turns out to need a challenge. It is short because
 * some clients post nothing else, not even a cancel, until they have it.
 */
const allowance: Allowance = { running: 250, waiting: 4000, forbidden: 4000 }

/** What a client could not match on the stream, or must act on at the level of HTTP, is the POST's own response. */
const belongsToPost = (answer: Answer): boolean =>
  answer._tag === "Refusal" && (answer.id === undefined || [401, 403, 503].includes(statusOf(answer)))

export class SseSession {
  readonly sender: Sender
  /** The async context of the GET, for the POSTs that another node passes on. */
  readonly opening: AsyncContext = captureContext()
  readonly #state: HttpState
  readonly #connection: Connection
  readonly #outbox: Outbox
  readonly #reader: Reader

  constructor(state: HttpState, connection: Connection, outbox: Outbox, sender: Sender) {
    this.sender = sender
    this.#state = state
    this.#connection = connection
    this.#outbox = outbox
    this.#reader = new Reader(state.core.limits)
  }

  post({ frame, sender, charge, echo, respond }: Post): void {
    const state = this.#state
    const outbox = this.#outbox
    let message = this.#reader.read(frame)
    const expectsReply = message._tag === "Batch" ? message.members.some(isAnswered) : isAnswered(message)
    const overload = expectsReply ? this.#overload(charge) : undefined
    if (overload !== undefined) {
      state.core.audit?.refused(message, this.sender)
      message = refusal(overload, "id" in message ? message.id : undefined)
    }

    let responded = false
    const respondOnce = (response: PostResponse): void => {
      if (!responded) respond(response)
      responded = true
      patience?.stop()
    }
    const mayBeChallenged = !echo && message._tag === "Request" && sender.auth !== undefined
    const patience = mayBeChallenged ? new Patience(allowance, () => respondOnce(accepted)) : undefined
    patience?.reached("running")
    const outlet: Outlet = {
      send: (notice) => {
        // The client must be free to post its answer to an ask.
        if (mayBeChallenged) respondOnce(accepted)
        return outbox.send(notice)
      },
      offer: (notice, key) => outbox.offer(notice, key),
      retract: (key) => outbox.retract(key),
      makeRoom: (bytes) => outbox.makeRoom(bytes),
      reached: (stage) => {
        if (!responded) patience?.reached(stage)
      },
      answer: (answer) => {
        charge.release()
        if (answer !== undefined && !responded && belongsToPost(answer))
          return respondOnce(postResponseOf(state, answer))
        outbox.answer(answer)
        respondOnce(answer !== undefined && echo ? postResponseOf(state, answer, 202) : accepted)
      }
    }
    this.#connection.accept(message, { ...this.sender, ...sender, outlet })
    if (!expectsReply) charge.release()
    if (message._tag === "Refusal" && !expectsReply)
      respondOnce(postResponseOf(state, message, Math.max(400, statusOf(message))))
    else if (!expectsReply || !(echo || mayBeChallenged)) respondOnce(accepted)
  }

  #overload(charge: Charge): Overloaded | undefined {
    if (this.#state.phase === "draining") return stopping()
    if (this.#outbox.full) return new Overloaded({ reason: "the event stream is not being read" })
    return charge.overdrawn ? this.#state.budget.full() : undefined
  }
}
