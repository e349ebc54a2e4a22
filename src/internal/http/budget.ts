/** The limits on the whole server, which are all that binds an anonymous stateless call. */
import { Overloaded } from "../../Errors.ts"
import { KiB, MiB } from "../bounds.ts"
import { Gate, wake } from "../dispatch/gate.ts"
import { Room } from "../dispatch/lane.ts"
import type { Pool } from "../dispatch/outbox.ts"
import type { Settings } from "./settings.ts"

/** The bodies of running handlers, and apart from those, of handlers that wait for a client. They are held parsed. */
const maxParsedBytes = 8 * MiB
/** About what a request holds besides its body: its headers, its fiber and Node's two objects. */
export const requestOverheadBytes: number = 8 * KiB

export const buffersFull = (): Overloaded => new Overloaded({ reason: "capacity.maxBufferedBytes is used up" })
export const streamsFull = (): Overloaded => new Overloaded({ reason: "capacity.maxStreams is used up" })

export class Budget implements Pool {
  readonly gate: Gate
  readonly asking: Room = new Room(Number.POSITIVE_INFINITY, maxParsedBytes)
  /** Requests that are being read, waiting or running. */
  requestBytes = 0
  /** Replies and events that have not been flushed. */
  replyBytes = 0
  streams = 0
  readonly #settings: Settings

  constructor(settings: Settings) {
    this.#settings = settings
    // Only replies shut the gate: waiting requests would otherwise keep themselves from ever starting.
    this.gate = new Gate(
      ({ running, bytes }, more) =>
        running < settings.maxRunning &&
        (running === 0 || bytes + more <= maxParsedBytes) &&
        this.replyBytes < settings.maxBufferedBytes,
      `the server runs all the handlers that it may (capacity.maxRunning is ${settings.maxRunning})`
    )
  }

  get exhausted(): boolean {
    return this.requestBytes + this.replyBytes >= this.#settings.maxBufferedBytes
  }

  add(bytes: number): void {
    this.replyBytes += bytes
    if (bytes < 0) wake(this.gate)
  }

  openStream(): boolean {
    if (this.streams >= this.#settings.maxStreams) return false
    this.streams++
    return true
  }

  closeStream(): void {
    this.streams--
  }
}

/** What one request has drawn on the budget. */
export class Charge {
  readonly #budget: Budget
  #bytes = 0

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** False, with nothing drawn, if the budget is used up. */
  draw(bytes: number): boolean {
    if (this.#budget.exhausted) return false
    this.#bytes += bytes
    this.#budget.requestBytes += bytes
    return true
  }

  /** Moves what was drawn to a charge that can outlive the request. */
  transfer(): Charge {
    const heir = new Charge(this.#budget)
    heir.#bytes = this.#bytes
    this.#bytes = 0
    return heir
  }

  release(): void {
    this.#budget.requestBytes -= this.#bytes
    this.#bytes = 0
  }
}
