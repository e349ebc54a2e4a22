/**
 * The deadlines of one server's suspended handlers. A timer of its own costs a short call much of its time, and most calls
 * are short. So they share one timer at first, and only those that are still running when it fires get their own.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { holdRequest } from "../base/platform.ts"
import { TransientSet } from "../base/transient.ts"

const sharedMillis = 100

const realClock = Context.get(Context.empty(), Clock.Clock)

export interface Deadline {
  readonly services: Context.Context<never>
  readonly millis: number
  /** By `performance.now`. */
  readonly since: number
  readonly expire: () => void
  timer?: Fiber.Fiber<void>
  /** When the timer fires, by the clock in `services`. */
  due?: number
}

const timeIn = ({ services }: Deadline): number =>
  Number(Context.get(services, Clock.Clock).monotonicTimeNanosUnsafe()) / 1e6

export const millisLeft = (deadline: Deadline): number =>
  deadline.due === undefined ? deadline.since + deadline.millis - performance.now() : deadline.due - timeIn(deadline)

const giveTimer = (deadline: Deadline, millis: number): void => {
  deadline.due = timeIn(deadline) + millis
  deadline.timer = Effect.runForkWith(deadline.services)(Effect.map(Effect.sleep(millis), deadline.expire))
}

export class Deadlines {
  #young = new TransientSet<Deadline>()
  #waiting = false

  arm(deadline: Deadline): void {
    // A test's clock must see the sleep at once, and on workerd a timer belongs to its request.
    const shares =
      deadline.millis > sharedMillis &&
      holdRequest === undefined &&
      Context.get(deadline.services, Clock.Clock) === realClock
    if (!shares) return giveTimer(deadline, deadline.millis)
    this.#young.add(deadline)
    if (this.#waiting) return
    this.#waiting = true
    setTimeout(() => this.#age(), sharedMillis)
  }

  disarm(deadline: Deadline): void {
    if (!this.#young.delete(deadline)) deadline.timer?.interruptUnsafe()
  }

  #age(): void {
    const now = performance.now()
    const aged = this.#young.values()
    this.#young = new TransientSet()
    this.#waiting = false
    for (const deadline of aged) giveTimer(deadline, Math.max(1, deadline.since + deadline.millis - now))
  }
}
