/** Makes and changes tasks, within their bounds. The store decides a task's status; the cluster only gets it run. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { inBackground, later } from "../../base/platform.ts"
import { type Pool, reserveShare } from "../../limits/pool.ts"
import { disclose, logCause, reject } from "../../dispatch/failure.ts"
import type { Memory } from "../../limits/memory.ts"
import { poolForTasks } from "./memory.ts"
import { type Bounds, leaseMillis, renewalMillis } from "./settings.ts"
import { type Detailed, type Entry, type Store, type Task, tasksFull } from "./store.ts"
import { Watch } from "./watch.ts"

/** The database failed, or did not answer in time. */
class Away extends Overloaded {}

const patienceMillis = 5000
/** What the cluster holds for a round that it has given to this node, and for how long after that has ended. */
const roundBytes = 35 * KiB
const lingerMillis = 5100

/** Tries again for as long as the database is away. */
export const persistently = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.retry(effect, {
    while: (error) => error instanceof Away,
    schedule: Schedule.jittered(Schedule.spaced(500))
  })

export const isAway = (error: unknown): boolean => error instanceof Away

/** The fields of a task that change, and the entries that it gains. */
export type Change = Partial<Detailed> & { readonly entries?: ReadonlyArray<Entry> }

/** Past its capacity, a caller may hold as much as is still free of the reserve. All nodes count it in the store. */
const fits = (capacity: number, all: number, own: number): boolean =>
  all < capacity || own + 1 <= capacity - all + Math.ceil(capacity * reserveShare)

const full = (what: string, name: keyof Bounds, bounds: Bounds): Effect.Effect<never, Overloaded> =>
  reject(new Overloaded({ reason: `${what} (${name} is ${bounds[name]})` }))

export class Ledger {
  readonly watch: Watch = new Watch()
  readonly bounds: Bounds
  /** The most that one run may take for working. */
  readonly maxPrice: number
  readonly #store: Store
  readonly #rounds: Pool
  readonly #schedule: (task: Task) => Effect.Effect<void>
  #loggedAt = 0
  /** When an operation last found the database away, or took so long that the lease may have lapsed. */
  #stalledAt = 0

  /** `schedule` has a round of a task run. It is called in the transaction that makes that round due. */
  constructor(store: Store, bounds: Bounds, memory: Memory, schedule: (task: Task) => Effect.Effect<void>) {
    this.#store = store
    this.#rounds = poolForTasks(memory)
    this.maxPrice = memory.maxWorking
    this.bounds = bounds
    this.#schedule = schedule
  }

  /** After a stall, how long it may take this node to learn whether its tasks are still its own. */
  get doubtMillis(): number {
    return Math.max(0, this.#stalledAt + 1.5 * renewalMillis - Date.now())
  }

  create(task: Task, entries: ReadonlyArray<Entry>, resultBytes: number): Effect.Effect<void, Overloaded> {
    const store = this.#store
    const { bounds } = this
    const creating = Effect.gen({ self: this }, function* () {
      const all = yield* store.lockCount
      if (all >= Math.min(bounds.maxTasks, bounds.maxTasksPerCaller)) {
        const own = yield* store.countOwned(task.owner)
        if (own >= bounds.maxTasksPerCaller) return yield* full("you have too many tasks", "maxTasksPerCaller", bounds)
        if (!fits(bounds.maxTasks, all, own)) return yield* full("too many tasks are kept", "maxTasks", bounds)
      }
      yield* this.#mayWork(task)
      yield* store.insert(task, entries, resultBytes)
      yield* this.#schedule(task)
    })
    return this.#reach(store.transaction(creating))
  }

  /** A task that has expired is gone, whether or not it has been deleted yet. */
  get(id: string): Effect.Effect<Detailed | undefined, Overloaded> {
    return Effect.map(this.#reach(this.#store.get(id)), (task) => (isKept(task) ? task : undefined))
  }

  find(ids: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<Task>, Overloaded> {
    if (ids.length === 0) return Effect.succeed([])
    return Effect.map(this.#reach(this.#store.find(ids)), (tasks) => tasks.filter(isKept))
  }

  entries(id: string): Effect.Effect<ReadonlyArray<Entry>, Overloaded> {
    return this.#reach(this.#store.entries(id))
  }

  /** Gives the changed task, or nothing if it is gone or `decide` leaves it alone. */
  change<E = never>(
    id: string,
    decide: (task: Detailed) => Effect.Effect<Change | undefined, E>
  ): Effect.Effect<Detailed | undefined, E | Overloaded> {
    const store = this.#store
    const changing = Effect.gen({ self: this }, function* () {
      const old = yield* store.get(id, true)
      if (!isKept(old)) return undefined
      const change = yield* decide(old)
      if (change === undefined) return undefined
      const { entries = [], ...fields } = change
      const task = stamped(old, { ...old, ...fields })
      const isDue = task.round > old.round
      if (isDue) yield* this.#mayWork(task)
      yield* store.put(task, entries)
      if (isDue) yield* this.#schedule(task)
      return task
    })
    return Effect.tap(this.#reach(store.transaction(changing)), (task) =>
      Effect.sync(() => task && this.watch.tell(id, task))
    )
  }

  /** A round that has come cannot be refused. The next task is, if there is no room left. */
  chargeRound({ owner }: Task): Effect.Effect<void, never, Scope.Scope> {
    const lease = this.#rounds.lease(owner)
    return Effect.acquireRelease(
      Effect.sync(() => lease.set(roundBytes)),
      () => Effect.sync(() => inBackground(later(() => lease.release(), lingerMillis)))
    )
  }

  #mayWork({ owner }: Task): Effect.Effect<void, unknown> {
    const { bounds } = this
    if (!this.#rounds.lease(owner).makeRoom(roundBytes)) return reject(tasksFull())
    return Effect.flatMap(this.#store.countWorking(owner), ({ all, own }) =>
      fits(bounds.maxWorking, all, own) ? Effect.void : full("too many tasks are working", "maxWorking", bounds)
    )
  }

  /** Refusals pass. Any other failure is the database's, and its text is for the log alone. */
  #reach<A>(effect: Effect.Effect<A, unknown>): Effect.Effect<A, Overloaded> {
    const watched = Effect.suspend(() => {
      const safeUntil = Date.now() + leaseMillis - renewalMillis
      return Effect.tap(effect, () => Effect.sync(() => Date.now() > safeUntil && (this.#stalledAt = Date.now())))
    })
    return Effect.catchCause(Effect.withTracerEnabled(Effect.timeout(watched, patienceMillis), false), (cause) => {
      if (disclose(cause) !== undefined) return Effect.failCause(cause as Cause.Cause<Overloaded>)
      this.#stalledAt = Date.now()
      const away = reject(new Away({ reason: "the database of tasks cannot be reached" }))
      if (Cause.hasInterruptsOnly(cause) || Date.now() - this.#loggedAt < patienceMillis) return away
      this.#loggedAt = Date.now()
      return Effect.andThen(logCause("The database of tasks failed", cause), away)
    })
  }
}

const isKept = <T extends Task>(task: T | undefined): task is T => task !== undefined && task.expiresAt > Date.now()

const stamped = (old: Detailed, task: Detailed): Detailed =>
  task.status === old.status && task.message === old.message && task.detail === old.detail
    ? task
    : { ...task, version: old.version + 1, updatedAt: Math.max(old.updatedAt, Date.now()) }
