/** Tools: what a model can call. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Content } from "./Content.ts"
import type { Common, Item, NeedsOutput } from "./internal/item.ts"
import { isObject, type JsonObject } from "./internal/json.ts"
import { ToolResultTypeId } from "./internal/protocol/results.ts"
import type { AnySchema, Decoded, DecodingServices, Encodable, EncodingServices } from "./internal/schema/codec.ts"

export type { AnySchema, Decoded, DecodingServices, Encodable, EncodingServices }

/** Hints about a tool's behaviour, which a host may use to decide whether to ask the user first. */
export interface Annotations {
  readonly title?: string | undefined
  readonly readOnlyHint?: boolean | undefined
  readonly destructiveHint?: boolean | undefined
  readonly idempotentHint?: boolean | undefined
  readonly openWorldHint?: boolean | undefined
}

/** Text or blocks for the model to read. */
export type Blocks = string | Content | ReadonlyArray<string | Content>

/** A result spelled out in full, with structured content of type `A`. */
export interface Result<out A = unknown> {
  readonly [ToolResultTypeId]: true
  readonly content?: Blocks | undefined
  readonly structuredContent: A
  readonly isError?: boolean | undefined
  readonly _meta?: JsonObject | undefined
}

/** What a tool is made from. `I` and `O` are each an Effect Schema, a Standard Schema or raw JSON Schema. */
export interface Options<I, O, R, RV = R> extends Common<RV> {
  readonly annotations?: Annotations | undefined
  /** Describes and checks the arguments, which must be an object. Without it, any object passes. */
  readonly input?: I
  /** Describes and checks the structured result. Only what it describes is sent. */
  readonly output?: O
  /** Turns off the repair of arguments such as `"5"` for a number. */
  readonly strict?: boolean | undefined
  /** Takes the place of `limits.requestTimeout`. */
  readonly timeout?: Duration.Input | undefined
  /** How many calls may run at once, over all peers. A call that waits for this holds no slot. */
  readonly concurrency?: number | undefined
  /** How many calls each caller may make in a window of time. Anonymous callers count as one. */
  readonly rateLimit?: { readonly limit: number; readonly window: Duration.Input } | undefined
  /** The OAuth scopes that a call over HTTP needs, all of them. */
  readonly scopes?: ReadonlyArray<string> | undefined
  /** Fail with `ToolError` to tell the model why. The text of any other failure stays private. */
  readonly handler: (
    input: Decoded<NoInfer<I>>
  ) => Effect.Effect<
    [O] extends [undefined]
      ? Blocks | Result<{} | null | undefined | NeedsOutput> | NeedsOutput | Array<NeedsOutput>
      : Encodable<NoInfer<O>> | Result<Encodable<NoInfer<O>>>,
    unknown,
    R
  >
}

/** A tool whose effects need the services `R`, with the schemas `I` and `O`. */
export interface Tool<out R = never, out I = unknown, out O = unknown> extends Item<R> {
  readonly _tag: "Tool"
  readonly input: I
  readonly output: O
  /** @internal */
  readonly options: Options<AnySchema | undefined, AnySchema | undefined, never>
}

/** Defines a tool. Its name and schemas are checked when a server registers it. */
export const make = <
  const I extends AnySchema | undefined = undefined,
  const O extends AnySchema | undefined = undefined,
  R = never,
  RV = never
>(
  name: string,
  options: Options<I, O, R, RV>
): Tool<R | RV | DecodingServices<I> | EncodingServices<O>, I, O> => ({
  _tag: "Tool",
  name,
  input: options?.input as I,
  output: options?.output as O,
  options: options as unknown as Tool["options"]
})

type Fields = Pick<Result, "content" | "isError" | "_meta">

/** A result with more than one part. Without `content`, the structured content is also sent as JSON text. */
export function result<A>(fields: Fields & { readonly structuredContent: A }): Result<A>
export function result(fields: Fields & { readonly isError: true }): Result<never>
export function result(fields: Fields): Result<undefined>
export function result(fields: Fields & { readonly structuredContent?: unknown }): Result {
  if (!isObject(fields)) throw new TypeError("Tool.result takes an object, such as { content, isError }")
  return { structuredContent: undefined, ...fields, [ToolResultTypeId]: true }
}
