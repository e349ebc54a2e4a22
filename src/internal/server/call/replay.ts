/** One run of a handler that ends at an open question, and runs again from the top with its answers and finished steps. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { OutputLimit, Overloaded } from "../../../Errors.ts"
import { maxAsks } from "../../base/bounds.ts"
import { canonical, isAbsent, type JsonObject, quote } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { digest } from "../../base/platform.ts"
import { reject } from "../../dispatch/failure.ts"
import { Gathering } from "../../dispatch/gathering.ts"
import type { Question } from "./questions.ts"

export type Asked = readonly [key: string, hash: string, answer?: unknown]

/** A question that has no answer yet. */
export interface Open {
  /** The key that the handler gave. */
  readonly name: string
  /** The key that the client sees. It depends on the order in which asks arrive, which may differ in the next run. */
  readonly key: string
  readonly hash: string
  readonly request: JsonObject
}

/** There is no room to keep a step. */
export class StepLimit extends OutputLimit {
  readonly #message: string

  constructor(message: string, value: number) {
    super({ limit: "maxOutputBytes", value })
    this.#message = message
  }

  override get message(): string {
    return this.#message
  }
}

const InStep = Context.Reference("sluice-mcp/InStep", { defaultValue: () => false })

/** A finished step is skipped, so the questions after it would get the keys, and the answers, of those inside it. */
export const askInStep = (): Mistake => new Mistake("Ask cannot be used during a step; ask before it or after it")

export const misplacedAsk = (fiber: Fiber.Fiber<unknown, unknown>): Mistake | undefined => {
  if (Context.get(fiber.context, InStep)) return askInStep()
  // Only an interruption ends the wait for a client that never answers, so the ask would wait there for good.
  const isStuck = "interruptible" in fiber && fiber.interruptible === false
  return isStuck ? new Mistake("Ask cannot be used in an uninterruptible region") : undefined
}

/** Where Effect's SQL clients note the transaction that is open. It is matched by its key, so that none of them is loaded. */
const OpenTransaction = Context.Reference<unknown>("effect/sql/CurrentTransactionService", {
  defaultValue: () => undefined
})

/** A transaction around a step may roll back after the step has been recorded, and the next run would then skip its work. */
export const misplacedStep: Effect.Effect<void> = Effect.flatMap(OpenTransaction, (transaction) =>
  transaction === undefined
    ? Effect.void
    : Effect.die(
        new Mistake(
          "A step cannot run inside a transaction that began outside it, since its record could outlive its work. " +
            "Begin the transaction inside the step. Middleware can tell a task's run by call.task"
        )
      )
)

const usedTwice = (name: string): Mistake =>
  new Mistake(
    `The step name ${quote(name)} is used twice; give each step a name of its own. ` +
      "A retry must wrap exactly one step, or it comes back to one that has finished"
  )

const askedTwice = (name: string): Mistake =>
  new Mistake(
    `The same question is open twice under the key ${quote(name)}, so its answers could be swapped; give each a key of its own`
  )

/** A subclass says where the answers and the steps are kept between runs. */
export abstract class Replay {
  protected readonly answered: Array<Asked> = []
  /** The run is not suspended in the middle of a step, or while a question is not ready yet. */
  readonly #gathering = new Gathering(() => this.#suspend())
  readonly #open = new Map<string, Open & { readonly fail: (error: OutputLimit) => void }>()
  /** The steps of this run that are running or have finished. */
  protected stepNames: Set<string> = new Set()
  #clock: Clock.Clock | undefined

  /** Whether it is a mistake to have two questions open that have the same name and hash. */
  protected abstract get refusesTwins(): boolean
  /** Goes by the name and the hash. A question that is asked several times gets its answers in order. */
  protected abstract takeAnswer(question: Open): unknown
  protected abstract resultOfStep(name: string): string | undefined
  /** Runs a step that has not finished before, and keeps its result. */
  protected abstract perform<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R>
  /** Ends the run with these questions, or gives the error with which their asks fail. */
  protected abstract suspend(open: ReadonlyArray<Open>, now: number): OutputLimit | undefined

