/** Takes a round of a task that the cluster has given to this node, and decides when, and whether, it runs. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import { type Gate, Semaphore } from "../../limits/gate.ts"
import { ServerFault } from "../../base/errors.ts"
import type { ServerCore } from "../../server/core.ts"
import { Admission, NodeSlots } from "./admission.ts"
import { type Change, type Ledger, persistently } from "./ledger.ts"
import { failedWith, TaskRun } from "./run.ts"
import type { Task } from "./store.ts"

/** After this many crashes in a row a task runs alone, so that any more are its own. */
const crashesToIsolate = 2
const crashesToFail = 4

const toolPollMillis = 250

const gaveUp = new ServerFault({
  message: `The task was given up, because its process ended ${crashesToFail} times in a row while it ran`
})

export class Worker {
  readonly #core: ServerCore
  readonly #ledger: Ledger
  readonly #node: string
  readonly #slots: NodeSlots
  /** For the tools that have `concurrency`. With the tool's own gate, a running task would hold up the call that makes the next. */
  readonly #toolSlots = new WeakMap<ToolEntry, Gate>()
  /** The tools that tasks have been waiting for, so that each is logged once. */
  readonly #missing = new Set<string>()

  constructor(core: ServerCore, ledger: Ledger, node: string) {
    const { maxRunning } = ledger.bounds
    this.#core = core
    this.#ledger = ledger
    this.#node = node
    this.#slots = new NodeSlots(maxRunning, core.memory)
  }

  /** The cluster may deliver a round again after it has ended, so the stored task is what decides. */
  work(id: string, round: number, isHere: () => boolean): Effect.Effect<void> {
    const ledger = this.#ledger
    const isDue = (task: Task | undefined): task is Task => task?.status === "working" && task.round === round
    const changeIfDue = (change: (task: Task) => Change): Effect.Effect<Task | undefined> =>
      Effect.orDie(persistently(ledger.change(id, (task) => Effect.succeed(isDue(task) ? change(task) : undefined))))

    return Effect.gen({ self: this }, function* () {
      const [found] = yield* Effect.orDie(persistently(ledger.find([id])))
      if (!isDue(found)) return
      yield* ledger.chargeRound(found)
      const crashes = found.crashes + (found.node === undefined || found.node === this.#node ? 0 : 1)
      if (crashes >= crashesToFail) {
        yield* Effect.logError(`${gaveUp.message} (tool ${found.tool})`)
        return yield* Effect.asVoid(changeIfDue(() => failedWith(gaveUp)))
      }

      let run: TaskRun | undefined
      const over = Deferred.makeUnsafe<undefined>()
      yield* ledger.watch.add(id, (task) => {
        if (task !== undefined && (task.version < found.version || isDue(task))) return
        Deferred.doneUnsafe(over, Exit.succeed(undefined))
        run?.stop(task === undefined ? "timed out" : "cancelled")
      })
      const admission = this.#admit(found, crashes >= crashesToIsolate)
      const admitted = yield* Effect.raceFirst(Deferred.await(over), admission)
      if (admitted === undefined) return
      if (!isHere()) return yield* Effect.never
      const task = yield* changeIfDue(({ run: runs }) => ({ run: runs + 1, node: this.#node, crashes }))
      if (task === undefined) return
      run = new TaskRun({ core: this.#core, ledger, isHere, ...admitted }, task)
      yield* run.toEnd
    }).pipe(Effect.scoped)
  }

  #admit(task: Task, alone: boolean) {
    return Effect.gen({ self: this }, function* () {
      const tool = yield* this.#toolNamed(task.tool)
      if (tool.gate instanceof Semaphore && !this.#toolSlots.has(tool)) {
        this.#toolSlots.set(tool, new Semaphore(tool.gate.slots))
      }
      const admission = new Admission(this.#core, this.#slots, this.#toolSlots.get(tool), task)
      yield* Effect.addFinalizer(() => Effect.sync(() => admission.end()))
      if (alone) this.#slots.alone.add(admission)
      yield* admission.wait()
      return { tool, admission }
    })
  }

  /** During a deploy, an old node gets tasks of tools that only the new ones have. They move on when it stops. */
  #toolNamed(name: string): Effect.Effect<ToolEntry> {
    return Effect.gen({ self: this }, function* () {
      for (let waited = 0; ; waited += toolPollMillis) {
        const tool = this.#core.catalog.collections.tools.get(name)
        if (tool !== undefined) return tool
        // A server that is starting may be about to register it.
        if (waited >= 1000 && !this.#missing.has(name)) {
          this.#missing.add(name)
          yield* Effect.logWarning(`Tasks of the tool ${name}, which this node lacks, wait for a node that has it`)
        }
        yield* Effect.sleep(toolPollMillis)
      }
    })
  }
}
