/** Feeds a connection from a stream that can be paused, which is how stdio says "not so fast" without losing a request. */
import * as Effect from "effect/Effect"
import type { Violation } from "../../Errors.ts"
import type { Incoming } from "../protocol/messages.ts"
import type { Connection } from "./connection.ts"
import type { Sender } from "./contract.ts"
import type { Outbox } from "./outbox.ts"

/** A pause this long with nothing finishing may be hiding a cancel, or the end of input. */
const stallMillis = 5000

const violationIn = (message: Incoming): Violation | undefined => {
  if (message._tag === "Batch") return message.members.map(violationIn).find((error) => error !== undefined)
  if (message._tag !== "Refusal") return undefined
  const { error } = message
  return error._tag === "InputLimit" || error._tag === "InputEnvelope" || error._tag === "BatchUnsupported"
    ? error
    : undefined
}

export class Intake {
  readonly #connection: Connection
  readonly #outbox: Outbox
  readonly #sender: Sender
  /** The connection's step at which the waiting room stalled. Until the next one, the excess is refused. */
  #stalledAt = -1

  constructor(connection: Connection, outbox: Outbox, sender: Sender) {
    this.#connection = connection
    this.#outbox = outbox
    this.#sender = sender
  }

  /** Accepts the messages in order, pausing before any that there is no room for. */
  feed(messages: ReadonlyArray<Incoming>): Effect.Effect<void, Violation> {
    const connection = this.#connection
    const closes = connection.methods.limits.onViolation === "close"
    return this.#outbox.corked(() => {
      for (let index = 0; index < messages.length; index++) {
        const message = messages[index]!
        const pause = this.#pauseBefore(message)
        if (pause !== undefined) {
          const rest = messages.slice(index)
          for (const each of rest) if (each._tag === "Request") each.shrink()
          return Effect.flatMap(pause, () => this.feed(rest))
        }
        connection.accept(message, this.#sender)
        const violation = closes ? violationIn(message) : undefined
        if (violation !== undefined) return Effect.fail(violation)
      }
      return Effect.void
    })
  }

  #pauseBefore(message: Incoming): Effect.Effect<void> | undefined {
    const connection = this.#connection
    if (this.#outbox.full) return this.#outbox.room
    if (this.#stalledAt === connection.steps || !connection.wouldOverflow(message, this.#sender)) return undefined
    const wasBlocked = this.#outbox.watch()
    return Effect.map(connection.awaitStep(stallMillis), (stepped) => {
      if (!stepped && !wasBlocked()) this.#stalledAt = connection.steps
    })
  }
}
