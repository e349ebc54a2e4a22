/** The handlers that may run at once on the whole server, and who gives way when they all do. */
import { Overloaded } from "../../../../Errors.ts"
import { MiB } from "../../../base/bounds.ts"
import { largestGroup, reserveShare, Shares } from "../../../limits/shares.ts"
import { TransientSet } from "../../../base/transient.ts"
import { type Applicant, Gate, portionOf, Semaphore } from "../../../limits/gate.ts"
import { LargeCalls } from "../../../limits/large.ts"
import { CostlyCalls } from "../../../limits/costly.ts"
import { giveWayMillis, recheck, stuckMillis } from "./recheck.ts"

/** The bodies of running handlers, and apart from those, of handlers that wait for a client. They are held parsed. */
export const maxParsedBytes: number = 8 * MiB

const holderOf = ({ quota }: Applicant): unknown => quota.holder
/** The body of a large call is counted in the budget for those, so that it never keeps an ordinary one waiting. */
const bodyOf = ({ bytes, weight }: Applicant): number => (weight > 0 ? 0 : bytes)
const bytesOf = (applicants: ReadonlyArray<Applicant>): number =>
  applicants.reduce((sum, each) => sum + bodyOf(each), 0)

/** The requests of the peer with most, within the holder with most. */
const heaviestPeer = (applicants: ReadonlyArray<Applicant>): Array<Applicant> =>
  largestGroup(largestGroup(applicants, holderOf), ({ quota }) => quota)

/** Anonymous calls are refused here, since they may have no waiting room, and would fill the buffers. */
class SomeSlots extends Semaphore {
  override refusal({ quota }: Applicant): Overloaded | undefined {
    if (this.hasRoom() || quota.holder !== undefined) return undefined
    return new Overloaded({ reason: "the calls of one upstream may hold only three quarters of capacity.maxRunning" })
  }
}

export class Slots extends Gate {
  readonly #maxRunning: number
  readonly #perPeer: number
  /** Oldest first. */
  readonly #running = new TransientSet<Applicant>()
  readonly #shares = new Shares(maxParsedBytes)
  readonly #watchWaiters = recheck(() => this.#relieveWaiters(), { keepsAlive: true })
  readonly #watchHungUp = recheck(() => this.#relieveTools(), { keepsAlive: false })
  #bytes = 0
  #lastStart = 0

  /** `perPeer` is how many handlers one peer may run. */
  constructor(maxRunning: number, perPeer: number) {
    super()
    this.#maxRunning = maxRunning
    this.#perPeer = perPeer
  }

