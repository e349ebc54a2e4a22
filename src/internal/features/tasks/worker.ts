/** Takes a round of a task that the cluster has given to this node, and decides when, and whether, it runs. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { ServerFault } from "../../base/errors.ts"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import type { ServerCore } from "../../server/core.ts"
import { Admission, NodeSlots } from "./admission.ts"
import { type Change, failedWith } from "./changes.ts"
import type { Ledger } from "./ledger.ts"
import { TaskRun } from "./run.ts"
import { taskIn } from "./spec.ts"
import { isWorking, shelfFor, type Task } from "./store.ts"

/**
 * After this many crashes in a row a task is a suspect, and runs beside no other suspect, so that any more crashes tell them
 * apart. Two are common without a culprit, as when a deploy and its rollback both kill their nodes.
 */
const crashesToSuspect = 3
const crashesToFail = 5

/** How long a server that is starting gets to register a task's tool. */
const toolGraceMillis = 1000
const toolPollMillis = 250
const attemptMillis = 100

const gaveUp = new ServerFault({
  message: `The task was given up, because its process ended ${crashesToFail} times in a row while it ran`
})

export class Worker {
  readonly #core: ServerCore
  readonly #ledger: Ledger
  readonly #node: string
  readonly #slots: NodeSlots
  /** By task, the run that has not wholly ended. A promise that ignores its signal outlasts its interruption. */
  readonly #admissions = new Map<string, Admission>()
  /** The tools that tasks have lacked, so that each is logged once. */
  readonly #missing = new Set<string>()

  constructor(core: ServerCore, ledger: Ledger, node: string) {
    this.#core = core
    this.#ledger = ledger
    this.#node = node
    this.#slots = new NodeSlots(ledger.bounds.maxRunning, core.memory)
  }

  /**
   * Only the stored task says that a round is over. A run may end without that, as when a node that has woken from a pause begins
   * another. The node that has the task then runs it again, and the other waits in `untilHere` until the cluster interrupts it.
   */
  work(id: string, round: number, untilHere: Effect.Effect<void>): Effect.Effect<void> {
    return Effect.flatMap(this.#attempt(id, round, untilHere), (isOver) =>
      isOver ? Effect.void : Effect.delay(this.work(id, round, untilHere), attemptMillis)
    )
  }

  /** Gives this node the tasks that wait for a tool which it has. */
  get adopt(): Effect.Effect<void, unknown> {
    const ledger = this.#ledger
    const resuming = (task: Task): Effect.Effect<Change | undefined> =>
      Effect.succeed(
        task.status === "working" && task.lacksTool
          ? { lacksTool: undefined, message: undefined, round: task.round + 1, misses: (task.misses ?? 0) + 1 }
          : undefined
      )
    return Effect.gen({ self: this }, function* () {
      const tools = [...this.#core.catalog.collections.tools.values()].filter(({ options }) => taskIn(options))
      if (tools.length === 0) return
      const [tasks] = yield* ledger.page(tools.map(({ key }) => shelfFor(key)))
      for (const task of tasks) yield* ledger.change(task.id, resuming, task, true)
    })
  }

  /** Gives whether the round is known to be over. The cluster may deliver one again after it has ended. */
  #attempt(id: string, round: number, untilHere: Effect.Effect<void>): Effect.Effect<boolean> {
    const ledger = this.#ledger
    const isDue = (task: Task | undefined): task is Task =>
      task !== undefined && isWorking(task) && task.round === round

    return Effect.gen({ self: this }, function* () {
      const [found] = yield* ledger.persistently(ledger.find([id]))
      if (!isDue(found)) return true
      const changeIfDue = (change: (task: Task) => Change): ReturnType<Ledger["change"]> => {
        const decide = (task: Task): Effect.Effect<Change | undefined> =>
          Effect.succeed(isDue(task) ? change(task) : undefined)
        return ledger.persistently(Effect.andThen(untilHere, ledger.change(id, decide, found)))
      }
      const crashes = found.crashes + (found.node === undefined || found.node === this.#node ? 0 : 1)
      if (crashes >= crashesToFail)
        return yield* Effect.as(
          changeIfDue(() => failedWith(gaveUp)),
          false
        )
      yield* ledger.chargeRound(found)
      const tool = yield* this.#toolNamed(found.tool)
      if (tool === undefined) {
        const message = `Waiting for a server that has the tool ${found.tool}`
        return yield* Effect.as(
          changeIfDue(() => ({ lacksTool: true, message, node: undefined, crashes })),
          false
        )
      }

      let run: TaskRun | undefined
      const over = Deferred.makeUnsafe<undefined>()
      yield* ledger.watch.add(id, (task) => {
        if (task !== undefined && task.version < found.version) return
        if (!isDue(task)) Deferred.doneUnsafe(over, Exit.succeed(undefined))
        run?.heed(task)
      })
      const admission = yield* Effect.raceFirst(Deferred.await(over), this.#admit(found, tool, crashes))
      if (admission === undefined) return false
      const task = yield* changeIfDue(({ run: runs }) => ({ run: runs + 1, node: this.#node, crashes }))
      if (task === undefined) return false
      run = new TaskRun({ core: this.#core, ledger, tool, admission, untilHere }, task)
      yield* run.toEnd
      return run.hasEndedRound
    }).pipe(Effect.scoped, Effect.orDie)
  }

  #admit(task: Task, tool: ToolEntry, crashes: number) {
    const { id } = task
    return Effect.gen({ self: this }, function* () {
      const earlier = this.#admissions.get(id)
      if (earlier !== undefined) yield* earlier.ended.await
      const admission = new Admission(this.#core, this.#slots, tool.gate, task, () => this.#admissions.delete(id))
      yield* Effect.acquireRelease(
        Effect.sync(() => this.#admissions.set(id, admission)),
        () => Effect.sync(() => admission.end())
      )
      if (crashes >= crashesToSuspect) this.#slots.suspects.add(admission)
      yield* admission.wait()
      return admission
    })
  }

  /** During a deploy, a node gets tasks of tools that only older or newer nodes have. */
  #toolNamed(name: string): Effect.Effect<ToolEntry | undefined> {
    return Effect.gen({ self: this }, function* () {
      for (let waited = 0; ; waited += toolPollMillis) {
        const tool = this.#core.catalog.collections.tools.get(name)
        if (tool !== undefined || this.#missing.has(name)) return tool
        if (waited >= toolGraceMillis) break
        yield* Effect.sleep(toolPollMillis)
      }
      this.#missing.add(name)
      yield* Effect.logWarning(`Tasks of the tool ${name}, which this node lacks, wait a day for a node that has it`)
      return undefined
    })
  }
}
