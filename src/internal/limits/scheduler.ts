/**
 * Decides which of one server's requests starts next. A request starts when every one of its gates has room, and takes them
 * all at once: while it waits at one, it holds none of the others. Peers take turns, wherever they wait, and a request that
 * has to move from one gate to another keeps its turn.
 */
import { Overloaded } from "../../Errors.ts"
import { nextTurn } from "../base/platform.ts"
import { Deadlines } from "./deadlines.ts"
import { type Line, precedes, type Turn } from "./fairQueue.ts"
import { type Applicant, Condition, type Gate, Working } from "./gate.ts"
import type { Memory } from "./memory.ts"

/** How long handlers may run back to back before replies get written and input gets read. */
const sliceMillis = 5
/** How long the next slice may be put off while new connections keep arriving. */
const maxPostponedMillis = 20

export class Scheduler {
  /** The gate that every request passes last. It is shut while the event loop takes its turn. */
  readonly eventLoop: Gate = new Condition(() => this.#inSlice)
  readonly deadlines: Deadlines = new Deadlines()
  /** The gate of the calls that need more memory to run than to wait. */
  readonly working: Gate
  /** The running calls whose clients have hung up, oldest first. */
  readonly #abandoned = new Set<Applicant>()
  #isRelieving = false
  /** The gates that have waiters, and may have room for one. */
  readonly #woken = new Set<Gate>()
  #tickets = 0
  #busyMillis = 0
  /** When the first handler suspended in this turn of the event loop. */
  #suspendedAt: number | undefined
  #postponed = false
  #paused = false

  constructor(memory: Memory) {
    this.working = new Working(memory)
  }

  /** A number that is higher than any before it. */
  nextTicket(): number {
    return ++this.#tickets
  }

  /** The first gate that would keep a newcomer waiting. It passes nobody who is waiting already. */
  blockerOf(applicant: Applicant): Gate | undefined {
    for (const gate of applicant.gates) if (!gate.hasRoom(applicant) || gate.next !== undefined) return gate
    return this.#inSlice && this.#woken.size === 0 ? undefined : this.eventLoop
  }

  /** Admits a newcomer, or queues it at `blocker`. */
  enter(applicant: Applicant, blocker: Gate | undefined): void {
    if (blocker === undefined) return admit(applicant)
    const ticket = this.nextTicket()
    this.#queue(applicant, blocker, { group: { ticket }, ticket })
    this.#startWaiters()
  }

  /** Gives back the gates of an admitted applicant. */
  leave(applicant: Applicant, gates: ReadonlyArray<Gate> = applicant.gates): void {
    for (const gate of gates) {
      gate.release(applicant)
      if (gate.queue.size > 0) this.#woken.add(gate)
    }
    if (this.#woken.size === 0) return
    if (this.#suspendedAt !== undefined && performance.now() - this.#suspendedAt >= sliceMillis) this.spend(sliceMillis)
    this.#startWaiters()
  }

  /** Takes a waiting applicant out of its queue. */
  withdraw(applicant: Applicant): void {
    const gate = applicant.waitingAt
    if (gate === undefined) return
    dequeue(applicant, gate)
    gate.wake()
  }

  /** Says whether an admitted applicant has lost its client. One that has runs on, unless such calls crowd a gate. */
  abandon(applicant: Applicant, isAbandoned: boolean): void {
    if (isAbandoned) this.#abandoned.add(applicant)
    else if (this.#abandoned.size === 0 || !this.#abandoned.delete(applicant)) return
    this.#relieveSoon()
  }

  /** Lets in whoever waits at a gate that may have room again. */
  wake(gate: Gate): void {
    this.#woken.add(gate)
    this.#startWaiters()
  }

  /** Runs `change` with no admission until it is over, so that jobs which stop together do not start one another. */
  together(change: () => void): void {
    const nested = this.#paused
    this.#paused = true
    try {
      change()
    } finally {
      this.#paused = nested
    }
    this.#startWaiters()
  }

  /** Records time that a handler ran without suspending. */
  spend(millis: number): void {
    if (!this.#inSlice) return
    this.#busyMillis += millis
    if (!this.#inSlice) this.#yieldUntil(performance.now() + maxPostponedMillis)
  }

  /** Records that a handler has suspended. It may go on in promise callbacks, whose work only the clock can tell of. */
  suspended(): void {
    if (this.#suspendedAt !== undefined) return
    this.#suspendedAt = performance.now()
    nextTurn(() => (this.#suspendedAt = undefined))
  }

  /** Asks for another turn of the event loop before the next slice. */
  postpone(): void {
    this.#postponed = true
  }

  get #inSlice(): boolean {
    return this.#busyMillis < sliceMillis
  }

  #yieldUntil(deadline: number): void {
    this.#postponed = false
    nextTurn(() => {
      if (this.#postponed && performance.now() < deadline) return this.#yieldUntil(deadline)
      this.#busyMillis = 0
      this.#startWaiters()
    })
  }

  #queue(applicant: Applicant, gate: Gate, turn: Turn): void {
    applicant.waitingAt = gate
    gate.queue.add(applicant, turn)
    gate.awaitedBy(this)
    this.#relieveSoon()
    if (gate === this.eventLoop || gate.hasRoom(applicant)) this.#woken.add(gate)
  }

  #relieveSoon(): void {
    if (this.#isRelieving || this.#abandoned.size === 0) return
    this.#isRelieving = true
    queueMicrotask(() => {
      this.#isRelieving = false
      const abandoned = [...this.#abandoned]
      for (const gate of new Set(abandoned.flatMap(({ gates }) => gates))) {
        const calls = abandoned.filter(({ gates }) => gates.includes(gate))
        const ofHeaviest = largestGroup(
          largestGroup(calls, ({ quota }) => quota.holder),
          ({ quota }) => quota
        )
        // Those of the peer with most come first, since a gate asks whether any other peer is waiting.
        if (!gate.isCrowdedBy([...new Set([...ofHeaviest, ...calls])])) continue
        const reason = "calls whose clients have hung up may hold only half of the slots, or of the memory for working"
        return ofHeaviest[0]!.refuse(new Overloaded({ reason }))
      }
    })
  }

  /** A handler that finishes at once frees its gates for the next. The loop keeps that from becoming a recursion. */
  #startWaiters(): void {
    if (this.#paused || this.#woken.size === 0 || !this.#inSlice) return
    this.together(() => {
      for (let line = this.#nextLine(); line !== undefined; line = this.#nextLine()) this.#advance(line)
    })
  }

  /** The line with the earliest turn, among those whose own gate has room for them. */
  #nextLine(): Line<Applicant> | undefined {
    if (!this.#inSlice) return undefined
    let best: Line<Applicant> | undefined
    for (const gate of this.#woken) {
      const line = gate.next
      if (line === undefined || !gate.hasRoom(line.waiters[0]!)) this.#woken.delete(gate)
      else if (best === undefined || precedes(line, best)) best = line
    }
    return best
  }

  /** Starts the first of a line, or moves it to the next gate that stops it. */
  #advance(line: Line<Applicant>): void {
    const applicant = line.waiters[0]!
    const from = applicant.waitingAt!
    dequeue(applicant, from)
    const stops = (gate: Gate): boolean => {
      if (gate === from) return false
      // A large request whose turn comes first is not passed by small ones, or it might never find room.
      const ahead = gate.next
      return !gate.hasRoom(applicant) || (ahead !== undefined && precedes(ahead, line))
    }
    const blocker = applicant.gates.find(stops) ?? (applicant.reroute() ? applicant.gates.find(stops) : undefined)
    if (blocker !== undefined) return this.#queue(applicant, blocker, line)
    line.ticket = line.group.ticket = this.nextTicket()
    admit(applicant)
  }
}

const dequeue = (applicant: Applicant, gate: Gate): void => {
  applicant.waitingAt = undefined
  gate.queue.remove(applicant)
}

const admit = (applicant: Applicant): void => {
  let objection: Overloaded | undefined
  // The memory for working comes first among the gates, and is taken last: the cuts that it makes may start other calls.
  for (let at = applicant.gates.length - 1; at >= 0; at--) objection = applicant.gates[at]!.take(applicant) ?? objection
  applicant.admitted(objection)
}

/** The largest group of items with the same key, in their order. Of equal groups, it is the one that began first. */
const largestGroup = <A>(items: ReadonlyArray<A>, keyOf: (item: A) => unknown): Array<A> => {
  const groups = new Map<unknown, Array<A>>()
  for (const item of items) {
    const group = groups.get(keyOf(item))
    if (group === undefined) groups.set(keyOf(item), [item])
    else group.push(item)
  }
  return [...groups.values()].reduce((largest, group) => (group.length > largest.length ? group : largest), [])
}
