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
/**
 * Kept beyond `maxBufferedBytes` for small messages, and what each may take of it. A cancel, an answer to an ask or a
 * DELETE is what frees the budget, so it must get in when that is used up.
 */
const reserveBytes = MiB
const smallBytes = requestOverheadBytes + 16 * KiB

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
  /** Requests that wait behind another on their connection. */
  pipelined = 0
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

  /** Negative once it is overdrawn. */
  get freeBytes(): number {
    return this.#settings.maxBufferedBytes - this.requestBytes - this.replyBytes
  }

  get exhausted(): boolean {
    return this.freeBytes <= 0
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
  /** Whether it has drawn on the reserve, in which case it may start no work. */
  onReserve = false
  readonly #budget: Budget
  #bytes = 0

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** False, with nothing drawn, if the budget is used up. */
  draw(bytes: number): boolean {
    if (this.#budget.exhausted) {
      if (this.#bytes + bytes > smallBytes || this.#budget.freeBytes <= -reserveBytes) return false
      this.onReserve = true
    }
    this.#bytes += bytes
    this.#budget.requestBytes += bytes
    return true
  }

  /** Moves what was drawn to a charge that can outlive the request. */
  transfer(): Charge {
    const heir = new Charge(this.#budget)
    heir.#bytes = this.#bytes
    heir.onReserve = this.onReserve
    this.#bytes = 0
    return heir
  }

  release(): void {
    this.#budget.requestBytes -= this.#bytes
    this.#bytes = 0
  }
}
