/**
 * Asks the client, with one spelling for every revision.
 *
 * From revision 2026-07-28 an ask ends the call, and **the handler runs again from the top** when the client returns
 * with the answer. So ask before you act. A `key` names a question within its handler; asks made concurrently travel
 * together. An ask in an uninterruptible region is a defect.
 */
import * as Effect from "effect/Effect"
import { Call } from "./Call.ts"
import type { Content } from "./Content.ts"
import type { Declined, InvalidParams, MissingClientCapability, OutputLimit, Overloaded } from "./Errors.ts"
import type { JsonObject } from "./internal/json.ts"
import * as Questions from "./internal/protocol/questions.ts"
import type { AnySchema, Decoded, DecodingServices } from "./internal/schema/codec.ts"
import { compileArguments } from "./internal/schema/compile.ts"

export type { Completion, Root } from "./internal/protocol/questions.ts"

/**
 * How an ask fails. `Declined` and `MissingClientCapability` are the ones to handle; the others mean an answer that
 * misses its schema, too many open asks, and a question longer than a frame.
 */
export type AskError = Declined | MissingClientCapability | InvalidParams | Overloaded | OutputLimit

const ask = <A>(key: string, prepared: Questions.Prepared<A>): Effect.Effect<A, AskError, Call> =>
  Effect.flatMap(Call, (call) => call.ask(key, prepared) as Effect.Effect<A, AskError>)

const noSchema = (): never => {
  throw new TypeError("Ask.form needs a `schema`")
}

/** Asks the user to fill in a form: a flat object of strings, numbers, booleans and choices. Never ask for a secret. */
export const form = <const S extends AnySchema>(
  key: string,
  options: { readonly message: string; readonly schema: S }
): Effect.Effect<Decoded<S>, AskError, Call | DecodingServices<S>> => {
  const compiled = Effect.orDie(Effect.suspend(() => compileArguments(options.schema ?? noSchema(), false)))
  return ask(key, Questions.form(options.message, compiled) as Questions.Prepared<Decoded<S>>)
}

/** Asks the user to open a page, for what the client must not see. It succeeds on consent, not on completion there. */
export const url = (
  key: string,
  options: { readonly message: string; readonly url: string }
): Effect.Effect<void, AskError, Call> => ask(key, Questions.url(options.message, options.url))

/** A turn of the conversation that `model` continues. A list holds raw blocks, such as `tool_use` and `tool_result`. */
export interface Message {
  readonly role: "user" | "assistant"
  readonly content: string | Content | ReadonlyArray<JsonObject>
}

/** Asks the client's language model. A string stands for one message from the user. */
export const model = (
  key: string,
  options: {
    readonly messages: string | ReadonlyArray<Message>
    readonly maxTokens: number
    readonly systemPrompt?: string | undefined
    readonly temperature?: number | undefined
    readonly stopSequences?: ReadonlyArray<string> | undefined
    readonly modelPreferences?: JsonObject | undefined
    readonly metadata?: JsonObject | undefined
    /** Tool definitions, as `tools/list` gives them. They need `call.can.modelTools`. */
    readonly tools?: ReadonlyArray<JsonObject> | undefined
    readonly toolChoice?: { readonly mode: "auto" | "required" | "none" } | undefined
  }
): Effect.Effect<Questions.Completion, AskError, Call> => {
  const { messages, ...rest } = options
  return ask(
    key,
    Questions.model(typeof messages === "string" ? [{ role: "user", content: messages }] : messages, rest)
  )
}

/** Asks which folders and files the client has opened. */
export const roots = (key: string): Effect.Effect<ReadonlyArray<Questions.Root>, AskError, Call> =>
  ask(key, Questions.roots)
