/** The bytes of requests and replies that the whole server holds, and who gives way when they are used up. */
import { KiB, MiB } from "../../../base/bounds.ts"
import { type Holder, reserveShare, Shares } from "../../../limits/shares.ts"
import { Overloaded } from "../../../../Errors.ts"
import { Gate } from "../../../limits/gate.ts"
import { patienceFor } from "../socket.ts"
import { giveWayMillis, recheck, stuckMillis } from "./recheck.ts"

/** About what a request holds besides its body: its headers, its fiber and Node's two objects. */
export const requestOverheadBytes: number = 8 * KiB

export const buffersFull = (): Overloaded => new Overloaded({ reason: "capacity.maxBufferedBytes is used up" })

/** Bytes that are held only because a client is slow, or has gone. */
export interface Stall {
  readonly holder: Holder
  readonly kind: "upload" | "hung up" | "reply" | "stream"
  readonly bytes: number
  /** When an upload began, a client hung up, or a response was last read from, by `performance.now`. */
  readonly since: number
  /** Ends it, and gives its bytes back at once. */
  cut(): void
}

/** As a gate, it is shut while replies alone fill the pool. Waiting requests must not keep themselves from starting. */
export class Buffers extends Gate {
  readonly shares: Shares
  /** For cancels, answers to asks and DELETE. They are what frees the buffers, so they must get in when those are full. */
  readonly urgent: Shares = new Shares(MiB)
  readonly #stalls = new Set<Stall>()
  readonly #onCut: (stall: Stall) => void
  readonly #watchStalls = recheck(() => this.#cutUnread(), { keepsAlive: false })
  readonly #watchWaiters = recheck(() => this.#relieveWaiters(), { keepsAlive: true })
  #replyBytes = 0

  constructor(maxBytes: number, frameBytes: number, onCut: (stall: Stall) => void) {
    super()
    this.shares = new Shares(maxBytes, Math.max(maxBytes * reserveShare, 2 * frameBytes))
    this.#onCut = onCut
  }

  hasRoom(): boolean {
    return this.#replyBytes < this.shares.capacity
  }

  override awaitedBy(scheduler: { wake(gate: Gate): void }): void {
    super.awaitedBy(scheduler)
    this.#watchWaiters()
  }

  /** Whether a holder may take more. The last piece that it takes may overdraw the pool. */
  isOpenTo(holder: Holder): boolean {
    return this.shares.fits(holder, 1)
  }

  addReply(holder: Holder, bytes: number): void {
    this.shares.add(holder, bytes)
    this.#replyBytes += bytes
    if (bytes < 0) this.wake()
  }

  watch(stall: Stall): void {
    this.#stalls.add(stall)
    this.#watchStalls()
  }

  forget(stall: Stall): void {
    this.#stalls.delete(stall)
  }

