/** Makes, reads and changes tasks. The store decides a task's status; the cluster only gets it run. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { Overloaded, type WireError } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { ServerFault } from "../../base/errors.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { inBackground, later } from "../../base/platform.ts"
import { disclose, logCause, reject } from "../../dispatch/failure.ts"
import type { Memory } from "../../limits/memory.ts"
import type { Pool } from "../../limits/pool.ts"
import { Census } from "./census.ts"
import { applied, type Change } from "./changes.ts"
import { poolForTasks } from "./memory.ts"
import type { Bounds } from "./settings.ts"
import { type Detailed, type Entry, hasEnded, type Store, type Task, tasksFull } from "./store.ts"
import { Watch } from "./watch.ts"

/** The database failed, or did not answer in time. */
class Away extends Overloaded {}

export const isAway = (error: unknown): boolean => error instanceof Away

const patienceMillis = 5000
/** What the cluster holds for a round that it has given to this node, and for how long after that has ended. */
const roundBytes = 35 * KiB
const lingerMillis = 5100

/** The SQLSTATE of a failure of PostgreSQL, however it was wrapped. */
const sqlStateIn = (error: unknown, depth = 0): string => {
  const { code, cause } = objectOrEmpty(error)
  if (typeof code === "string" && /^\d[\dA-Z]{4}$/.test(code)) return code
  return cause === undefined || depth === 8 ? "" : sqlStateIn(cause, depth + 1)
}

/** A database whose default isolation is stricter than `read committed` fails a statement that meets another. */
const isConflict = (cause: Cause.Cause<unknown>): boolean => sqlStateIn(Cause.squash(cause)).startsWith("40")

/** The error for data that the database would refuse however often it was sent. */
const refusalIn = (cause: Cause.Cause<unknown>): ServerFault | undefined => {
  const state = sqlStateIn(Cause.squash(cause))
  if (!/^(?:22|54)/.test(state)) return undefined
  const reason = state === "22P05" ? "its encoding lacks a character of this text, and should be UTF8" : "see the log"
  return new ServerFault({ message: `The database of tasks refuses the data (SQLSTATE ${state}): ${reason}` })
}

