/**
 * Holds new work to the bounds on the number of tasks. Each node counts for itself, with no lock that it shares with the others,
 * so nodes that accept tasks in the same instant can together pass a bound by those few.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Semaphore from "effect/Semaphore"
import { Overloaded } from "../../../Errors.ts"
import { reject } from "../../dispatch/failure.ts"
import { reserveShare } from "../../limits/pool.ts"
import type { Bounds } from "./settings.ts"
import type { Store } from "./store.ts"

type Which = "kept" | "working"

/** A task that is new, or that has its answers and is to work again. */
interface Arrival {
  readonly owner: string
  readonly isNew: boolean
}

/** A count is good for this long, or until this node has used this share of the room that was left. */
const freshMillis = 1000
const nodeShare = 1 / 8

/** Past its capacity, a caller may hold as much as is still free of the reserve. */
const fitsReserve = (capacity: number, all: number, own: number): boolean =>
  own + 1 <= capacity - all + Math.ceil(capacity * reserveShare)

const keyOf = (which: Which, owner?: string): string => (owner === undefined ? which : `${which} of ${owner}`)

const keysOf = ({ owner, isNew }: Arrival): ReadonlyArray<string> =>
  (isNew ? (["kept", "working"] as const) : (["working"] as const)).flatMap((which) => [which, keyOf(which, owner)])

export class Census {
  readonly #store: Store
  readonly #bounds: Bounds
  readonly #counts = new Map<string, { value: number; readonly goodBelow: number }>()
  #clearedAt = 0
  /** Those that have been let in, and whose writes are under way. */
  readonly #writing = new Set<Arrival>()
  readonly #allWritten = Latch.makeUnsafe(true)
  readonly #turn = Semaphore.makeUnsafe(1)

  constructor(store: Store, bounds: Bounds) {
    this.#store = store
    this.#bounds = bounds
  }

  /** Runs `write` if the bounds leave room for the task that it stores. */
  admit<A, E>(arrival: Arrival, write: Effect.Effect<A, E>): Effect.Effect<A, unknown> {
    const deciding = Effect.gen({ self: this }, function* () {
      if (performance.now() - this.#clearedAt > freshMillis) this.#clear()
      const wasWriting = this.#writing.size > 0
      let objection = yield* this.#objectionTo(arrival)
      // A task that was being written may have been counted twice, and nobody is refused for that.
      if (objection !== undefined && wasWriting) {
        yield* this.#allWritten.await
        this.#clear()
        objection = yield* this.#objectionTo(arrival)
      }
      if (objection !== undefined) return yield* reject(objection)
      for (const count of keysOf(arrival).map((key) => this.#counts.get(key))) if (count) count.value++
      this.#writing.add(arrival)
      this.#allWritten.closeUnsafe()
    })
    const written = Effect.sync(() => {
      this.#writing.delete(arrival)
      if (this.#writing.size === 0) this.#allWritten.openUnsafe()
    })
    return Effect.ensuring(Effect.andThen(this.#turn.withPermit(deciding), write), written)
  }

  #clear(): void {
    this.#counts.clear()
    this.#clearedAt = performance.now()
  }

  #objectionTo({ owner, isNew }: Arrival): Effect.Effect<Overloaded | undefined, unknown> {
    const bounds = this.#bounds
    const full = (what: string, name: keyof Bounds): Overloaded =>
      new Overloaded({ reason: `${what} (${name} is ${bounds[name]})` })
    return Effect.gen({ self: this }, function* () {
      const { maxTasks, maxTasksPerCaller, maxWorking } = bounds
      const kept = isNew ? yield* this.#count(maxTasks, "kept") : 0
      // Far below the bound, no caller can be at it. A small bound is always checked, since `kept` may be a second old.
      if (isNew && (kept >= maxTasks || kept >= maxTasksPerCaller / 2 || maxTasksPerCaller < maxWorking)) {
        const own = yield* this.#count(kept >= maxTasks ? 0 : maxTasksPerCaller, "kept", owner)
        if (own >= maxTasksPerCaller) return full("you have too many tasks", "maxTasksPerCaller")
        if (kept >= maxTasks && !fitsReserve(maxTasks, kept, own)) return full("too many tasks are kept", "maxTasks")
      }
      const working = yield* this.#count(maxWorking, "working")
      if (working < maxWorking || fitsReserve(maxWorking, working, yield* this.#count(0, "working", owner))) return
      return full("too many tasks are working", "maxWorking")
    })
  }

  /** The nearer a count is to its `bound`, the sooner it is taken again. At the bound, it is taken each time. */
  #count(bound: number, which: Which, owner?: string): Effect.Effect<number, unknown> {
    const key = keyOf(which, owner)
    const known = this.#counts.get(key)
    if (known !== undefined && known.value < known.goodBelow) return Effect.succeed(known.value)
    const writing = [...this.#writing].filter((arrival) => keysOf(arrival).includes(key)).length
    return Effect.map(this.#store.count(which, owner), (stored) => {
      const value = stored + writing
      this.#counts.set(key, { value, goodBelow: value + Math.floor((bound - value) * nodeShare) })
      return value
    })
  }
}
