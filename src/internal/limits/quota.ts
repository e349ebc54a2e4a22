/** What one peer may have at a time, whatever room the server has. */
import type { Limits } from "../../Limits.ts"
import { maxAsks, maxListens, maxWaitingBytes } from "../base/bounds.ts"
import { type Gate, Semaphore } from "./gate.ts"
import type { Holder } from "./pool.ts"

/** A count of requests and of their bytes. An empty room takes one of any size, so that raised limits still work. */
export class Room {
  count = 0
  bytes = 0
  readonly #maxCount: number
  readonly #maxBytes: number

  constructor(maxCount: number = Infinity, maxBytes: number = Infinity) {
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

/** A peer is a stdio connection, an HTTP session, or a known caller across its sessions. */
export interface PeerQuota {
  /** Whose share of the server's pools it draws on. */
  readonly holder: Holder
  /** Whether its input is paused when there is no room, so that none of its requests need be cut. */
  readonly pauses: boolean
  readonly gate: Gate
  readonly waiting: Room
  readonly asking: Room
  readonly listening: Room
}

export const makeQuota = (limits: Limits, holder: Holder, pauses: boolean): PeerQuota => ({
  holder,
  pauses,
  gate: new Semaphore(limits.maxConcurrentRequests),
  waiting: new Room(limits.maxWaitingRequests, maxWaitingBytes),
  asking: new Room(maxAsks),
  listening: new Room(maxListens)
})

/** Anonymous requests with no session may be those of any number of clients, so only the server's limits bind them. */
export const crowdQuota = (): PeerQuota => ({
  holder: undefined,
  pauses: false,
  gate: new Semaphore(Infinity),
  waiting: new Room(),
  asking: new Room(),
  listening: new Room()
})