/** Does not wait for the operation to unwind: a transaction's `BEGIN` or `ROLLBACK` cannot be interrupted, and may get no reply. */
const withDeadline = <A>(operation: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
  Effect.acquireUseRelease(
    Effect.forkDetach(operation, { startImmediately: true }),
    (fiber) => fiber.pollUnsafe() ?? Effect.timeout(Fiber.join(fiber), patienceMillis),
    (fiber) => Effect.sync(() => fiber.interruptUnsafe())
  )

export interface Setting {
  readonly store: Store
  readonly bounds: Bounds
  readonly memory: Memory
  /** The engine's own, so that no statement joins a transaction of the application, or follows its test clock. */
  readonly services: Context.Context<never>
  /** Has the task's round run: with `isAwaitedHere`, on this node if that can be. */
  readonly schedule: (task: Task, isAwaitedHere: boolean) => Effect.Effect<void>
  /** Hears once of each task that this node ends. A process that has no server leaves that to one that has. */
  readonly ended: ((task: Detailed) => Effect.Effect<void>) | undefined
}

export class Ledger {
  readonly watch: Watch = new Watch()
  readonly bounds: Bounds
  /** The most that one run may take for working. */
  readonly maxPrice: number
  readonly #setting: Setting
  readonly #store: Store
  readonly #census: Census
  readonly #rounds: Pool
  #loggedAt = Number.NEGATIVE_INFINITY

  constructor(setting: Setting) {
    this.#setting = setting
    this.#store = setting.store
    this.#census = new Census(setting.store, setting.bounds)
    this.#rounds = poolForTasks(setting.memory)
    this.maxPrice = setting.memory.maxWorking
    this.bounds = setting.bounds
  }

  create(
    task: Task,
    entries: ReadonlyArray<Entry>,
    resultBytes: number,
    isAwaitedHere: boolean
  ): Effect.Effect<void, WireError> {
    const schedule = this.#setting.schedule(task, isAwaitedHere)
    const inserting = Effect.suspend(() => this.#store.insert(task, { entries, schedule }, resultBytes))
    // Only the reply to the commit may have been lost, and a caller who was refused would start the task again.
    const unlessStored = (cause: Cause.Cause<unknown>): Effect.Effect<void, unknown> =>
      Effect.flatMap(this.#store.find([task.id]), ([found]) => (found ? Effect.void : Effect.failCause(cause)))
    return this.#reach(this.#admit(task, true, Effect.catchCause(inserting, unlessStored)))
  }

  /** A task that has expired is gone, whether or not it has been deleted yet. */
  get(id: string): Effect.Effect<Detailed | undefined, WireError> {
    return Effect.map(this.#reach(this.#store.get(id)), (task) => (isKept(task) ? task : undefined))
  }

  find(ids: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<Task>, WireError> {
    if (ids.length === 0) return Effect.succeed([])
    return Effect.map(this.#reach(this.#store.find(ids)), (tasks) => tasks.filter(isKept))
  }

  /** A batch of tasks, and the `afterId` of the next. It is undefined after the last. */
  page(
    shelves: ReadonlyArray<string> | undefined,
    afterId = ""
  ): Effect.Effect<[ReadonlyArray<Task>, string | undefined], WireError> {
    return Effect.map(this.#reach(this.#store.page(shelves, afterId)), (all) => [all.filter(isKept), all.at(-1)?.id])
  }

  entries(id: string, key?: string): Effect.Effect<ReadonlyArray<Entry>, WireError> {
    return this.#reach(this.#store.entries(id, key))
  }

  /**
   * Gives the changed task, or nothing if it is gone or `decide` leaves it alone. If another has changed the task meanwhile,
   * `decide` is called again. `known` is the task as it was last read or written, which saves a read.
   */
  change(
    id: string,
    decide: (task: Detailed) => Effect.Effect<Change | undefined, unknown>,
    known?: Detailed,
    isAwaitedHere = false
  ): Effect.Effect<Detailed | undefined, WireError> {
    const changing = Effect.gen({ self: this }, function* () {
      for (let old = known ?? (yield* this.#store.get(id)); isKept(old); old = yield* this.#store.get(id)) {
        const change = yield* decide(old)
        if (change === undefined) return undefined
        const { entries = [], ...fields } = change
        const { ended } = this.#setting
        const isReported = ended !== undefined && hasEnded({ ...old, ...fields })
        const task = applied(old, isReported ? { ...fields, heading: undefined } : fields)
        const schedule = task.round > old.round ? this.#setting.schedule(task, isAwaitedHere) : undefined
        const read = old
        const writing = Effect.suspend(() => this.#store.replace(read, task, { entries, schedule }))
        if (!(yield* schedule === undefined ? writing : this.#admit(task, false, writing))) continue
        const { heading } = old
        if (isReported && (!hasEnded(old) || heading !== undefined)) yield* ended({ ...task, heading })
        return task
      }
    })
    return Effect.tap(this.#reach(changing), (task) => Effect.sync(() => task && this.watch.tell(id, task)))
  }

  delivered(id: string): void {
    this.#store.delivered?.(id)
  }

  /** Tries again for as long as the database is away. */
  persistently<A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    const retrying = Effect.retry(effect, { while: isAway, schedule: Schedule.jittered(Schedule.spaced(500)) })
    return Effect.setContext(retrying, this.#setting.services)
  }

  /** A round that has come cannot be refused. The next task is, if there is no room left. */
  chargeRound({ owner }: Task): Effect.Effect<void, never, Scope.Scope> {
    const lease = this.#rounds.lease(owner)
    return Effect.acquireRelease(
      Effect.sync(() => lease.set(roundBytes)),
      () => Effect.sync(() => inBackground(later(() => lease.release(), lingerMillis)))
    )
  }

  #admit<A>({ owner }: Task, isNew: boolean, write: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> {
    return Effect.suspend(() =>
      this.#rounds.lease(owner).makeRoom(roundBytes) ? this.#census.admit({ owner, isNew }, write) : reject(tasksFull())
    )
  }

  /** Refusals pass. Any other failure is the database's, and its text is for the log alone. */
  #reach<A>(effect: Effect.Effect<A, unknown>): Effect.Effect<A, WireError> {
    const trying: Effect.Effect<A, unknown> = Effect.catchCause(effect, (cause) =>
      isConflict(cause) ? Effect.delay(trying, 10 * Math.random()) : Effect.failCause(cause)
    )
    const reaching = Effect.catchCause(withDeadline(trying), (cause) => {
      if (disclose(cause) !== undefined) return Effect.failCause(cause as Cause.Cause<WireError>)
      const failure = reject(refusalIn(cause) ?? new Away({ reason: "the database of tasks cannot be reached" }))
      if (Cause.hasInterruptsOnly(cause) || performance.now() - this.#loggedAt < patienceMillis) return failure
      this.#loggedAt = performance.now()
      return Effect.andThen(logCause("The database of tasks failed", cause), failure)
    })
    return Effect.setContext(reaching, this.#setting.services)
  }
}

const isKept = <T extends Task>(task: T | undefined): task is T => task !== undefined && task.expiresAt > Date.now()
