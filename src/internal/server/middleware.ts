/** What middleware is given, and `around`, which is middleware in plain code. */
import * as Effect from "effect/Effect"
import * as Eager from "../base/eager.ts"
import type { JsonObject } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import type { Result } from "../protocol/messages.ts"
import { type Awaitable, callAround, type PlainCall } from "./call/plainCall.ts"

declare const OutcomeTypeId: unique symbol

/**
 * The result of a call, read or get, as its client will get it. Middleware can read it, and passes it on or fails. The call that
 * starts a task has no content yet.
 */
export interface Outcome {
  readonly [OutcomeTypeId]: true
  /** True only for the first page of a tool with `output`, which clients get as `isError`. Any real error fails `run`. */
  readonly isError: boolean
  /** A tool's blocks. */
  readonly content: ReadonlyArray<JsonObject> | undefined
  /** A tool's data, if the client's revision has structured content. */
  readonly structuredContent: unknown
  /** A resource's parts. */
  readonly contents: ReadonlyArray<JsonObject> | undefined
  /** A prompt's messages. */
  readonly messages: ReadonlyArray<JsonObject> | undefined
}

/**
 * Wraps every call, read, get and completion, those that miss their schema or name nothing included, and each template's
 * `list`. `Call` says which it is. A tool's error is a failure of `run`; and if `run` is interrupted, `call.interruption` says why.
 */
export type Middleware<R = never> = (run: Effect.Effect<Outcome, unknown>) => Effect.Effect<Outcome, unknown, R>

/**
 * Middleware as a plain or async function. `next` runs the handler, and rejects if that fails or is stopped. Return what it
 * gives, or throw.
 */
export type Around = (next: () => Promise<Outcome>, call: PlainCall) => Awaitable<Outcome | void>

/** Most middleware never looks, so the result is parsed on first use. */
class ReadableResult implements Outcome {
  declare readonly [OutcomeTypeId]: true
  readonly #result: Result
  #fields: Partial<Outcome> | undefined

  constructor(result: Result) {
    this.#result = result
  }

  static unwrap(outcome: unknown): Result {
    if (outcome instanceof ReadableResult) return outcome.#result
    throw new Mistake("Middleware must succeed with the outcome of `run`, and around with that of `next`")
  }

  get isError(): boolean {
    return this.#result.isError
  }
  get content(): Outcome["content"] {
    return this.toJSON().content
  }
  get structuredContent(): unknown {
    return this.toJSON().structuredContent
  }
  get contents(): Outcome["contents"] {
    return this.toJSON().contents
  }
  get messages(): Outcome["messages"] {
    return this.toJSON().messages
  }

  /** Frozen, so that code which tries to redact it fails, and does not believe that it has. */
  toJSON(): Partial<Outcome> {
    return (this.#fields ??= JSON.parse(`{${this.#result.members}}`, (_, value) => Object.freeze(value)) as Outcome)
  }
}

export const outcomeOf = (result: Result): Outcome => new ReadableResult(result)

export const resultIn = (outcome: Outcome): Result => ReadableResult.unwrap(outcome)

const adapt =
  (around: Around): Middleware =>
  (run) =>
    Effect.suspend(() => {
      let last: Effect.Effect<Outcome, unknown> | undefined
      const noted = Effect.onExit(run, (exit) => Effect.sync(() => void (last = exit)))
      // Returning nothing passes on how `next` ended, so a failure that was caught only to be logged is still one.
      const accept = (value: unknown): Effect.Effect<unknown, unknown> =>
        value === undefined && last !== undefined ? last : Effect.succeed(value)
      return callAround(noted, around, accept) as Effect.Effect<Outcome, unknown>
    })

/** The two options as one. `around` runs inside `middleware`. */
export const middlewareOf = (outer: Middleware | undefined, around: Around | undefined): Middleware | undefined => {
  const inner = around && adapt(around)
  return outer && inner ? (run) => Eager.asEffect(outer(inner(run))) : (outer ?? inner)
}
