/** A session of the HTTP+SSE transport, at the node that holds its stream. Every reply travels on that stream. */
import { Overloaded } from "../../Errors.ts"
import type { Outlet, Source } from "../dispatch/contract.ts"
import type { Link } from "../dispatch/link.ts"
import type { Outbox } from "../dispatch/outbox.ts"
import { isAnswered, Reader } from "../protocol/envelope.ts"
import { type Answer, type Frame, type Refusal, refusal } from "../protocol/messages.ts"
import { buffersFull, type Charge } from "./budget.ts"
import type { Verdict } from "./relay.ts"
import { statusOf, verdictOf } from "./respond.ts"
import { type Site, stopping } from "./site.ts"

export interface Post {
  readonly frame: Frame | Refusal
  /** What this POST knows better than the GET that opened the stream. */
  readonly source: Partial<Source>
  readonly charge: Charge
  /** Whether the POST also gets the reply as its body, and so waits for it. */
  readonly echo: boolean
  /** Called once. */
  readonly respond: (verdict: Verdict) => void
}

const accepted: Verdict = { status: 202 }

/** What a client could not match on the stream, or must act on at the level of HTTP, is the POST's own response. */
const belongsToPost = (answer: Answer): boolean =>
  answer._tag === "Refusal" && (answer.id === undefined || [401, 403, 413, 503].includes(statusOf(answer)))

export class Channel {
  readonly source: Source
  readonly #site: Site
  readonly #link: Link
  readonly #outbox: Outbox
  readonly #reader: Reader

  constructor(site: Site, link: Link, outbox: Outbox, source: Source) {
    this.source = source
    this.#site = site
    this.#link = link
    this.#outbox = outbox
    this.#reader = new Reader(site.engine.limits)
  }

  post({ frame, source, charge, echo, respond }: Post): void {
    const site = this.#site
    const outbox = this.#outbox
    let message = this.#reader.read(frame)
    const expectsReply = message._tag === "Batch" ? message.members.some(isAnswered) : isAnswered(message)
    const overload = expectsReply ? this.#overload(charge, message._tag === "Batch") : undefined
    if (overload !== undefined) message = refusal(overload, "id" in message ? message.id : undefined)

    let responded = false
    const respondOnce = (verdict: Verdict): void => {
      if (!responded) respond(verdict)
      responded = true
    }
    const outlet: Outlet = {
      send: (notice) => outbox.send(notice),
      offer: (notice, key) => outbox.offer(notice, key),
      retract: (key) => outbox.retract(key),
      answer: (answer) => {
        charge.release()
        if (answer !== undefined && !responded && belongsToPost(answer)) return respondOnce(verdictOf(site, answer))
        outbox.answer(answer)
        respondOnce(answer !== undefined && echo ? verdictOf(site, answer, 202) : accepted)
      }
    }
    this.#link.accept(message, { ...this.source, ...source, outlet })
    if (!expectsReply) charge.release()
    if (message._tag === "Refusal" && !expectsReply)
      respondOnce(verdictOf(site, message, Math.max(400, statusOf(message))))
    else if (!expectsReply || !echo) respondOnce(accepted)
  }

  #overload(charge: Charge, batch: boolean): Overloaded | undefined {
    if (this.#site.phase === "draining") return stopping()
    if (this.#outbox.full) return new Overloaded({ reason: "the event stream is not being read" })
    // The joint reply of a batch is held while it grows.
    const drawn = charge.draw(batch ? this.#site.engine.limits.maxMessageBytes : 0)
    return drawn && !charge.onReserve ? undefined : buffersFull()
  }
}