  /**
   * If the pool is full, cuts what must give way to `claimant`, the largest of the heaviest holder first. It says whether
   * more would have to in a moment, should that stay stalled.
   */
  makeRoom(claimant: Holder): boolean {
    if (!this.#full) return false
    const now = performance.now()
    const weight = ({ holder }: Stall): number => this.shares.heldBy(holder)
    const stalls = [...this.#stalls]
    const due = stalls.filter((stall) => now - stall.since >= this.#patience(stall, claimant))
    for (const stall of due.toSorted((a, b) => weight(b) - weight(a) || b.bytes - a.bytes)) {
      if (!this.#full) return false
      this.#cut(stall)
    }
    return this.#full && [...this.#stalls].some((stall) => this.#patience(stall, claimant) === giveWayMillis)
  }

  get #full(): boolean {
    return this.shares.total >= this.shares.capacity
  }

  /** How long a stall may keep a claimant out. */
  #patience({ holder, kind }: Stall, claimant: Holder): number {
    if (holder !== claimant) {
      return this.shares.heldBy(holder) > this.shares.heldBy(claimant) ? giveWayMillis : Number.POSITIVE_INFINITY
    }
    // One anonymous peer may be a stranger to the next, and these two kinds would otherwise hold it up for minutes.
    return holder === undefined && (kind === "stream" || kind === "hung up") ? giveWayMillis : stuckMillis
  }

  #cut(stall: Stall): void {
    if (!this.#stalls.delete(stall)) return
    stall.cut()
    this.#onCut(stall)
  }

  /** A web handler is never told that its response was dropped, so whatever is not read ends by itself. */
  #cutUnread(): boolean {
    const now = performance.now()
    for (const stall of this.#stalls) {
      const isOutput = stall.kind === "reply" || stall.kind === "stream"
      if (isOutput && now - stall.since >= patienceFor(stall.bytes)) this.#cut(stall)
    }
    return this.#stalls.size > 0
  }

  /** Makes room for those who wait here. The heaviest holder, to whom nothing gives way, is refused. */
  #relieveWaiters(): boolean {
    for (const holder of new Set(this.queue.waiters.map(({ quota }) => quota.holder))) {
      if (this.makeRoom(holder) || this.hasRoom() || !this.shares.isHeaviest(holder)) continue
      const error = buffersFull()
      for (const waiter of this.queue.waiters)
        if (waiter.quota.holder === holder && !waiter.started) waiter.refuse(error)
    }
    return this.queue.size > 0
  }
}

/** A body up to this size is paid for on admission, and may be one of the urgent messages. */
export const smallBodyBytes: number = 16 * KiB

/** What one request has drawn on the buffers. */
export class Charge {
  /** Whether the buffers had no room for it, in which case it may start no work. */
  overdrawn = false
  holder: Holder
  readonly #buffers: Buffers
  #bytes = 0
  #urgentBytes = 0
  #stall: Stall | undefined

  constructor(buffers: Buffers, holder?: Holder) {
    this.#buffers = buffers
    this.holder = holder
  }

  /** Draws what is still missing for a request with a body of this size. */
  cover(bodyBytes: number): boolean {
    const missing = requestOverheadBytes + bodyBytes - this.#bytes - this.#urgentBytes
    return missing <= 0 || this.draw(missing)
  }

  /** False, with nothing drawn, if there is no room. */
  draw(bytes: number): boolean {
    const { shares, urgent } = this.#buffers
    if (this.#buffers.isOpenTo(this.holder)) {
      this.#bytes += bytes
      shares.add(this.holder, bytes)
      return true
    }
    this.overdrawn = true
    const isSmall = this.#bytes + this.#urgentBytes + bytes <= requestOverheadBytes + smallBodyBytes
    if (!isSmall || !urgent.fits(this.holder, bytes)) return false
    this.#urgentBytes += bytes
    urgent.add(this.holder, bytes)
    return true
  }

  /** Says that the request now waits for its client. If it has to give way, it is released and `cut` is called. */
  stall(kind: "upload" | "hung up", cut: () => void): void {
    const bytes = (): number => this.#bytes
    this.proceed()
    this.#stall = {
      holder: this.holder,
      kind,
      since: performance.now(),
      get bytes() {
        return bytes()
      },
      cut: () => {
        this.release()
        cut()
      }
    }
    this.#buffers.watch(this.#stall)
  }

  /** Undoes `stall`. */
  proceed(): void {
    if (this.#stall !== undefined) this.#buffers.forget(this.#stall)
    this.#stall = undefined
  }

  /** Moves what was drawn to a charge that can outlive the request. */
  transfer(): Charge {
    const heir = new Charge(this.#buffers, this.holder)
    heir.overdrawn = this.overdrawn
    heir.#bytes = this.#bytes
    heir.#urgentBytes = this.#urgentBytes
    this.#bytes = this.#urgentBytes = 0
    return heir
  }

  release(): void {
    this.proceed()
    if (this.#bytes > 0) this.#buffers.shares.add(this.holder, -this.#bytes)
    if (this.#urgentBytes > 0) this.#buffers.urgent.add(this.holder, -this.#urgentBytes)
    this.#bytes = this.#urgentBytes = 0
  }
}
