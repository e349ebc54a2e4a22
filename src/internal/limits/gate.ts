/** The limits on starting: a tool's concurrency, a peer's or a server's slots, and the memory that a call needs for working. */
import { Overloaded } from "../../Errors.ts"
import { TransientSet } from "../base/transient.ts"
import { FairQueue, type Line, type Waiter } from "./fairQueue.ts"
import { type Memory, memoryFull } from "./memory.ts"
import { type Holder, type Lease, reserveShare } from "./pool.ts"

/** A request or a task's run, as admission sees it. */
export interface Applicant extends Waiter {
  /** Its part of the memory budget. `Working` adds `price` to it, and the applicant gives that back. */
  readonly lease: Lease
  readonly price: number
  readonly gates: ReadonlyArray<Gate>
  waitingAt: Gate | undefined
  /** Called when its wait is about to end. It says whether its `gates` have changed. */
  reroute(): boolean
  /** Called with the gates taken. With an `objection` it must not start, and gives them back. */
  admitted(objection: Overloaded | undefined): void
  /** Answers it with this error, and interrupts its handler if that has begun. */
  refuse(error: Overloaded): void
}

export abstract class Gate {
  readonly queue: FairQueue<Applicant> = new FairQueue()
  #scheduler: { wake(gate: Gate): void } | undefined

  abstract hasRoom(applicant: Applicant): boolean

  /** The line whose turn it is. */
  get next(): Line<Applicant> | undefined {
    return this.queue.next()
  }

  take(_applicant: Applicant): Overloaded | void {}

  release(_applicant: Applicant): void {}

  /** Why a newcomer who finds the gate shut is refused, if it is not to wait. */
  refusal(_applicant: Applicant): Overloaded | undefined {
    return undefined
  }

  /** Whether these calls, whose clients have hung up, hold so much of it that one of them must be interrupted. */
  isCrowdedBy(_abandoned: ReadonlyArray<Applicant>): boolean {
    return false
  }

  /** Hears that a holder was stopped and has not ended. It says whether the whole gate is now held by such. */
  stall(_applicant: Applicant): boolean {
    return false
  }

  /** A new gate that is narrower than this one, for a group of calls that must leave some of it to the rest. */
  portion(): Gate | undefined {
    return undefined
  }

  /** Called when the scheduler has queued someone here. */
  awaitedBy(scheduler: { wake(gate: Gate): void }): void {
    this.#scheduler = scheduler
  }

  /** Whoever makes `hasRoom` true, other than through `release`, calls this. */
  wake(): void {
    if (this.queue.size > 0) this.#scheduler?.wake(this)
  }

  protected isWantedByOtherThan([first]: ReadonlyArray<Applicant>): boolean {
    return this.queue.waiters.some(({ quota }) => quota !== first?.quota)
  }
}

/** A gate that is open for as long as a condition holds. */
export class Condition extends Gate {
  readonly hasRoom: () => boolean

  constructor(isOpen: () => boolean) {
    super()
    this.hasRoom = isOpen
  }
}

export const allStalled = (): Overloaded =>
  new Overloaded({ reason: "every slot is held by a handler that was cancelled or timed out, and has not ended" })

const portionOf = (slots: number): number => Math.max(1, Math.floor(0.75 * slots))

/** A gate that lets so many through at a time. */
export class Semaphore extends Gate {
  readonly slots: number
  protected free: number
  #stalled: Set<Applicant> | undefined

  constructor(slots: number) {
    super()
    this.slots = this.free = slots
  }

  get isStalled(): boolean {
    return this.#stalled?.size === this.slots
  }

  hasRoom(_applicant?: Applicant): boolean {
    return this.free > 0
  }

  override take(_applicant: Applicant): void {
    this.free--
  }

  override release(applicant: Applicant): void {
    this.free++
    this.#stalled?.delete(applicant)
  }

  override refusal(_applicant: Applicant): Overloaded | undefined {
    return this.isStalled ? allStalled() : undefined
  }

  override isCrowdedBy(abandoned: ReadonlyArray<Applicant>): boolean {
    return abandoned.length > Math.ceil(this.slots / 2) && this.isWantedByOtherThan(abandoned)
  }

  override stall(applicant: Applicant): boolean {
    this.#stalled = (this.#stalled ?? new Set<Applicant>()).add(applicant)
    return this.isStalled
  }

  override portion(): Gate {
    return new Semaphore(portionOf(this.slots))
  }
}

const tally = (counts: Map<Holder, number>, { quota: { holder } }: Applicant, change: number): void => {
  const count = (counts.get(holder) ?? 0) + change
  if (count === 0) counts.delete(holder)
  else counts.set(holder, count)
}

/** The slots that all callers share. A running call is never cut, so the last few are kept for callers who run nothing. */
export class SharedSlots extends Semaphore {
  /** When a call last started, by `performance.now`. */
  startedAt = 0
  readonly #limit: string
  #tellsCallersApart: boolean
  readonly #running = new Map<Holder, number>()

  /** `limit` is the name of the option. Until it `tellsCallersApart`, anonymous peers may use the last slots too. */
  constructor(slots: number, limit: string, tellsCallersApart: boolean) {
    super(slots)
    this.#limit = limit
    this.#tellsCallersApart = tellsCallersApart
  }

