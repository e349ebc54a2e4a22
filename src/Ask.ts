/**
 * Asks the client for input from its user or its model. The same code works in every protocol revision.
 *
 * The handler waits for the answer, and runs once. Only under `replay` and in a task does an ask end the handler, which then
 * runs again from the top. The `key` identifies a question within its handler. Asks that run concurrently are sent together.
 * An ask in an uninterruptible region is a defect.
 */
import * as Effect from "effect/Effect"
import { Call } from "./Call.ts"
import type { Content } from "./Content.ts"
import type { Declined, InvalidParams, MissingClientCapability, OutputLimit, Overloaded } from "./Errors.ts"
import type { JsonObject } from "./internal/base/json.ts"
import { Mistake } from "./internal/base/mistake.ts"
import { NotAwaitable } from "./internal/server/call/awaited.ts"
import * as Questions from "./internal/server/call/questions.ts"
import type { AnySchema, Decoded, DecodingServices } from "./internal/schema/codec.ts"
import { compileArguments } from "./internal/schema/compile.ts"

export type { Completion, Root } from "./internal/server/call/questions.ts"

/**
 * The errors that an ask can fail with. `Declined` and `MissingClientCapability` are the ones to handle.
 * `InvalidParams` means that the answer failed validation, `Overloaded` that too many asks are open, and `OutputLimit`
 * that the question is longer than a message may be.
 */
export type AskError = Declined | MissingClientCapability | InvalidParams | Overloaded | OutputLimit

const ask = <A>(name: string, key: string, prepared: Questions.Prepared<A>): Effect.Effect<A, AskError, Call> =>
  new NotAwaitable(
    name,
    Effect.flatMap(Call, (call) => call.ask(key, prepared) as Effect.Effect<A, AskError>)
  )

const noSchema = (): never => {
  throw new Mistake("Ask.form needs a `schema`")
}

/**
 * Asks the user to fill in a form, and returns the validated answer. Never ask for a secret in a form: use `Ask.url`.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Ask } from "sluice-mcp"
 *
 * const confirm = Effect.gen(function* () {
 *   const schema = Schema.Struct({ ok: Schema.Boolean })
 *   const { ok } = yield* Ask.form("confirm", { message: "Publish the draft?", schema })
 *   return ok
 * })
 * ```
 */
export const form = <const S extends AnySchema>(
  key: string,
  options: {
    /** The question that the user sees. */
    readonly message: string
    /** The form's fields, as a flat object of strings, numbers, booleans and choices. */
    readonly schema: S
    /**
     * In a task, `"application"` keeps the question from the client, so that only `Task.Tasks` can answer it. That is how a
     * second person approves a job. The default is `"client"`.
     */
    readonly to?: "client" | "application" | undefined
  }
): Effect.Effect<Decoded<S>, AskError, Call | DecodingServices<S>> => {
  const compiled = Effect.orDie(Effect.suspend(() => compileArguments(options.schema ?? noSchema(), false)))
  const prepared = Questions.form(options.message, compiled) as Questions.Prepared<Decoded<S>>
  // A misspelt addressee must not hand an approval to the client.
  if ((options.to ?? "client") === "client") return ask("Ask.form", key, prepared)
  const asking = Effect.flatMap(Call, (call) =>
    options.to === "application" && call.task !== undefined
      ? ask("Ask.form", key, Questions.toApplication(prepared))
      : Effect.die(new Mistake('The `to` of Ask.form must be "client", or in the handler of a task, "application"'))
  )
  return new NotAwaitable("Ask.form", asking)
}

/**
 * Asks the user to open a web page, to enter something that the client must not see. It succeeds when the user agrees
 * to open the page, which may be before they have finished there.
 *
 * @example
 * ```ts
 * import { Ask } from "sluice-mcp"
 *
 * const connect = Ask.url("billing", { message: "Add a payment card", url: "https://example.com/billing" })
 * ```
 */
export const url = (
  key: string,
  options: {
    /** Tells the user why they should open the page. */
    readonly message: string
    /** The address of the page. */
    readonly url: string
  }
): Effect.Effect<void, AskError, Call> => ask("Ask.url", key, Questions.url(options.message, options.url))

/**
 * One turn of the conversation that `Ask.model` continues. If `content` is an array, it holds raw protocol blocks, such
 * as `tool_use` and `tool_result`.
 */
export interface Message {
  readonly role: "user" | "assistant"
  readonly content: string | Content | ReadonlyArray<JsonObject>
}

/**
 * Asks the client's language model for a completion. The protocol calls this sampling.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Ask } from "sluice-mcp"
 *
 * const title = Effect.gen(function* () {
 *   const { text } = yield* Ask.model("title", { messages: "Suggest a title for a note on tides", maxTokens: 20 })
 *   return text
 * })
 * ```
 */
export const model = (
  key: string,
  options: {
    /** The conversation so far. A string stands for one message from the user. */
    readonly messages: string | ReadonlyArray<Message>
    /** The most tokens that the model may write. */
    readonly maxTokens: number
    /** A system prompt, which the client may change or leave out. */
    readonly systemPrompt?: string | undefined
    /** The sampling temperature. */
    readonly temperature?: number | undefined
    /** Texts at which the model stops writing. */
    readonly stopSequences?: ReadonlyArray<string> | undefined
    /** Hints and priorities that help the client choose a model, in the protocol's format. */
    readonly modelPreferences?: JsonObject | undefined
    /** Data for the client to pass to the model's provider. */
    readonly metadata?: JsonObject | undefined
    /** Tools that the model may use, in the format of `tools/list`. Check `call.can.modelTools` first. */
    readonly tools?: ReadonlyArray<JsonObject> | undefined
    /** Whether the model may, must or must not use a tool. */
    readonly toolChoice?: { readonly mode: "auto" | "required" | "none" } | undefined
  }
): Effect.Effect<Questions.Completion, AskError, Call> => {
  const { messages, ...rest } = options
  return ask(
    "Ask.model",
    key,
    Questions.model(typeof messages === "string" ? [{ role: "user", content: messages }] : messages, rest)
  )
}

/**
 * Asks which folders and files the client has opened.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Ask } from "sluice-mcp"
 *
 * const folders = Effect.map(Ask.roots("roots"), (roots) => roots.map((root) => root.uri))
 * ```
 */
export const roots = (key: string): Effect.Effect<ReadonlyArray<Questions.Root>, AskError, Call> =>
  ask("Ask.roots", key, Questions.roots)
