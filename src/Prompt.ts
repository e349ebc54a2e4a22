/** Prompts: messages that a user can start a conversation with. */
import type * as Effect from "effect/Effect"
import type { Content } from "./Content.ts"
import type { Common, Completers, CompleterServices, Item } from "./internal/item.ts"
import type { AnySchema, Decoded, DecodingServices } from "./internal/schema/codec.ts"

/** One message. A bare string or block is the user's. */
export type Message = string | Content | { readonly role: "user" | "assistant"; readonly content: string | Content }

/** What a prompt is made from. */
export interface Options<I, C, R, RV> extends Common<RV> {
  /** Describes the arguments. They are strings on the wire, and a field of another type is read from its text. */
  readonly input?: I
  /** Suggests values for the arguments. */
  readonly complete?: C & Completers<keyof Decoded<NoInfer<I>>>
  readonly handler: (input: Decoded<NoInfer<I>>) => Effect.Effect<Message | ReadonlyArray<Message>, unknown, R>
}

/** A prompt whose effects need the services `R`, with the schema `I`. */
export interface Prompt<out R = never, out I = unknown> extends Item<R> {
  readonly _tag: "Prompt"
  readonly input: I
  /** @internal */
  readonly options: Options<AnySchema | undefined, Completers<string>, never, never>
}

/** Defines a prompt. */
export const make = <
  const I extends AnySchema | undefined = undefined,
  C extends Completers<keyof Decoded<I>> = {},
  R = never,
  RV = never
>(
  name: string,
  options: Options<I, C, R, RV>
): Prompt<R | RV | DecodingServices<I> | CompleterServices<C>, I> => ({
  _tag: "Prompt",
  name,
  input: options?.input as I,
  options: options as unknown as Prompt["options"]
})
