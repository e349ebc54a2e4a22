/** One peer's share of the server: a stdio connection, an HTTP session, or a known caller across its sessions. */
import { maxAsks, maxListens, maxWaitingBytes } from "../bounds.ts"
import { Gate } from "./gate.ts"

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

export interface Lane {
  readonly gate: Gate
  readonly waiting: Room
  /** Handlers that wait for the client keep their parsed arguments, so a server may add a room that all peers share. */
  readonly asking: ReadonlyArray<Room>
  readonly listening: Room
}

export const makeLane = (slots: number, waiting: number, sharedAsking: ReadonlyArray<Room> = []): Lane => ({
  gate: Gate.ofSlots(slots),
  waiting: new Room(waiting, maxWaitingBytes),
  asking: [new Room(maxAsks, maxWaitingBytes), ...sharedAsking],
  listening: new Room(maxListens, maxWaitingBytes)
})
