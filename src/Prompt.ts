/** Defines prompts, which are messages that a user can start a conversation with. */
import type * as Effect from "effect/Effect"
import type { Content } from "./Content.ts"
import type { Awaitable, PlainCall } from "./internal/server/call/plainCall.ts"
import type {
  Common,
  Completers,
  CompleterServices,
  Definition,
  Item,
  OutsideMiddleware
} from "./internal/server/catalog/item.ts"
import type { AnySchema, Decoded, DecodingServices } from "./internal/schema/codec.ts"

/** One message of a prompt. A bare string or block is a message from the user. */
export type Message = string | Content | { readonly role: "user" | "assistant"; readonly content: string | Content }

/** The options of `Prompt.make`. */
export interface Options<I, C, R, RV> extends Common<RV> {
  /** The schema of the arguments. Clients send them as strings, so a field of another type is parsed from its text. */
  readonly input?: I
  /** Suggests values for the arguments. */
  readonly complete?: C & Completers<keyof Decoded<NoInfer<I>>>
  /** Returns the prompt's messages for the decoded arguments. */
  readonly handler: (input: Decoded<NoInfer<I>>) => Effect.Effect<Message | ReadonlyArray<Message>, unknown, R>
}

/**
 * A prompt with the input schema `I`. Its effects need the services `R`, and those that run outside middleware need
 * `RV`.
 */
export interface Prompt<out R = never, out I = unknown, out RV = R> extends Item<R>, OutsideMiddleware<RV> {
  readonly _tag: "Prompt"
  readonly input: I
  /** @internal */
  readonly options: Options<AnySchema | undefined, Completers<string>, never, never>
}

/**
 * Defines a prompt. Give it either a `handler`, which returns an Effect, or `execute`, which is a plain or async
 * function.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Prompt } from "sluice-mcp"
 *
 * const review = Prompt.make("review", {
 *   description: "Review some code",
 *   input: Schema.Struct({ code: Schema.String }),
 *   handler: ({ code }) => Effect.succeed(`Review this code:\n${code}`)
 * })
 * ```
 */
export const make = <
  const I extends AnySchema | undefined = undefined,
  C extends Completers<keyof Decoded<I>> = {},
  R = never,
  RV = never
>(
  name: string,
  options: Definition<
    Options<I, C, R, RV>,
    RV,
    (input: Decoded<NoInfer<I>>, call: PlainCall) => Awaitable<Message | ReadonlyArray<Message>>
  >
): Prompt<R | RV | DecodingServices<I> | CompleterServices<C>, I, RV | CompleterServices<C>> => ({
  _tag: "Prompt",
  name,
  input: options?.input as I,
  options: options as unknown as Prompt["options"]
})