  get isFull(): boolean {
    return this.free === 0
  }

  override hasRoom({ quota: { holder } }: Applicant): boolean {
    if (this.free > this.slots * reserveShare) return true
    return this.free > 0 && (!this.#running.has(holder) || (holder === undefined && !this.#tellsCallersApart))
  }

  /** Those who may not have one of the last slots stand aside for those who may. */
  override get next(): Line<Applicant> | undefined {
    return this.queue.next((first) => this.isFull || this.hasRoom(first))
  }

  override take(applicant: Applicant): void {
    super.take(applicant)
    tally(this.#running, applicant, 1)
    this.#tellsCallersApart ||= applicant.quota.holder !== undefined
    this.startedAt = performance.now()
  }

  override release(applicant: Applicant): void {
    super.release(applicant)
    tally(this.#running, applicant, -1)
  }

  /** Whoever runs most is refused, and the others wait for their turns. */
  override refusal(applicant: Applicant): Overloaded | undefined {
    const own = this.#running.get(applicant.quota.holder) ?? 0
    if (this.isStalled || this.hasRoom(applicant) || [...this.#running.values()].some((count) => count > own))
      return super.refusal(applicant)
    return new Overloaded({ reason: `the server runs all the handlers that it may (${this.#limit} is ${this.slots})` })
  }

  /** Whoever is refused here never waits, so this does not look for waiters. */
  override isCrowdedBy(abandoned: ReadonlyArray<Applicant>): boolean {
    return abandoned.length > Math.ceil(this.slots / 2)
  }

  override portion(): Gate {
    return new SharedSlots(portionOf(this.slots), `one upstream's part of ${this.#limit}`, this.#tellsCallersApart)
  }
}

/**
 * The memory that calls take for working. While any call has some, the others wait for it. When none has, the next one starts
 * or is refused, since there is nothing to wait for. An eighth more is a lane for callers who have nothing at work. It is
 * counted apart, so they pass a large call that waits, and cannot keep it waiting.
 */
export class Working extends Gate {
  readonly #memory: Memory
  readonly #bytes = new Map<Holder, number>()
  readonly #inLane = new TransientSet<Applicant>()
  #laneBytes = 0
  readonly #onRoom = (): void => {
    this.wake()
    if (this.queue.size > 0) this.#memory.onRoom(this.#onRoom)
  }

  constructor(memory: Memory) {
    super()
    this.#memory = memory
  }

  hasRoom(applicant: Applicant): boolean {
    const { lease, price } = applicant
    const { holder } = applicant.quota
    const memory = this.#memory
    if (memory.working === 0) return true
    const isFirst = !this.#bytes.has(holder)
    const others = memory.working - this.#laneBytes
    const most = isFirst ? memory.maxWorking : memory.maxWorking * (1 - reserveShare)
    if (others > 0 && others + price > most && !this.#fitsLane(applicant)) return false
    const limit = memory.workingLimitFor(holder, price)
    // Nothing is cut so that one caller can run more calls side by side.
    return isFirst ? memory.victimsFor(lease, price, limit) !== undefined : memory.total + price <= limit
  }

  /** A caller who is at work already stands aside. Any other keeps its turn, or it might never find room. */
  override get next(): Line<Applicant> | undefined {
    const line = this.queue.next((first) => !this.#bytes.has(first.quota.holder) || this.hasRoom(first))
    if (line === undefined || this.hasRoom(line.waiters[0]!)) return line
    return this.queue.next((first) => this.#fitsLane(first) && this.hasRoom(first)) ?? line
  }

  /** Nobody takes more than half of what is left of it. */
  #fitsLane({ price, quota }: Applicant): boolean {
    return !this.#bytes.has(quota.holder) && this.#laneBytes + 2 * price <= this.#memory.maxWorking * reserveShare
  }

  override take(applicant: Applicant): Overloaded | void {
    const { lease, price, quota } = applicant
    const memory = this.#memory
    lease.mark(undefined)
    if (this.#fitsLane(applicant)) {
      this.#inLane.add(applicant)
      this.#laneBytes += price
    }
    memory.working += price
    tally(this.#bytes, applicant, price)
    if (!lease.makeRoom(lease.amount + price, 0, memory.workingLimitFor(quota.holder, price))) return memoryFull()
    lease.set(lease.amount + price)
  }

  override release(applicant: Applicant): void {
    if (this.#inLane.delete(applicant)) this.#laneBytes -= applicant.price
    this.#memory.working -= applicant.price
    tally(this.#bytes, applicant, -applicant.price)
    this.#memory.freed()
  }

  override isCrowdedBy(abandoned: ReadonlyArray<Applicant>): boolean {
    const bytes = abandoned.reduce((sum, { price }) => sum + price, 0)
    return abandoned.length > 1 && bytes > this.#memory.maxWorking / 2 && this.isWantedByOtherThan(abandoned)
  }

  override awaitedBy(scheduler: { wake(gate: Gate): void }): void {
    super.awaitedBy(scheduler)
    this.#memory.onRoom(this.#onRoom)
  }
}
