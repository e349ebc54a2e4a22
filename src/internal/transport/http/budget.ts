/** What the callers of an HTTP server share, and what one request takes of it. All of it lies within `limits.memory`. */
import { Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { SharedSlots } from "../../limits/gate.ts"
import { type Memory, memoryFull } from "../../limits/memory.ts"
import { type Holder, type Lease, Pool, reserveShare, type Tenant } from "../../limits/pool.ts"
import type { ServerCore } from "../../server/core.ts"
import type { RefusalLog } from "../../server/refusals.ts"
import type { Settings } from "./settings.ts"

/** What `maxBufferedBytes` counts for a request besides its body. */
export const requestOverheadBytes: number = 8 * KiB
/** A body up to this size is paid for on admission, and may be one of the urgent messages. */
export const smallBodyBytes: number = 16 * KiB

/** A transfer that has moved within this time does not count as stalled. */
export const graceMillis = 250
/** After this long, neither an upload that dribbles nor a server with no free slot is expected to get on by itself. */
const stuckMillis = 5000

export class Budget {
  readonly memory: Memory
  readonly log: RefusalLog
  readonly slots: SharedSlots
  /** Request bodies and unsent replies. */
  readonly buffers: Pool
  readonly streams: Pool
  /** The requests whose callers are being identified. */
  readonly unidentified: Pool

  constructor({ maxRunning, maxBufferedBytes, maxStreams, auth, caller }: Settings, core: ServerCore) {
    const within = [core.memory, 1] as const
    const isSet = Number.isFinite(maxBufferedBytes)
    const reserve = isSet ? Math.max(maxBufferedBytes * reserveShare, 2 * core.limits.maxMessageBytes) : 0
    const little = Math.max(reserve / 32, requestOverheadBytes + smallBodyBytes)
    this.memory = core.memory
    this.log = core.monitor.log
    this.slots = new SharedSlots(maxRunning, "capacity.maxRunning", (auth ?? caller) !== undefined)
    this.buffers = new Pool(maxBufferedBytes + reserve, { reserve, little, within })
    // A client whose stream is cut opens another, so callers must not take turns at cutting their own, or each other's last.
    this.streams = new Pool(maxStreams, { little: 0, keptIdle: Infinity, within })
    this.unidentified = new Pool(isSet ? Math.ceil(maxBufferedBytes / (32 * KiB)) : 2048, { within })
  }

  /** Why no call could be served now, if that is so. */
  get trouble(): string | undefined {
    const { isFull, isStalled, startedAt, slots } = this.slots
    if (isStalled)
      return "every slot is held by a handler that was cancelled or timed out, and has not ended; is it uninterruptible?"
    if (!isFull || performance.now() - startedAt < stuckMillis) return undefined
    return `the server runs all the handlers that it may (capacity.maxRunning is ${slots}), and none has started for ${stuckMillis / 1000} s`
  }

  full(): Overloaded {
    return Number.isFinite(this.buffers.capacity)
      ? new Overloaded({ reason: "capacity.maxBufferedBytes or limits.memory is used up" })
      : memoryFull()
  }
}

/** What one request has taken of the buffers. */
export class Charge implements Tenant {
  /** Whether there was no room for it. It may then be a cancel, an answer or a DELETE, and may start no work. */
  overdrawn = false
  /** Whether it outlives the route, until its call is answered. */
  isKept = false
  readonly #budget: Budget
  readonly #lease: Lease
  readonly #requestBytes: number
  #urgent: Lease | undefined
  #upload: { readonly began: number; moved: number; readonly cut: () => void } | undefined

  constructor(budget: Budget, holder: Holder, requestBytes: number) {
    this.#budget = budget
    this.#lease = budget.buffers.lease(holder, this)
    this.#requestBytes = requestBytes
  }

  /** Makes it enough for a body of this size, whose buffer may be twice as long. False if there is no room. */
  cover(bodyBytes: number): boolean {
    const lease = this.#lease
    const amount = requestOverheadBytes + bodyBytes
    const bytes = this.#requestBytes + 2 * bodyBytes
    if (this.#upload !== undefined) this.#upload.moved = performance.now()
    if (!this.overdrawn && (amount <= lease.amount || lease.resize(amount, bytes))) return true
    this.overdrawn = true
    if (bodyBytes > smallBodyBytes) return false
    const urgent = (this.#urgent ??= this.#budget.memory.urgent.lease(lease.holder, this))
    if (this.#upload !== undefined) urgent.mark("stalled")
    return bytes <= urgent.amount || urgent.resize(bytes)
  }

  /** Says that the body is still on its way, so that `cut` may be called to make room. With nothing, it has arrived. */
  awaitBody(cut: (() => void) | undefined): void {
    const now = performance.now()
    this.#upload = cut && { began: now, moved: now, cut }
    this.#lease.mark(cut && "stalled")
    this.#urgent?.mark(cut && "stalled")
  }

  inUse(): boolean {
    const now = performance.now()
    return (
      this.#upload === undefined || (now - this.#upload.moved < graceMillis && now - this.#upload.began < stuckMillis)
    )
  }

  cut(): void {
    this.release()
    this.#budget.log.warn("Cut a request whose body had stalled, to make room")
    this.#upload?.cut()
  }

  /** Hands the request to its job, which has a lease of its own in the memory. */
  keep(): this {
    this.isKept = true
    this.#lease.set(this.#lease.amount, 0)
    return this
  }

  release(): void {
    this.#lease.release()
    this.#urgent?.release()
  }
}
