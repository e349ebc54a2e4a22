/** One run of a task's handler: from the top to its result, its next questions, or its interruption. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Semaphore from "effect/Semaphore"
import { Overloaded, TimedOut, type WireError } from "../../../Errors.ts"
import { runTool, runWith } from "../../server/methods/tools.ts"
import { StepLimit } from "../../server/call/replay.ts"
import { ServerFault } from "../../base/errors.ts"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import type { Interruption } from "../../dispatch/contract.ts"
import { conceal, disclose, forCall, logCause, reject } from "../../dispatch/failure.ts"
import type { ServerCore } from "../../server/core.ts"
import { type Admission, priceOfRun } from "./admission.ts"
import { forkApart } from "./apart.ts"
import { checkOutcome } from "./afterwards.ts"
import { atRest, type Change, completedWith, failedWith } from "./changes.ts"
import { isAway, type Ledger } from "./ledger.ts"
import { TaskPort } from "./port.ts"
import { type Entry, sizeOf, type Task } from "./store.ts"
import { traceRun } from "./telemetry.ts"

const progressMillis = 250
/** How long a node that gives up a task waits for the finalizers of its handler. */
const unwindMillis = 5000

/** Not `Overloaded`, which tells a client to try again. */
const notKept = (): ServerFault =>
  new ServerFault({
    message:
      "The tool did run, in whole or in part, but the memory for tasks is too full to keep what it gave. Do not repeat the call"
  })

const tooCostly = (): ServerFault =>
  new ServerFault({ message: "The task's arguments, steps and answers need more than half of limits.memory" })

export interface Setting {
  readonly core: ServerCore
  readonly ledger: Ledger
  readonly tool: ToolEntry
  readonly admission: Admission
  /** Waits for as long as the task is moving to another node, or may have moved. */
  readonly untilHere: Effect.Effect<void>
}

/** Only what a client may be told is stored. The rest goes to the log. */
const failedBy = (
  { id, tool }: Task,
  port: TaskPort | undefined,
  cause: Cause.Cause<unknown>
): Effect.Effect<Change> => {
  const disclosed = disclose(cause)
  const [error, log] =
    disclosed === undefined
      ? conceal(`the task ${id} of ${tool}`, cause, ...(port?.secrets ?? []))
      : [disclosed, Effect.void]
  return Effect.as(port ? forCall(port, log) : log, failedWith(error))
}

export class TaskRun {
  readonly #setting: Setting
  /** As this run last wrote it, which saves reading it before the next write. */
  #task: Task
  readonly #writing = Semaphore.makeUnsafe(1)
  /** Completes, with what is to be stored, if the run is to end before its handler does. */
  readonly #stopped = Deferred.makeUnsafe<Change | undefined>()
  readonly #reported = Latch.makeUnsafe()
  #port: TaskPort | undefined
  /** Ends when a handler that was interrupted has ended. */
  #unwinding: Fiber.Fiber<void> | undefined
  #progress: Change = {}
  #stoppedBy: WireError | undefined
  /** Finished steps, and those that are running. */
  #steps: number
  #finishedSteps: number
  #bytes: number

  constructor(setting: Setting, task: Task) {
    this.#setting = setting
    this.#task = task
    this.#steps = this.#finishedSteps = task.steps
    this.#bytes = task.bytes
  }

  /** Whether it has stored the task's end, or its questions. */
  get hasEndedRound(): boolean {
    return this.#task.status !== "working"
  }

