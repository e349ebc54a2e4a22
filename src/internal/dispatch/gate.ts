/**
 * Admission. A job starts when every one of its gates has room, and takes them all at once: while it waits at one, it
 * holds none of the others. Each gate's queue is in order of seniority.
 */

export interface Entrant {
  /** Lower goes first. */
  readonly rank: number
  readonly bytes: number
  readonly gates: ReadonlyArray<Gate>
  waitingAt: Gate | undefined
  /** Called with the gates taken. */
  admitted(): void
}

export class Gate {
  running = 0
  bytes = 0
  readonly queue: Array<Entrant> = []
  readonly #hasRoom: (gate: Gate, bytes: number) => boolean
  /** When set, newcomers who find the gate shut are refused for this reason, and do not wait. */
  readonly refusal: string | undefined

  /** Whoever makes `hasRoom` true, other than by `leave`, calls `wake`. */
  constructor(hasRoom: (gate: Gate, bytes: number) => boolean, refusal?: string) {
    this.#hasRoom = hasRoom
    this.refusal = refusal
  }

  static ofSlots(slots: number): Gate {
    return new Gate((gate) => gate.running < slots)
  }

  admits({ rank, bytes }: Entrant): boolean {
    return this.#hasRoom(this, bytes) && (this.queue.length === 0 || this.queue[0]!.rank >= rank)
  }
}

/** How long handlers may run back to back before replies get written and input gets read. */
const sliceMillis = 5
// There is one event loop, so these are shared by every server in the process.
let busyMillis = 0
const woken = new Set<Gate>()
let draining = false

/** The gate that every job passes last. It is shut while the event loop takes its turn. */
export const eventLoop: Gate = new Gate(() => busyMillis < sliceMillis)

/** Records time that a handler ran without suspending. */
export const spend = (millis: number): void => {
  if (busyMillis >= sliceMillis) return
  busyMillis += millis
  if (busyMillis < sliceMillis) return
  setImmediate(() => {
    busyMillis = 0
    wake(eventLoop)
  })
}

/** The first gate that would keep this entrant waiting. */
export const blockerOf = (entrant: Entrant): Gate | undefined => {
  for (const gate of entrant.gates) if (!gate.admits(entrant)) return gate
  return eventLoop.admits(entrant) ? undefined : eventLoop
}

/** Admits the entrant, or queues it at `blocker`. */
export const enter = (entrant: Entrant, blocker: Gate | undefined): void => {
  entrant.waitingAt = blocker
  if (blocker !== undefined) {
    const senior = blocker.queue.findLastIndex((other) => other.rank <= entrant.rank)
    blocker.queue.splice(senior + 1, 0, entrant)
    return
  }
  for (const gate of entrant.gates) {
    gate.running++
    gate.bytes += entrant.bytes
  }
  entrant.admitted()
}

/** Gives back the gates of an admitted entrant. */
export const leave = (entrant: Entrant): void => {
  for (const gate of entrant.gates) {
    gate.running--
    gate.bytes -= entrant.bytes
    if (gate.queue.length > 0) woken.add(gate)
  }
  drain()
}

/** Takes a waiting entrant out of its queue. */
export const withdraw = (entrant: Entrant): void => {
  const gate = entrant.waitingAt
  if (gate === undefined) return
  entrant.waitingAt = undefined
  gate.queue.splice(gate.queue.indexOf(entrant), 1)
  wake(gate)
}

/** Lets in whoever waits at a gate that may have room again. */
export const wake = (gate: Gate): void => {
  if (gate.queue.length > 0) woken.add(gate)
  drain()
}

/** Runs `change` with no admission until it is over, so that jobs which stop together do not start one another. */
export const together = (change: () => void): void => {
  const nested = draining
  draining = true
  try {
    change()
  } finally {
    draining = nested
  }
  drain()
}

/** A handler that finishes at once frees its gates for the next. The loop keeps that from becoming a recursion. */
const drain = (): void => {
  if (draining || woken.size === 0) return
  together(() => {
    for (const gate of woken) {
      woken.delete(gate)
      while (gate.queue.length > 0 && gate.admits(gate.queue[0]!)) {
        const next = gate.queue.shift()!
        enter(next, blockerOf(next))
      }
    }
  })
}
