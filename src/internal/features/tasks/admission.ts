/** How a run of a task gets its slot and its memory from the server's scheduler. It waits for them, and is never refused. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Overloaded } from "../../../Errors.ts"
import { KiB, MiB } from "../../base/bounds.ts"
import { byteLength } from "../../base/platform.ts"
import type { Line } from "../../limits/fairQueue.ts"
import { type Applicant, Gate } from "../../limits/gate.ts"
import type { Memory } from "../../limits/memory.ts"
import { type Lease, type Pool, reserving } from "../../limits/pool.ts"
import { priceOf, textBytes } from "../../protocol/price.ts"
import type { ServerCore } from "../../server/core.ts"
import { type Entry, isStepKey, type Task } from "./store.ts"

/** The fibers and the port of a run. */
const runBytes = 16 * KiB
/** How long a run waits before it applies again, when the memory is full of what nobody will give back soon. */
const retryMillis = 1000

/** What a run takes for working: its entries as text, and as its handler gets them. */
export const priceOfRun = (entries: ReadonlyArray<Entry>): number =>
  entries.reduce((sum, [key, text]) => {
    const bytes = byteLength(text)
    const held = textBytes(text, bytes)
    return sum + key.length + held + (isStepKey(key) ? held : priceOf(text, bytes))
  }, runBytes)

/** The slots of one node. A task may run for hours, so one that has to wait for others does that here, where no call is behind it. */
export class NodeSlots extends Gate {
  /** Those that may be what keeps killing their process, waiting or running. Only one of them runs at a time. */
  readonly suspects: Set<Applicant> = new Set()
  readonly #slots: Pool
  readonly #running = new Map<Applicant, Lease>()
  readonly #maxBytes: number
  #bytes = 0

  constructor(maxRunning: number, memory: Memory) {
    super()
    this.#slots = reserving(maxRunning)
    this.#maxBytes = 0.75 * memory.maxWorking
  }

  hasRoom(applicant: Applicant): boolean {
    const { price, quota } = applicant
    const { suspects } = this
    if (this.#running.size === 0) return true
    if (suspects.has(applicant) && [...this.#running.keys()].some((other) => suspects.has(other))) return false
    const isFirstAndSmall = price <= MiB && this.#slots.heldBy(quota.holder) === 0
    const hasBytes = isFirstAndSmall || this.#bytes + price <= this.#maxBytes
    return hasBytes && this.#slots.hasFree(quota.holder, 1)
  }

  override get next(): Line<Applicant> | undefined {
    return this.queue.next((first) => this.hasRoom(first))
  }

  override take(applicant: Applicant): void {
    const lease = this.#slots.lease(applicant.quota.holder)
    lease.set(1)
    this.#running.set(applicant, lease)
    this.#bytes += applicant.price
  }

  override release(applicant: Applicant): void {
    this.#running.get(applicant)?.release()
    this.#running.delete(applicant)
    this.#bytes -= applicant.price
  }
}

/** One run's place at the gates, from before its wait until its handler has ended. */
export class Admission implements Applicant {
  /** Each task has a line of its own, so that one which cannot start holds up no other of its caller. */
  readonly quota: Applicant["quota"]
  readonly rank = 0
  readonly lease: Lease
  readonly gates: ReadonlyArray<Gate>
  /** Until its entries have been read, this is a guess that covers prose. */
  price: number
  waitingAt: Gate | undefined
  /** Opens once nothing is left of the run. */
  readonly ended: Latch.Latch = Latch.makeUnsafe()
  readonly #scheduler: ServerCore["scheduler"]
  readonly #node: NodeSlots
  readonly #onEnd: () => void
  readonly #decided = Latch.makeUnsafe()
  #isAdmitted = false
  #holders = 1

  /** `tool` has the slots of its tool, if that has `concurrency`. */
  constructor(
    { memory, scheduler }: ServerCore,
    node: NodeSlots,
    tool: Gate | undefined,
    { owner, bytes }: Task,
    onEnd: () => void
  ) {
    this.#onEnd = onEnd
    this.quota = { holder: owner }
    this.lease = memory.lease(owner)
    this.gates = [...(tool === undefined ? [] : [tool]), node, scheduler.working]
    this.price = Math.min(3 * runBytes + 4 * bytes, Math.floor(memory.maxWorking))
    this.#scheduler = scheduler
    this.#node = node
  }

  /** Waits until it has its slots and `price` bytes, all at once. It gives back what it had, since nobody waits while holding some. */
  wait(price: number = this.price): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.#leave()
      this.price = price
      this.#decided.closeUnsafe()
      this.#scheduler.together(() => this.#scheduler.enter(this, this.#scheduler.blockerOf(this)))
      return Effect.flatMap(this.#decided.await, () =>
        this.#isAdmitted ? Effect.void : Effect.delay(this.wait(), retryMillis)
      )
    })
  }

  reroute(): boolean {
    return false
  }

  admitted(objection: Overloaded | undefined): void {
    this.#isAdmitted = true
    if (objection === undefined) this.#decided.openUnsafe()
    else this.refuse()
  }

  /** Only a run that has not begun can be refused, and it applies again. */
  refuse(): void {
    this.#leave()
    this.#decided.openUnsafe()
  }

  /** Lets the next suspect run beside this one, which has finished a step. */
  acquit(): void {
    if (this.#node.suspects.delete(this)) this.#node.wake()
  }

  /** Makes it last until one more `end`. */
  keep(): void {
    this.#holders++
  }

  end(): void {
    this.acquit()
    if (--this.#holders > 0) return
    this.#leave()
    this.#onEnd()
    this.ended.openUnsafe()
  }

  #leave(): void {
    this.#scheduler.withdraw(this)
    if (!this.#isAdmitted) return
    this.#isAdmitted = false
    this.lease.release()
    this.#scheduler.leave(this)
  }
}