  /** Why no call could be served now, if that is so. */
  get trouble(): string | undefined {
    if (this.#running.size < this.#maxRunning) return undefined
    if (this.#running.values().every(({ over }) => over)) {
      return "every slot is held by a handler that was cancelled or timed out, and has not ended; is it uninterruptible?"
    }
    return this.#idleFor(stuckMillis) ? `${this.#full}, and none has started for ${stuckMillis / 1000} s` : undefined
  }

  /** A reserve of bytes is split evenly among the slots, so that large calls keep out no small one. */
  hasRoom(applicant: Applicant): boolean {
    const bytes = bodyOf(applicant)
    const { size } = this.#running
    const isSmall = bytes <= (maxParsedBytes * reserveShare) / this.#maxRunning
    return size < this.#maxRunning && (isSmall || size === 0 || this.#bytes + bytes <= maxParsedBytes)
  }

  override take(applicant: Applicant): void {
    this.#running.add(applicant)
    this.#count(applicant, 1)
    this.#lastStart = performance.now()
    // Not at once, since it may itself be the one to go.
    if (applicant.hungUp) queueMicrotask(() => this.limitHungUp())
  }

  override release(applicant: Applicant): void {
    this.#running.delete(applicant)
    this.#count(applicant, -1)
  }

  /** Whoever holds most is refused, and the others wait for their turns. */
  override refusal(applicant: Applicant): Overloaded | undefined {
    return !this.hasRoom(applicant) && this.#shares.isHeaviest(applicant.quota.holder) ? this.#overloaded() : undefined
  }

  override portion(): Gate {
    return new SomeSlots(portionOf(this.#maxRunning))
  }

  override awaitedBy(scheduler: { wake(gate: Gate): void }): void {
    super.awaitedBy(scheduler)
    this.#watchWaiters()
  }

  /** Keeps the calls whose clients have hung up to half of the slots, and half of their bytes. */
  limitHungUp(): void {
    const maxCalls = Math.ceil(this.#maxRunning / 2)
    this.#watchHungUp()
    for (;;) {
      const calls = this.#hungUp
      if (calls.length <= maxCalls && (calls.length === 1 || bytesOf(calls) <= maxParsedBytes / 2)) return
      const reason = "calls whose clients have hung up may hold only half of capacity.maxRunning"
      heaviestPeer(calls)[0]!.refuse(new Overloaded({ reason }))
    }
  }

  get #hungUp(): Array<Applicant> {
    return this.#running.values().filter(({ hungUp, over }) => hungUp && !over)
  }

  /**
   * The same rule for each tool's `concurrency` and for the budgets of large and costly calls, while another peer
   * waits there. It says whether to look again.
   */
  #relieveTools(): boolean {
    for (const gate of new Set(this.#hungUp.flatMap(({ gates }) => gates))) {
      const isBudget = gate instanceof LargeCalls || gate instanceof CostlyCalls
      if (!(isBudget || gate instanceof Semaphore) || gate.queue.size === 0) continue
      const calls = this.#hungUp.filter(({ gates }) => gates.includes(gate))
      const [oldest] = heaviestPeer(calls)
      const isWanted = gate.queue.waiters.some(({ quota, hungUp }) => quota !== oldest?.quota && !hungUp)
      const [pool, isOverHalf] =
        gate instanceof Semaphore
          ? ["a tool's concurrency", calls.length > Math.ceil(gate.slots / 2)]
          : [
              `the budget for ${gate instanceof LargeCalls ? "items with raised limits" : "costly calls"}`,
              gate.isMostlyHeldBy(calls)
            ]
      const reason = `calls whose clients have hung up may hold only half of ${pool}`
      if (isWanted && isOverHalf) oldest?.refuse(new Overloaded({ reason }))
    }
    return this.#hungUp.length > 0
  }

  get #full(): string {
    return this.#running.size < this.#maxRunning
      ? `the requests of running handlers fill the ${maxParsedBytes / MiB} MiB that they may`
      : `the server runs all the handlers that it may (capacity.maxRunning is ${this.#maxRunning})`
  }

  #overloaded(): Overloaded {
    return new Overloaded({ reason: this.#full })
  }

  #idleFor(millis: number): boolean {
    return performance.now() - this.#lastStart >= millis
  }

  /** A call weighs its part of the slots or its part of the bytes, whichever is larger. */
  #count(applicant: Applicant, change: 1 | -1): void {
    const bytes = bodyOf(applicant)
    this.#bytes += change * bytes
    this.#shares.add(applicant.quota.holder, change * Math.max(bytes, Math.ceil(maxParsedBytes / this.#maxRunning)))
  }

  /** Acts for those who wait here, if no handler has started for a while. It says whether any are left. */
  #relieveWaiters(): boolean {
    if (!this.#idleFor(giveWayMillis)) return this.queue.size > 0
    const callers = new Set(this.queue.waiters.flatMap(({ quota }) => quota.holder ?? []))
    const unwinding = this.#running.values().filter(({ over }) => over).length
    for (let left = callers.size - unwinding; left > 0; left--) if (!this.#preempt()) break
    if (this.#idleFor(stuckMillis)) {
      const error = new Overloaded({ reason: this.trouble ?? this.#full })
      for (const waiter of this.queue.waiters) if (!waiter.started) waiter.refuse(error)
    }
    return this.queue.size > 0
  }

  /** Only the anonymous peers, together, can pass one peer's limit. Their newest call then gives way to a known caller. */
  #preempt(): boolean {
    const crowd = this.#running.values().filter(({ quota, over }) => quota.holder === undefined && !over)
    if (crowd.length <= this.#perPeer || !this.#shares.isHeaviest(undefined)) return false
    heaviestPeer(crowd).at(-1)!.refuse(this.#overloaded())
    return true
  }
}