  /** Runs the handler, and stores how that ended. */
  get toEnd(): Effect.Effect<void> {
    const store = (change: Change | undefined): Effect.Effect<void, unknown> =>
      change === undefined ? Effect.void : this.#write(change)
    return Effect.uninterruptibleMask((restore) => Effect.flatMap(restore(Effect.scoped(this.#outcome())), store)).pipe(
      Effect.catchCause((cause) =>
        Cause.hasInterrupts(cause) ? Effect.interrupt : Effect.flatMap(failedBy(this.#task, this.#port, cause), store)
      ),
      // A node that stops cleanly takes its name off the task, or the next run would count that as a crash.
      Effect.onInterrupt(() => Effect.ignore(this.#tryToWrite({ node: undefined }))),
      Effect.onInterrupt(() =>
        this.#unwinding ? Effect.timeoutOption(Fiber.await(this.#unwinding), unwindMillis) : Effect.void
      ),
      Effect.orDie
    )
  }

  /** Stops the run if the task, which another may have changed, is no longer this run's to write. */
  heed(task: Task | undefined): boolean {
    const { run, round } = this.#task
    if (task?.status === "working" && task.round === round && task.run <= run) return true
    const isGoingOn = task !== undefined && task.status !== "cancelled"
    this.#stop(isGoingOn ? "suspended" : task === undefined ? "timed out" : "cancelled")
    return false
  }

  /** Interrupts the handler. With no `change`, nothing more is stored. */
  #stop(why: Interruption, change?: Change): void {
    if (this.#port !== undefined) this.#port.interruption ??= why
    Deferred.doneUnsafe(this.#stopped, Exit.succeed(change))
  }

  #outcome() {
    return Effect.gen({ self: this }, function* () {
      const { core, ledger, tool } = this.#setting
      const { id } = this.#task
      const entries = yield* this.#entries()
      // It has just been cancelled, or has expired.
      if (entries.length === 0 || Deferred.isDoneUnsafe(this.#stopped)) return undefined
      const port = (this.#port = new TaskPort(this.#task, entries, {
        maxOutputBytes: (tool.limits ?? core.config.limits).maxOutputBytes,
        maxDepth: core.limits.maxDepth,
        audience: () => ledger.watch.audienceOf(id),
        progress: (change) => {
          this.#progress = change
          this.#reported.openUnsafe()
        },
        perform: (key, work) => this.#perform(key, work),
        suspend: (detail) =>
          this.#stop("suspended", { ...atRest, status: "input_required", detail, message: this.#port?.complaint })
      }))
      yield* Effect.forkScoped(this.#storeProgress())
      if (tool.timeout !== undefined) {
        const error = new TimedOut({ limit: "timeout", value: tool.timeout })
        const timeOut = (): void => this.#stop("timed out", failedWith((this.#stoppedBy = error)))
        yield* Effect.forkScoped(Effect.map(Effect.sleep(tool.timeout), timeOut))
      }
      const handler = yield* Effect.suspend(() =>
        runTool(core, tool, port, () => runWith(core, tool, port, port.parseArguments()))
      ).pipe(
        Effect.flatMap(checkOutcome),
        (run) => traceRun(port, () => this.#stoppedBy, run),
        Effect.setContext(core.contextFor(Context.empty())),
        forkApart,
        (fork) => Effect.acquireRelease(fork, (fiber) => this.#interrupt(fiber, port))
      )
      const ended = Effect.flatMap(Fiber.await(handler), (exit) =>
        Exit.isSuccess(exit)
          ? Effect.succeed(completedWith(exit.value, port.verdict))
          : failedBy(this.#task, port, exit.cause)
      )
      return yield* Effect.raceFirst(Deferred.await(this.#stopped), ended)
    })
  }

  /** If they cost more than was guessed, the run lets go of them, and waits for that much. */
  #entries(): Effect.Effect<ReadonlyArray<Entry>, unknown> {
    const { ledger, admission } = this.#setting
    return Effect.flatMap(ledger.persistently(ledger.entries(this.#task.id)), (entries) => {
      const price = priceOfRun(entries)
      if (price <= admission.price) return Effect.succeed(entries)
      return price > ledger.maxPrice ? reject(tooCostly()) : this.#entriesFor(price)
    })
  }

  #entriesFor(price: number): Effect.Effect<ReadonlyArray<Entry>, unknown> {
    const admitted = Effect.andThen(this.#setting.admission.wait(price), () => this.#entries())
    return Effect.raceFirst(Effect.as(Deferred.await(this.#stopped), []), admitted)
  }

  /** Does not wait: a promise that ignores its signal keeps the slot until it settles, and holds up nothing else. */
  #interrupt(handler: Fiber.Fiber<unknown, unknown>, port: TaskPort): Effect.Effect<void> {
    if (handler.pollUnsafe() !== undefined) return Effect.void
    // If nothing else has stopped it, the task is leaving this node, and will run again.
    const why = (port.interruption ??= "suspended")
    const { admission } = this.#setting
    admission.keep()
    handler.addObserver(() => admission.end())
    handler.interruptUnsafe()
    const logged = Effect.flatMap(Fiber.await(handler), (exit) =>
      Exit.isFailure(exit) && Cause.hasDies(exit.cause)
        ? forCall(
            port,
            logCause(
              `A ${why} handler of the task ${port.task.id} of ${port.name} failed`,
              exit.cause,
              ...(port.secrets ?? [])
            )
          )
        : Effect.void
    )
    return Effect.map(Effect.forkDetach(logged), (fiber) => void (this.#unwinding = fiber))
  }

  #perform<E, R>(key: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R> {
    const { ledger, untilHere } = this.#setting
    const { maxSteps } = ledger.bounds
    const performing = Effect.uninterruptibleMask((restore) => {
      // A step that began now would be interrupted, and so would run twice.
      if (Deferred.isDoneUnsafe(this.#stopped)) return restore(Effect.never)
      if (this.#steps >= maxSteps) return pastLimit("maxSteps", maxSteps)
      this.#steps++
      return restore(work).pipe(
        Effect.tap((text) => this.#storeStep([key, text])),
        Effect.onError(() => Effect.sync(() => this.#steps--))
      )
    })
    return Effect.andThen(untilHere, performing)
  }

  #storeStep(entry: Entry): Effect.Effect<void> {
    const { ledger, admission } = this.#setting
    const { maxTaskBytes } = ledger.bounds
    const size = sizeOf([entry])
    if (this.#bytes + size > maxTaskBytes) return pastLimit("maxTaskBytes", maxTaskBytes)
    const change = { entries: [entry], crashes: 0, steps: ++this.#finishedSteps, bytes: (this.#bytes += size) }
    return Effect.map(Effect.orDie(this.#write(change)), () => admission.acquit())
  }

  #storeProgress(): Effect.Effect<never> {
    const store = Effect.suspend(() => {
      this.#reported.closeUnsafe()
      return Effect.ignore(this.#tryToWrite(this.#progress))
    })
    return this.#reported.await.pipe(
      Effect.andThen(store),
      Effect.andThen(Effect.sleep(progressMillis)),
      Effect.forever
    )
  }

  /** What has been done gets one try at being stored, even if the node is stopping. */
  #write(change: Change): Effect.Effect<void, unknown> {
    const write = this.#tryToWrite(change)
    return Effect.catchIf(write, isAway, () => Effect.interruptible(this.#setting.ledger.persistently(write))).pipe(
      Effect.catchIf(
        (error) => error instanceof Overloaded,
        () => reject(notKept())
      )
    )
  }

  #tryToWrite(change: Change): Effect.Effect<void, WireError> {
    const decide = (task: Task): Effect.Effect<Change | undefined> => {
      if (!this.heed(task)) return Effect.undefined
      // Steps that finish together may be stored in any order.
      const steps = Math.max(task.steps, change.steps ?? 0)
      return Effect.succeed({ ...change, steps, bytes: Math.max(task.bytes, change.bytes ?? 0) })
    }
    const written = Effect.suspend(() => this.#setting.ledger.change(this.#task.id, decide, this.#task))
    return this.#writing.withPermit(
      Effect.map(written, (task) => (task === undefined ? this.#stop("timed out") : void (this.#task = task)))
    )
  }
}

const pastLimit = (name: string, value: number): Effect.Effect<never> =>
  Effect.orDie(reject(new StepLimit(`The task exceeds ${name} (${value})`, value)))
