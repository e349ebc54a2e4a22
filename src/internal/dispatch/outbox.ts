/** The unwritten messages of one stream. A message counts until the writer comes back for more. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Pull from "effect/Pull"
import { KiB, longMessageBytes, maxOutboxBytes } from "../base/bounds.ts"
import { nextTurn } from "../base/platform.ts"
import type { Answer, Notice, Outgoing } from "../protocol/messages.ts"
import { weigh } from "../protocol/wire.ts"
import type { Outlet } from "./contract.ts"
import type { Holder, Lease, Pool, Tenant } from "../limits/pool.ts"
import { Condition, type Gate } from "../limits/gate.ts"

/** The unsent bytes of one stream or reply, as memory counts them. */
export class Backlog implements Tenant {
  bytes = 0
  protected readonly lease: Lease

  /** `pool` is one within the memory. */
  constructor(pool: Pool, holder: Holder) {
    this.lease = pool.lease(holder, this)
  }

  /** Only a subclass marks the lease as one that may be cut. */
  cut(): void {}

  /** Whether nothing should be added that can wait or be dropped. */
  get exhausted(): boolean {
    return !this.lease.hasFree(1)
  }

  /** Only the memory can refuse a reply. A narrower pool that replies overfill admits no request until they have gone. */
  makeRoom(more: number): boolean {
    const bytes = this.bytes + more
    return this.lease.makeRoom(bytes, this.costOf(bytes)) || this.lease.makeRoom(bytes, this.costOf(bytes), Infinity)
  }

  /** A negative amount has been written. */
  add(change: number): void {
    this.bytes = Math.max(0, this.bytes + change)
    if (change > 0 && this.bytes <= this.lease.amount) return
    // Short messages that queue up are charged ahead, and so not one by one.
    const amount = change > 0 && change < this.bytes ? this.bytes + 4 * KiB : this.bytes
    this.lease.set(amount, this.costOf(amount))
  }

  /** A message is held as a string, and then as bytes too. */
  protected costOf(bytes: number): number {
    return 2 * bytes
  }
}

type Take = Pull.Pull<Arr.NonEmptyReadonlyArray<Outgoing>>

export class Outbox implements Outlet {
  /** Shut while the outbox is full, so that a peer who does not read has no more handlers started. */
  readonly gate: Gate = new Condition(() => this.#bytes < maxOutboxBytes)
  readonly #backlog: Backlog
  readonly #deferred = new Map<object, () => Notice>()
  #queue: Array<Outgoing> = []
  #bytes = 0
  #writingBytes = 0
  #writer: ((messages: Take) => void) | undefined
  #corked = false
  #flushIsDue = false
  #timesFull = 0
  #onRoom: (() => void) | undefined
  #state: "open" | "ending" | "discarded" = "open"

  constructor(backlog: Backlog) {
    this.#backlog = backlog
  }

  get full(): boolean {
    return this.#bytes >= maxOutboxBytes || (this.#bytes > 0 && this.#backlog.exhausted)
  }

  /** Waits until the outbox is not full. */
  readonly room: Effect.Effect<void> = Effect.callback((resume) => {
    if (!this.full) return resume(Effect.void)
    this.#onRoom = () => {
      this.#onRoom = undefined
      queueMicrotask(() => resume(Effect.void))
    }
  })

  /** Returns a check of whether the outbox has been full at any time since now. */
  watch(): () => boolean {
    const before = this.#timesFull
    return () => this.full || this.#timesFull !== before
  }

  send(notice: Notice): boolean {
    this.#push(notice)
    return this.#state === "open"
  }

  offer(notice: () => Notice, key?: object): void {
    if (this.#state !== "open") return
    if (key !== undefined) this.#deferred.delete(key)
    if (!this.full) {
      const message = notice()
      // What has a key is short, and must not be lost.
      if (key !== undefined || message.bytes <= longMessageBytes || this.makeRoom(message.bytes)) this.#push(message)
    } else if (key !== undefined) this.#deferred.set(key, notice)
  }

  retract(key: object): void {
    if (this.#deferred.size > 0) this.#deferred.delete(key)
  }

  makeRoom(bytes: number): boolean {
    return this.#backlog.makeRoom(bytes)
  }

  answer(answer: Answer | undefined): void {
    if (answer !== undefined) this.#push(answer)
  }

  /** Runs `fill`, then writes all that it added at once, without waiting for the event loop. */
  corked<A>(fill: () => A): A {
    this.#corked = true
    const result = fill()
    this.#corked = false
    this.#flush()
    return result
  }

  /** Writes what is queued now, since nothing more is coming that could share the write. */
  hurry(): void {
    if (!this.#corked) this.#flush()
  }

  /** Ends the stream after what is queued. */
  end(): void {
    if (this.#state === "open") this.#state = "ending"
    this.#deferred.clear()
    this.#flush()
  }

  /** Drops everything, for a stream whose reader has gone. */
  discard(): void {
    this.#state = "discarded"
    this.#queue = []
    this.#writingBytes = this.#bytes
    this.end()
    this.#written()
  }

  /** All that is queued, once there is some. Taking again says that the last lot has been written. */
  readonly take: Take = Effect.suspend(() => {
    this.#written()
    return (
      this.#next() ??
      Effect.callback((resume) => {
        this.#writer = resume
        this.#flush()
        return Effect.sync(() => (this.#writer = undefined))
      })
    )
  })

  #push(message: Outgoing): void {
    if (this.#state !== "open") return
    const bytes = weigh(message)
    this.#queue.push(message)
    this.#bytes += bytes
    this.#backlog.add(bytes)
    if (this.#corked || this.#flushIsDue || this.#writer === undefined) return
    // Handlers that finish in the same turn of the event loop share a write.
    this.#flushIsDue = true
    nextTurn(() => {
      this.#flushIsDue = false
      this.#flush()
    })
  }

  #next(): Take | undefined {
    const messages = this.#queue
    if (!Arr.isArrayNonEmpty(messages)) return this.#state === "open" ? undefined : Cause.done()
    this.#queue = []
    this.#writingBytes = this.#bytes
    return Effect.succeed(messages)
  }

  #flush(): void {
    const writer = this.#writer
    const next = writer && this.#next()
    if (writer === undefined || next === undefined) return
    this.#writer = undefined
    writer(next)
  }

  #written(): void {
    const wasFull = this.full
    const bytes = this.#writingBytes
    this.#writingBytes = 0
    this.#bytes -= bytes
    this.#backlog.add(-bytes)
    for (const [key, notice] of this.#deferred) {
      if (this.full) break
      this.offer(notice, key)
    }
    this.gate.wake()
    if (wasFull) this.#timesFull++
    if (!this.full) this.#onRoom?.()
  }
}
