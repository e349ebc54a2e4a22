/** Asking under `replay`: the call ends with its questions, and runs again with the answers. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type InvalidParams, OutputLimit } from "../../../Errors.ts"
import type { Limits } from "../../../Limits.ts"
import { maxCarriedStepBytes, stateLifetimeMillis } from "../../base/bounds.ts"
import { canonical, isAbsent, isObject, type JsonObject, objectOrEmpty, own } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { type Result, resultOf } from "../../protocol/messages.ts"
import { type Asked, type Open, Replay, StepLimit } from "./replay.ts"
import type { Seal } from "./seal.ts"

/** The plaintext of format 1. A question is its key, its hash and, once it has one, its answer. */
interface State {
  /** The call's id. A state of release 0.1 has none. */
  readonly id?: string | undefined
  readonly expires: number
  readonly round: number
  readonly questions: ReadonlyArray<Asked>
  /** Present once the call has been counted against its tool's rate limit. */
  readonly counted?: true
  /** Present once a step has finished. */
  readonly steps?: ReadonlyArray<readonly [name: string, result: string]>
  /** The result of the work given to `before`, present once that has finished. */
  readonly before?: string
  /** Present if another server has asked the questions: what it takes to go on with the call there. */
  readonly relayed?: JsonObject
}

/** State opens only for the caller and the request that it was sealed for. */
export const bindingOf = ({ request, sender }: RequestContext): string => {
  const { name, uri, arguments: args } = request.reparse()
  return canonical([sender.caller ?? null, request.method, name ?? null, uri ?? null, args ?? {}])
}

