/** One response on its way to the client. What has not been flushed counts against the buffers, and can be cut. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import type { Holder } from "../../limits/shares.ts"
import type { Pool } from "../../dispatch/outbox.ts"
import type { Buffers, Stall } from "./pools/buffers.ts"
import type { RequestSocket } from "./socket.ts"

export class Delivery implements Pool, Stall {
  readonly holder: Holder
  readonly kind: "reply" | "stream"
  bytes = 0
  since = 0
  readonly #buffers: Buffers
  readonly #socket: RequestSocket | undefined
  #writer: Fiber.Fiber<unknown, unknown> | undefined
  #state: "open" | "cut" | "ended" = "open"

  /** There is no `socket` behind a web-standard handler. */
  constructor(buffers: Buffers, holder: Holder, kind: Delivery["kind"], socket: RequestSocket | undefined) {
    this.#buffers = buffers
    this.holder = holder
    this.kind = kind
    this.#socket = socket
  }

  get exhausted(): boolean {
    return !this.#buffers.isOpenTo(this.holder)
  }

  /** A negative amount has been flushed. What a cut gave back is not given back again. */
  add(bytes: number): void {
    const change = Math.max(bytes, -this.bytes)
    if (change === 0) return
    if (change < 0 || this.bytes === 0) this.since = performance.now()
    this.bytes += change
    if (this.bytes > 0 && this.#state === "open") this.#buffers.watch(this)
    else this.#buffers.forget(this)
    this.#buffers.addReply(this.holder, change)
  }

  /** The response's body. Without a socket to destroy, a cut interrupts the fiber that writes this. */
  body(first: Uint8Array, rest: Stream.Stream<Uint8Array>): Stream.Stream<Uint8Array> {
    const begin = Effect.withFiber<Uint8Array>((fiber) => {
      this.#writer = fiber
      return this.#state === "cut" ? Effect.interrupt : Effect.succeed(first)
    })
    return Stream.concat(Stream.fromEffect(begin), rest)
  }

  cut(): void {
    if (this.#state !== "open") return
    this.#state = "cut"
    if (this.#socket === undefined) this.#writer?.interruptUnsafe()
    else this.#socket.destroy()
    this.add(-this.bytes)
  }

  /** The response is over. A stream that is being recorded still counts what passes through it. */
  end(): void {
    this.#state = "ended"
    this.#buffers.forget(this)
  }
}
