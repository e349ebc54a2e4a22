/** What a handler runs against in a task. */
import * as Effect from "effect/Effect"
import { Declined, InvalidParams, OutputLimit } from "../../../Errors.ts"
import { cut, empty, encode, type JsonObject } from "../../base/json.ts"
import type { Port } from "../../server/call/port.ts"
import { type Prepared, type Question, readAnswer } from "../../server/call/questions.ts"
import { misplacedAsk, misplacedStep, type Open, Replay } from "../../server/call/replay.ts"
import { type Interruption, withOwner } from "../../dispatch/contract.ts"
import type { LogLevel } from "../../protocol/peer.ts"
import {
  answerKey,
  answerPrefix,
  callKey,
  type Entry,
  type Pending,
  stepKey,
  type StoredCall,
  type Task
} from "./store.ts"

const maxMessageLength = 256
/** How often a question is asked before an answer that fails validation fails the ask. */
const maxTries = 3

/** Stored in the place of an answer, if the client has responded to the question with an error. */
export const noAnswer = false

/** An id that is new in each run would make the question a new one in each run. It is added when the question is sent. */
const withoutId = <A>(question: Question<A>): Question<A> => ({
  ...question,
  params: { ...question.params, elicitationId: undefined }
})

/** What a port needs of the run that it belongs to. */
export interface Host {
  readonly maxOutputBytes: number
  readonly maxDepth: number
  /** The calls on this node that are waiting for the task. */
  readonly audience: () => Iterable<Port>
  readonly progress: (change: Pick<Task, "message" | "progress">) => void
  /** Runs a step, and stores its result under `key`. */
  readonly perform: <E, R>(key: string, work: Effect.Effect<string, E, R>) => Effect.Effect<string, E, R>
  /** Ends the run with a list of `Pending` questions, as JSON. */
  readonly suspend: (questions: string) => void
}

/** A task's entries, as the answers and steps of one run. */
class Journal extends Replay {
  protected readonly refusesTwins = true
  readonly #entries: ReadonlyMap<string, string>
  readonly #round: number
  readonly #host: Host
  /** How often this run has asked each question. */
  readonly #times = new Map<string, number>()
  /** For each key that this run has given out, the entry of its answer. */
  readonly #entryOf = new Map<string, string>()

  constructor(entries: ReadonlyMap<string, string>, round: number, host: Host) {
    super()
    this.#entries = entries
    this.#round = round
    this.#host = host
  }

  protected takeAnswer({ name, key, hash }: Open): unknown {
    const first = answerKey(name, hash, 1)
    const times = (this.#times.get(first) ?? 0) + 1
    const entry = answerKey(name, hash, times)
    this.#times.set(first, times)
    this.#entryOf.set(key, entry)
    return JSON.parse(this.#entries.get(entry) ?? "null")
  }

  protected resultOfStep(name: string): string | undefined {
    return this.#entries.get(stepKey(name))
  }

  protected perform<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R> {
    return this.#host.perform(stepKey(name), work)
  }

  protected suspend(open: ReadonlyArray<Open>): OutputLimit | undefined {
    const { maxOutputBytes } = this.#host
    const known = [...this.#entries.keys()]
    const pending = open.map(({ name, key, request }): Pending => {
      const prefix = answerPrefix(name)
      // An earlier question of this name may have had this key, and a client must never see a key twice.
      const isUsed = known.some((entry) => entry.startsWith(prefix))
      return [isUsed ? `${key}@${this.#round}` : key, this.#entryOf.get(key)!, request]
    })
    const { text, bytes } = encode(pending)
    if (bytes > maxOutputBytes) return new OutputLimit({ limit: "maxOutputBytes", value: maxOutputBytes })
    this.#host.suspend(text)
    return undefined
  }
}

export class TaskPort implements Port {
  readonly method = "tools/call"
  readonly _meta: JsonObject = empty
  readonly id: string
  readonly task: { readonly id: string; readonly run: number }
  readonly name: string
  readonly round: number
  readonly maxOutputBytes: number
  readonly revision: StoredCall["revision"]
  readonly caller: StoredCall["caller"]
  readonly auth: StoredCall["auth"]
  readonly client: StoredCall["client"]
  readonly can: StoredCall["can"]
  readonly extensions: Readonly<Record<string, JsonObject>>
  /** The stored result of `task.before`. */
  readonly before: string | undefined
  readonly span: StoredCall["span"]
  interruption: Interruption | undefined
  verdict: Port["verdict"]
  logContext: Port["logContext"]
  secrets: Port["secrets"]
  /** Why a question is being asked again. */
  complaint: string | undefined
  readonly #call: string
  readonly #journal: Journal
  readonly #host: Host
  #arguments: JsonObject | undefined

  constructor(task: Task, stored: ReadonlyArray<Entry>, host: Host) {
    const entries = new Map(stored)
    this.#call = entries.get(callKey) ?? ""
    this.#journal = new Journal(entries, task.round, host)
    this.#host = host
    const call = JSON.parse(this.#call) as StoredCall
    this.id = call.id ?? task.id
    this.task = { id: task.id, run: task.run }
    this.name = task.tool
    this.round = task.round - (task.misses ?? 0)
    this.maxOutputBytes = host.maxOutputBytes
    this.revision = call.revision
    this.caller = call.caller
    this.auth = call.auth && withOwner(call.auth, call.accountOwner)
    this.client = call.client
    this.can = call.can
    this.extensions = call.extensions ?? {}
    this.before = call.before
    this.span = call.span
  }

  get arguments(): JsonObject {
    return (this.#arguments ??= this.parseArguments())
  }

  /** A copy for the handler, which may change it. */
  parseArguments(): JsonObject {
    return (JSON.parse(this.#call) as StoredCall).arguments
  }

  /** A run makes no list. */
  listing(): TaskPort {
    return this
  }

  report(value: number, total: number | undefined, message: string | undefined): void {
    for (const port of this.#host.audience()) port.report(value, total, message)
    const count = total === undefined ? `${value}` : `${value} of ${total}`
    this.#host.progress({ message: cut(String(message ?? count), maxMessageLength), progress: { value, total } })
  }

  /** Log messages are not stored, since the extension has none. */
  write(level: LogLevel, data: unknown, logger: string | undefined): void {
    for (const port of this.#host.audience()) port.write(level, data, logger)
  }

  ask<A>(key: string, prepared: Prepared<A>, tries = 1): Effect.Effect<A, unknown> {
    return Effect.withFiber((fiber) => {
      const mistake = misplacedAsk(fiber)
      if (mistake !== undefined) return Effect.die(mistake)
      const exchange = this.#journal.ask(
        key,
        Effect.suspend(() => Effect.map(prepared(this.#peer), withoutId))
      )
      return Effect.flatMap(exchange, ([question, answer]) => {
        if (tries > 1) this.complaint = undefined
        if (answer === noAnswer) return Effect.fail(new Declined({ action: "unanswered" }))
        return Effect.catch(readAnswer(question, answer, this.#host.maxDepth), (error) => {
          if (!(error instanceof InvalidParams) || tries === maxTries) return Effect.fail(error)
          this.complaint = cut(error.message, maxMessageLength)
          return this.ask(key, prepared, tries + 1)
        })
      })
    })
  }

  step<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R> {
    return Effect.andThen(misplacedStep, this.#journal.step(name, work))
  }

  get #peer(): Parameters<Prepared<unknown>>[0] {
    return { revision: this.revision, client: this.client, can: this.can }
  }
}
