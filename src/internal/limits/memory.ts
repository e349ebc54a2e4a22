/**
 * The one budget for all that peers can make a server hold, in bytes. It has two parts. What is held is granted or refused,
 * and never waited for. What a call needs for working is waited for, together with its slots. Each part has a floor.
 */
import { Overloaded } from "../../Errors.ts"
import { defaults, type Limits } from "../../Limits.ts"
import { KiB, MiB } from "../base/bounds.ts"
import { maxPriceOf } from "../protocol/price.ts"
import { type Holder, Pool, reserveShare } from "./pool.ts"

/** A lease up to this size may use half of the reserve, so that a flood of large requests keeps out no small one. */
const smallBytes = 64 * KiB
const urgentBytes = MiB

export class Memory extends Pool {
  /** For cancels, answers to asks and DELETE. They are what frees memory, so they must get in when it is full. */
  readonly urgent: Pool = new Pool(urgentBytes, { reserve: urgentBytes * reserveShare, little: 32 * KiB })
  /** How much of the total is for working. */
  working = 0
  readonly maxWorking: number
  readonly #workingFloor: number

  constructor(bytes: number) {
    const reserve = bytes * reserveShare
    super(bytes - urgentBytes, { reserve, little: Math.max(2 * smallBytes, reserve / 32), keptIdle: bytes / 2 })
    this.maxWorking = maxPriceOf(bytes)
    this.#workingFloor = bytes / 16
    this.ample -= this.#workingFloor
  }

  /** How full the budget may be once a call has taken `more` for working. */
  workingLimitFor(holder: Holder, more: number): number {
    return super.limitFor(holder, more, more)
  }

  override limitFor(holder: Holder, more: number, size: number): number {
    const limit = this.capacity - (size <= smallBytes ? this.reserve / 2 : this.reserve)
    const heldLimit = limit - Math.max(0, this.#workingFloor - this.working)
    return this.total + more > heldLimit && this.holdsLittle(holder, more) ? this.capacity : heldLimit
  }
}

export const memoryFull = (): Overloaded => new Overloaded({ reason: "limits.memory is used up" })

let ofProcess: Memory | undefined

/** The default is a part of the process's heap, so the servers that have it share it. */
export const memoryFor = ({ memory }: Pick<Limits, "memory">): Memory =>
  memory === defaults.memory ? (ofProcess ??= new Memory(memory)) : new Memory(memory)