  /** The question with its answer. If there is none yet, the fiber is parked until the run is suspended. */
  ask<A, E>(name: string, prepare: Effect.Effect<Question<A>, E>): Effect.Effect<[Question<A>, unknown], unknown> {
    const key = this.#gathering.keyFor(name)
    return Clock.clockWith((clock) =>
      Effect.flatMap(this.#gathering.after(prepare), (question) => {
        const request = { method: question.method, params: question.params }
        const hash = digest(canonical(request))
        const open = { name, key, hash, request }
        const answer = this.takeAnswer(open)
        if (isAbsent(answer)) return this.#park(open, clock)
        this.answered.push([key, hash, answer])
        return Effect.succeed([question, answer])
      })
    )
  }

  /** A step that fails has not finished, so it may be tried again under the same name. */
  step<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R> {
    return Effect.suspend(() => {
      if (typeof name !== "string") return Effect.die(new Mistake("A step takes its name first"))
      if (this.stepNames.has(name)) return Effect.die(usedTwice(name))
      this.stepNames.add(name)
      const result = this.resultOfStep(name)
      if (result !== undefined) return Effect.succeed(result)
      const performed = this.#gathering.after(this.perform(name, Effect.provideService(work, InStep, true)))
      return Effect.onError(performed, () => Effect.sync(() => this.stepNames.delete(name)))
    })
  }

  #park(question: Open, clock: Clock.Clock): Effect.Effect<never, OutputLimit | Overloaded> {
    return Effect.callback<never, OutputLimit | Overloaded>((wake) => {
      if (this.#open.size >= maxAsks) {
        return wake(reject(new Overloaded({ reason: `too many questions at once (${maxAsks})` })))
      }
      const isTwin = ({ name, hash }: Open): boolean => name === question.name && hash === question.hash
      if (this.refusesTwins && [...this.#open.values()].some(isTwin)) return wake(Effect.die(askedTwice(question.name)))
      this.#open.set(question.key, { ...question, fail: (error) => wake(reject(error)) })
      this.#clock = clock
      this.#gathering.sendSoon()
      return Effect.sync(() => this.#open.delete(question.key))
    })
  }

  #suspend(): void {
    if (this.#open.size === 0) return
    const parked = [...this.#open.values()]
    const error = this.suspend(parked, this.#clock!.currentTimeMillisUnsafe())
    if (error === undefined) return
    this.#open.clear()
    for (const { fail } of parked) fail(error)
  }
}

/** What is left of an `A` once it has been stored as JSON. A `Date`, for one, comes back as a string. */
export type Stored<A> = A extends string | number | boolean | null | undefined | void
  ? A
  : A extends { toJSON(): infer Json }
    ? Json
    : A extends bigint | symbol | ((...args: never) => unknown) | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
      ? never
      : A extends object
        ? { [Key in keyof A]: Stored<A[Key]> }
        : A

/** JSON would turn a `Set`, a `Map`, an `Error` and their kind into `{}`, and `NaN` into `null`. */
const unlessLost = (_: string, value: unknown): unknown => {
  const isObject = typeof value === "object" && value !== null
  const kind = isObject ? Object.prototype.toString.call(value).slice("[object ".length, -1) : undefined
  if (isObject ? kind === "Object" || kind === "Array" : typeof value !== "number" || Number.isFinite(value))
    return value
  const what = kind === undefined ? String(value) : `a value of the type ${kind}`
  throw new Mistake(`The result of a step or of task.before is stored as JSON, which cannot hold ${what}`)
}

/** JSON, or no text at all for `undefined`. */
export const toStored = (value: unknown): string => JSON.stringify(value, unlessLost) ?? ""

export const fromStored = (text: string): unknown => (text === "" ? undefined : JSON.parse(text))
