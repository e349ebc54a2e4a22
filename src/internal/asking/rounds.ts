/** Asking in revision 2026-07-28: the call ends with its questions, and runs again with the answers. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { InvalidParams, OutputLimit, Overloaded } from "../../Errors.ts"
import type { Limits } from "../../Limits.ts"
import { maxAsks, stateLifetimeMillis } from "../bounds.ts"
import type { Task } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import { canonical, isAbsent, isObject, type JsonObject, objectOrEmpty, own } from "../json.ts"
import { type Result, resultOf } from "../protocol/messages.ts"
import type { Question } from "../protocol/questions.ts"
import { digest, type Seal } from "./seal.ts"

/** The plaintext of format 1. A question is its key, its hash and, once it has one, its answer. */
interface State {
  readonly expires: number
  readonly round: number
  readonly questions: ReadonlyArray<Asked>
  /** Present once the call has been counted against its tool's rate limit. */
  readonly counted?: true
}
type Asked = readonly [key: string, hash: string, answer?: unknown]

/** State opens only for the caller and the request that it was sealed for. */
const bindingOf = ({ request, source }: Task): string => {
  const { name, uri, arguments: args } = request.reparse()
  return canonical([source.caller ?? null, request.method, name ?? null, uri ?? null, args ?? {}])
}

const invalid = (message: string): Effect.Effect<never, InvalidParams> => reject(new InvalidParams({ message }))

/** The round that a retry continues. */
export const resume = (task: Task, seal: Seal, limits: Limits): Effect.Effect<Round, InvalidParams> =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const { requestState, inputResponses } = task.request.params
    if (!isAbsent(inputResponses) && !isObject(inputResponses)) return invalid('"inputResponses" must be an object')
    const responses = objectOrEmpty(inputResponses)
    if (isAbsent(requestState)) return Effect.succeed(new Round(task, seal, limits, undefined, responses))
    const plaintext = typeof requestState === "string" ? seal.open(requestState, bindingOf(task)) : undefined
    const state = plaintext === undefined ? undefined : (JSON.parse(plaintext) as State)
    if (state === undefined) return invalid("The requestState is not one that this server gave for this request")
    if (now > state.expires) return invalid("The requestState has expired; send the request again without it")
    return Effect.succeed(new Round(task, seal, limits, state, responses))
  })

/** One run of a handler. */
export class Round {
  /** Whether this run has passed its tool's rate limit. */
  counted = false
  readonly #task: Task
  readonly #seal: Seal
  readonly #limits: Limits
  readonly #state: State | undefined
  readonly #responses: JsonObject
  /** The keys given out so far, each with how often it has been asked for. */
  readonly #uses = new Map<string, number>()
  readonly #answered: Array<Asked> = []
  readonly #open = new Map<string, { hash: string; request: JsonObject; fail: (error: OutputLimit) => void }>()
  /** Asks that have begun, and whose question is not ready yet. */
  #preparing = 0
  #timer: NodeJS.Immediate | undefined

  constructor(task: Task, seal: Seal, limits: Limits, state?: State, responses: JsonObject = {}) {
    this.#task = task
    this.#seal = seal
    this.#limits = limits
    this.#state = state
    this.#responses = responses
  }

  get number(): number {
    return this.#state?.round ?? 0
  }

  /** Whether this run goes on with a call that has been counted. A retry that answers nothing is a new call. */
  get continuesCounted(): boolean {
    const isAnsweredNow = ([key, , answer]: Asked): boolean => isAbsent(answer) && !isAbsent(own(this.#responses, key))
    return this.#state?.counted === true && this.#state.questions.some(isAnsweredNow)
  }

  /** The question with its answer. If there is none yet, the fiber is parked until the task is suspended. */
  ask<A, E>(name: string, prepare: Effect.Effect<Question<A>, E>): Effect.Effect<[Question<A>, unknown], unknown> {
    const key = this.#keyFor(name)
    return Clock.clockWith((clock) => {
      const prepared = Effect.acquireUseRelease(
        Effect.sync(() => this.#preparing++),
        () => prepare,
        () =>
          Effect.sync(() => {
            this.#preparing--
            this.#suspendSoon(clock)
          })
      )
      return Effect.flatMap(prepared, (question) => {
        const request = { method: question.method, params: question.params }
        const hash = digest(canonical(request))
        const answer = this.#answerTo(key, hash)
        if (isAbsent(answer)) return this.#park(key, hash, request, clock)
        this.#answered.push([key, hash, answer])
        return Effect.succeed([question, answer])
      })
    })
  }

  /** A key that is used again, as in a loop, names a new question each time. */
  #keyFor(name: string): string {
    const use = (this.#uses.get(name) ?? 0) + 1
    this.#uses.set(name, use)
    return use === 1 ? name : this.#keyFor(`${name}#${use}`)
  }

  #answerTo(key: string, hash: string): unknown {
    if (this.#state === undefined) return own(this.#responses, key)
    const asked = this.#state.questions.find((question) => question[0] === key && question[1] === hash)
    return asked && (asked[2] ?? own(this.#responses, key))
  }

  #park(
    key: string,
    hash: string,
    request: JsonObject,
    clock: Clock.Clock
  ): Effect.Effect<never, OutputLimit | Overloaded> {
    return Effect.callback<never, OutputLimit | Overloaded>((wake) => {
      if (this.#open.size >= maxAsks) {
        return wake(reject(new Overloaded({ reason: `too many questions at once (${maxAsks})` })))
      }
      this.#open.set(key, { hash, request, fail: (error) => wake(reject(error)) })
      this.#suspendSoon(clock)
      return Effect.sync(() => this.#open.delete(key))
    })
  }

  /** Waits two turns of the event loop: fibers forked beside this one start in the first, and may ask too. */
  #suspendSoon(clock: Clock.Clock): void {
    clearImmediate(this.#timer)
    this.#timer = setImmediate(() => {
      this.#timer = setImmediate(() => {
        if (this.#preparing === 0 && this.#open.size > 0) this.#suspend(clock.currentTimeMillisUnsafe())
      })
    })
  }

  #suspend(now: number): void {
    const { maxOutputBytes } = this.#limits
    const result = this.#inputRequired(now)
    if (result.bytes <= maxOutputBytes) return this.#task.suspend(result)
    const parked = [...this.#open.values()]
    this.#open.clear()
    for (const { fail } of parked) fail(new OutputLimit({ limit: "maxOutputBytes", value: maxOutputBytes }))
  }

  #inputRequired(now: number): Result {
    const open = [...this.#open]
    // An ask that sits behind slower work has not been reached in this run, and must not lose its answer.
    const reached = new Set([...this.#open.keys(), ...this.#answered.map(([key]) => key)])
    const unreached = (this.#state?.questions ?? [])
      .map(([key, hash]): Asked => [key, hash, this.#answerTo(key, hash)])
      .filter(([key, , answer]) => !reached.has(key) && !isAbsent(answer))
    const state: State = {
      expires: now + stateLifetimeMillis,
      round: this.number + 1,
      questions: [...this.#answered, ...unreached, ...open.map(([key, { hash }]): Asked => [key, hash])],
      ...(this.counted && { counted: true })
    }
    const inputRequests = Object.fromEntries(open.map(([key, { request }]) => [key, request]))
    const requestState = this.#seal.close(JSON.stringify(state), bindingOf(this.#task))
    return { ...resultOf({ inputRequests, requestState }), inputRequired: true }
  }
}