/** Whether `Replay` may have given this key to an ask of this name. */
const isKeyOf = (name: string, key: string): boolean =>
  key.startsWith(name) && /^(?:#\d+)*$/.test(key.slice(name.length))

/** Puts `a#9` before `a#10`. */
const byKey = ([a]: Asked, [b]: Asked): number => a.length - b.length || Number(a > b) - Number(a < b)

export const foreignState = (): Effect.Effect<never, InvalidParams> =>
  invalidParams("The requestState is not one that this server gave for this request")

/** The answers that a request brings. */
export const responsesIn = ({ inputResponses }: JsonObject): Effect.Effect<JsonObject, InvalidParams> =>
  isAbsent(inputResponses) || isObject(inputResponses)
    ? Effect.succeed(objectOrEmpty(inputResponses))
    : invalidParams('"inputResponses" must be an object')

/** The round that a retry continues. */
export const resume = (context: RequestContext, seal: Seal, limits: Limits): Effect.Effect<Round, InvalidParams> =>
  Effect.flatMap(Effect.zip(Clock.currentTimeMillis, responsesIn(context.request.params)), ([now, responses]) => {
    const { requestState } = context.request.params
    if (isAbsent(requestState)) return Effect.succeed(new Round(context, seal, limits, undefined, responses))
    const plaintext = typeof requestState === "string" ? seal.open("v1", requestState, bindingOf(context)) : undefined
    const state = plaintext === undefined ? undefined : (JSON.parse(plaintext) as State)
    if (state === undefined) return foreignState()
    if (now > state.expires) return invalidParams("The requestState has expired; send the request again without it")
    return Effect.succeed(new Round(context, seal, limits, state, responses))
  })

/** One run of a handler, whose answers and finished steps are kept by its client. */
export class Round extends Replay {
  /** Whether this run has passed its tool's rate limit. */
  counted = false
  /** The id of the call, which all of its rounds share. */
  id: string | undefined
  readonly #context: RequestContext
  readonly #seal: Seal
  readonly #limits: Limits
  readonly #state: State | undefined
  readonly #responses: JsonObject
  readonly #steps = new Map<string, string>()
  #stepBytes = 0
  /** The questions of the state that this run has not come to, with the answers that have just arrived. */
  #unreached: Array<Asked>
  #before: string | undefined

  constructor(context: RequestContext, seal: Seal, limits: Limits, state?: State, responses: JsonObject = {}) {
    super()
    this.#context = context
    this.#seal = seal
    this.#limits = limits
    this.#state = state
    this.id = state?.id
    this.#responses = responses
    this.#unreached = (state?.questions ?? [])
      .map(([key, hash, answer]): Asked => [key, hash, answer ?? own(responses, key)])
      .sort(byKey)
    this.#keep(state?.before, state?.steps ?? [])
  }

  get number(): number {
    return this.#state?.round ?? 0
  }

  /** Whether this run goes on with a call that has been counted. A retry that answers nothing is a new call. */
  get continuesCounted(): boolean {
    const isAnsweredNow = ([key, , answer]: Asked): boolean => isAbsent(answer) && !isAbsent(own(this.#responses, key))
    return this.#state?.counted === true && this.#state.questions.some(isAnsweredNow)
  }

  /** Runs `work` unless an earlier round has finished it. Its result then takes the place of its answers and steps. */
  before<E>(work: Effect.Effect<string | undefined, E>): Effect.Effect<string | undefined, E> {
    if (this.#before !== undefined) return Effect.succeed(this.#before)
    // What has been asked or done so far is the middleware's, which runs in every round.
    const answers = this.answered.length
    const names = new Set(this.stepNames)
    return Effect.map(work, (text) => {
      this.answered.length = answers
      this.#unreached = []
      this.stepNames = names
      this.#keep(
        text,
        [...this.#steps].filter(([name]) => names.has(name))
      )
      return text
    })
  }

  /** The finished steps, and the answers that this run has not come to, each under the name that the handler gave. */
  get carried(): { readonly steps: NonNullable<State["steps"]>; readonly answers: ReadonlyArray<Asked> } {
    const answered = this.#unreached.filter(([, , answer]) => !isAbsent(answer))
    return {
      steps: [...this.#steps],
      answers: answered.map(([key, hash, answer]) => [key.replace(/(?:#\d+)+$/, ""), hash, answer])
    }
  }

  /** Without steps, asks as a rule arrive in the same order in every run, and programs rely on that. */
  protected get refusesTwins(): boolean {
    return this.stepNames.size > 0
  }

  /** What the last run gave to `relay`. */
  get relayed(): JsonObject | undefined {
    return this.#state?.relayed
  }

  /** Ends the run with another server's `input_required` result, unless that is too long. */
  relay(asked: JsonObject, relayed: JsonObject, now: number): OutputLimit | undefined {
    const open = Object.keys(objectOrEmpty(asked.inputRequests)).map((key): Asked => [key, ""])
    const state = { ...this.#nextState([...this.answered, ...open], now), relayed }
    return this.#end(this.#resultWith(asked, state), this.#context.route.maxOutputBytes)
  }

  protected takeAnswer({ name, key, hash }: Open): unknown {
    if (this.#state === undefined) return own(this.#responses, key)
    const index = this.#unreached.findIndex((asked) => asked[1] === hash && isKeyOf(name, asked[0]))
    return index < 0 ? undefined : this.#unreached.splice(index, 1)[0]?.[2]
  }

  protected resultOfStep(name: string): string | undefined {
    return this.#steps.get(name)
  }

  protected perform<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R> {
    return Effect.tap(work, (text) => Effect.sync(() => this.#carry(name, text)))
  }

  #keep(before: string | undefined, steps: NonNullable<State["steps"]>): void {
    this.#before = before
    this.#stepBytes = byteLength(before ?? "")
    this.#steps.clear()
    for (const [name, text] of steps) this.#carry(name, text)
  }

  /** A call that never asks may have steps of any size, so going past the bound fails only the next ask. */
  #carry(name: string, text: string): void {
    this.#stepBytes += byteLength(name) + byteLength(text)
    if (this.#stepBytes <= maxCarriedStepBytes) this.#steps.set(name, text)
  }

  protected suspend(open: ReadonlyArray<Open>, now: number): OutputLimit | undefined {
    if (this.#stepBytes > maxCarriedStepBytes) {
      const message = `The results of finished steps exceed what requestState can carry (${maxCarriedStepBytes} bytes)`
      return new StepLimit(message, maxCarriedStepBytes)
    }
    return this.#end(this.#inputRequired(open, now))
  }

  #end(result: Result, maxOutputBytes = this.#limits.maxOutputBytes): OutputLimit | undefined {
    if (result.bytes > maxOutputBytes) return new OutputLimit({ limit: "maxOutputBytes", value: maxOutputBytes })
    this.#context.suspend(result)
    return undefined
  }

  #inputRequired(open: ReadonlyArray<Open>, now: number): Result {
    // An ask that sits behind slower work has not been reached in this run, and must not lose its answer.
    const changed = new Set(open.map(({ key }) => key))
    const unreached = this.#unreached.filter(([key, , answer]) => !changed.has(key) && !isAbsent(answer))
    const questions = [...this.answered, ...unreached, ...open.map(({ key, hash }): Asked => [key, hash])]
    const inputRequests = Object.fromEntries(open.map(({ key, request }) => [key, request]))
    return this.#resultWith({ inputRequests }, this.#nextState(questions, now))
  }

  #nextState(questions: State["questions"], now: number): State {
    return {
      id: this.id,
      expires: now + stateLifetimeMillis,
      round: this.number + 1,
      questions,
      ...(this.counted && { counted: true }),
      ...(this.#steps.size > 0 && { steps: [...this.#steps] }),
      ...(this.#before !== undefined && { before: this.#before }),
      ...(this.relayed !== undefined && { relayed: this.relayed })
    }
  }

  #resultWith(fields: JsonObject, state: State): Result {
    const requestState = this.#seal.close("v1", JSON.stringify(state), bindingOf(this.#context))
    return { ...resultOf({ ...fields, requestState }), type: "input_required" }
  }
}
