/** The limits on starting, such as a tool's concurrency or a peer's slots, and the rooms for those who wait. */
import { maxAsks, maxListens, maxWaitingBytes } from "../base/bounds.ts"
import type { Holder, Shares } from "./shares.ts"
import type { Overloaded } from "../../Errors.ts"
import { FairQueue, type Waiter } from "./fairQueue.ts"

/** A request, as admission sees it. */
export interface Applicant extends Waiter {
  readonly quota: PeerQuota
  readonly bytes: number
  /** What it draws on the budget for large calls. It is 0 for any other. */
  readonly weight: number
  /** What it draws on the budget for costly calls, unless it is large. It is 0 for most. */
  readonly surcharge: number
  readonly gates: ReadonlyArray<Gate>
  waitingAt: Gate | undefined
  /** Whether its handler has begun. It may wait again after that, when it comes back from an ask. */
  readonly started: boolean
  /** Whether it has been answered or cancelled. It holds its gates until its handler has unwound. */
  readonly over: boolean
  /** Whether its client has gone, though it may come back for the reply. */
  readonly hungUp: boolean
  /** Called when its wait is about to end. It says whether its `gates` have changed. */
  reroute(): boolean
  /** Called with the gates taken. */
  admitted(): void
  /** Answers it with this error, and interrupts its handler if that has begun. */
  refuse(error: Overloaded): void
}

/** How much of a capacity a `portion` has. */
export const portionOf = (capacity: number): number => Math.max(1, Math.floor(0.75 * capacity))

export abstract class Gate {
  readonly queue: FairQueue<Applicant> = new FairQueue()
  #scheduler: { wake(gate: Gate): void } | undefined

  abstract hasRoom(applicant: Applicant): boolean

  take(_applicant: Applicant): void {}

  release(_applicant: Applicant): void {}

  /** Why a newcomer who finds the gate shut is refused, if it is not to wait. */
  refusal(_applicant: Applicant): Overloaded | undefined {
    return undefined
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
}

/** A gate that is open for as long as a condition holds. */
export class Condition extends Gate {
  readonly hasRoom: () => boolean

  constructor(isOpen: () => boolean) {
    super()
    this.hasRoom = isOpen
  }
}

/** A gate that lets so many through at a time. */
export class Semaphore extends Gate {
  readonly slots: number
  #free: number

  constructor(slots: number) {
    super()
    this.slots = this.#free = slots
  }

  hasRoom(): boolean {
    return this.#free > 0
  }

  override take(): void {
    this.#free--
  }

  override release(): void {
    this.#free++
  }

  override portion(): Gate {
    return new Semaphore(portionOf(this.slots))
  }
}

/** A count of requests and of their bytes. An empty room takes one of any size, so that raised limits still work. */
export class Room {
  count = 0
  bytes = 0
  readonly #maxCount: number
  readonly #maxBytes: number

  constructor(maxCount: number, maxBytes: number) {
    this.#maxCount = maxCount
    this.#maxBytes = maxBytes
  }

  fits(bytes: number, count = 1): boolean {
    return this.bytes === 0 || (this.count + count <= this.#maxCount && this.bytes + bytes <= this.#maxBytes)
  }

  add(bytes: number, count = 1): void {
    this.count += count
    this.bytes += bytes
  }

  remove(bytes: number, count = 1): void {
    this.add(-bytes, -count)
  }
}

/** One peer's share of the server: a stdio connection, an HTTP session, or a known caller across its sessions. */
export interface PeerQuota {
  /** Whose share of the server's pools it draws on. */
  readonly holder: Holder
  readonly gate: Gate
  readonly waiting: Room
  readonly asking: Room
  /** Handlers that wait for the client keep their parsed arguments, so a server may add a pool for all peers. */
  readonly sharedAsking: Shares | undefined
  readonly listening: Room
  /** What its large calls must pass: a gate of its own, made for the first of them, and those that it shares. */
  large: Gate | undefined
  readonly sharedLarge: ReadonlyArray<Gate> | undefined
  /** The same for its costly calls. */
  costly: Gate | undefined
  readonly sharedCostly: ReadonlyArray<Gate> | undefined
}

export const makeQuota = (
  slots: number,
  waiting: number,
  holder?: Holder,
  sharedAsking?: Shares,
  sharedLarge?: ReadonlyArray<Gate>,
  sharedCostly?: ReadonlyArray<Gate>
): PeerQuota => ({
  holder,
  gate: new Semaphore(slots),
  waiting: new Room(waiting, maxWaitingBytes),
  asking: new Room(maxAsks, maxWaitingBytes),
  sharedAsking,
  listening: new Room(maxListens, maxWaitingBytes),
  large: undefined,
  sharedLarge,
  costly: undefined,
  sharedCostly
})
