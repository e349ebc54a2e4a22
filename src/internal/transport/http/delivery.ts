/** One response on its way to the client. What has not been flushed counts against the buffers, and can be cut. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { KiB } from "../../base/bounds.ts"
import { cancelLater, inBackground, later } from "../../base/platform.ts"
import { Backlog } from "../../dispatch/outbox.ts"
import type { Lease } from "../../limits/pool.ts"
import { type Budget, graceMillis } from "./budget.ts"
import { patienceFor, type RequestSocket } from "./socket.ts"

/** What a delivery needs of the request that it answers. */
interface Recipient {
  readonly state: { readonly budget: Budget }
  readonly caller: string | undefined
  readonly socket: RequestSocket | undefined
  readonly requestBytes: number
}

/** What an open event stream takes besides its request: its fibers, its outbox and its listener. */
const streamBytes = 14 * KiB

export class Delivery extends Backlog {
  /** Whether a call would be lost with the stream, which is then not cut to make room for another. */
  carriesCall: () => boolean = () => false
  readonly #http: Recipient
  /** Its place among the server's streams, if it is one. */
  #place: Lease | undefined
  #movedAt = 0
  #timer: ReturnType<typeof later> | undefined
  #writer: Fiber.Fiber<unknown, unknown> | undefined
  #state: "open" | "cut" | "ended" = "open"

  constructor(http: Recipient) {
    super(http.state.budget.buffers, http.caller)
    this.#http = http
    this.lease.mark("stalled")
  }

  /** Makes it an event stream. False if there is no room for another. */
  takePlace(): boolean {
    const { state, caller, requestBytes } = this.#http
    const cut = (): void => this.#cut("an event stream of the caller with most, to make room (capacity.maxStreams)")
    this.#place = state.budget.streams.lease(caller, { cut, inUse: () => this.carriesCall() })
    this.#place.mark("idle")
    return this.#place.resize(1, requestBytes + streamBytes)
  }

  override add(change: number): void {
    if (change === 0) return
    if (change < 0 || this.bytes === 0) this.#movedAt = performance.now()
    super.add(change)
    this.#watch()
  }

  /** A plain reply is held only as bytes, but it keeps its request in memory. */
  protected override costOf(bytes: number): number {
    return this.#place !== undefined || bytes === 0 ? super.costOf(bytes) : bytes + this.#http.requestBytes
  }

  /** The response's body. Without a socket to destroy, a cut interrupts the fiber that writes this. */
  body(first: Uint8Array, rest: Stream.Stream<Uint8Array>): Stream.Stream<Uint8Array> {
    const begin = Effect.withFiber<Uint8Array>((fiber) => {
      this.#writer = fiber
      return this.#state === "cut" ? Effect.interrupt : Effect.succeed(first)
    })
    return Stream.concat(Stream.fromEffect(begin), rest)
  }

  inUse(): boolean {
    return performance.now() - this.#movedAt < graceMillis
  }

  override cut(): void {
    this.#cut(`${this.#place === undefined ? "a reply" : "an event stream"} that was not being read`)
  }

  /** The response is over. A stream that is being recorded still counts what passes through it. */
  end(): void {
    if (this.#state === "open") this.#state = "ended"
    this.#watch()
    this.lease.mark(undefined)
    this.#place?.release()
  }

  #cut(what: string): void {
    if (this.#state !== "open") return
    this.#state = "cut"
    this.end()
    this.add(-this.bytes)
    const { socket, state } = this.#http
    state.budget.log.warn(`Cut ${what}`)
    if (socket === undefined) this.#writer?.interruptUnsafe()
    else socket.destroy()
  }

  /** A web handler is never told that its response was dropped, so whatever is not read ends by itself. */
  #watch(): void {
    if (this.bytes === 0 || this.#state !== "open") {
      if (this.#timer !== undefined) cancelLater(this.#timer)
      this.#timer = undefined
      return
    }
    if (this.#timer !== undefined) return
    const millisLeft = this.#movedAt + patienceFor(this.bytes) - performance.now()
    if (millisLeft <= 0) return this.cut()
    const check = (): void => {
      this.#timer = undefined
      this.#watch()
    }
    this.#timer = inBackground(later(check, millisLeft))
  }
}
