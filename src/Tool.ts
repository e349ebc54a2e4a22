/** Defines tools, which are functions that a model can call. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Content } from "./Content.ts"
import { isObject, type JsonObject } from "./internal/base/json.ts"
import { Mistake } from "./internal/base/mistake.ts"
import type { Awaitable, PlainCall } from "./internal/server/call/plainCall.ts"
import type { Stored } from "./internal/server/call/stored.ts"
import {
  type Common,
  type Definition,
  extensionsFor,
  type Item,
  type NeedsOutput,
  type OutsideMiddleware,
  type ToolPolicy
} from "./internal/server/catalog/item.ts"
import { type Link, linked, type Page } from "./internal/features/apps/link.ts"
import { paging } from "./internal/features/paging/extension.ts"
import { tasks } from "./internal/features/tasks/extension.ts"
import { ToolResultTypeId } from "./internal/protocol/results.ts"
import type { AnySchema, Decoded, DecodingServices, Encodable, EncodingServices } from "./internal/schema/codec.ts"

export type { AnySchema, Decoded, DecodingServices, Encodable, EncodingServices, PlainCall }

/** Hints about a tool's behaviour, which a host may use to decide whether to ask the user first. */
export interface Annotations {
  /** A name to show to people. */
  readonly title?: string | undefined
  /** The tool changes nothing. */
  readonly readOnlyHint?: boolean | undefined
  /** The tool may delete or overwrite data. If this is `true`, `""` is never read as an absent argument. */
  readonly destructiveHint?: boolean | undefined
  /** Repeating a call with the same arguments has no further effect. */
  readonly idempotentHint?: boolean | undefined
  /** The tool reaches outside systems, such as the web. */
  readonly openWorldHint?: boolean | undefined
}

/** Text or blocks for the model to read. */
export type Blocks = string | Content | ReadonlyArray<string | Content>

/** A full tool result, as `Tool.result` makes it, with structured content of type `A`. */
export interface Result<out A = unknown> {
  readonly [ToolResultTypeId]: true
  readonly content?: Blocks | undefined
  readonly structuredContent: A
  readonly isError?: boolean | undefined
  readonly _meta?: JsonObject | undefined
}

/** How a tool runs as a task. `B` is what `before` gives, and `R` the services that it needs. */
export interface TaskOptions<I = undefined, B = undefined, R = never> {
  /** How long the task and its result are kept, counted from when it is created. The default is 1 hour. */
  readonly ttl?: Duration.Input | undefined
  /** Refuses a client that does not support tasks. Such a client would otherwise get an ordinary call. */
  readonly required?: boolean | undefined
  /**
   * Runs as an ordinary call before the task is made, and may ask. It gives an effect, a promise or a value. Its result is
   * stored as JSON, and is the last argument of `handler` or `execute`.
   */
  readonly before?: ((input: Decoded<I>, call: PlainCall) => Effect.Effect<B, unknown, R> | Awaitable<B>) | undefined
}

/** The options of `Tool.make`. `I` and `O` are each an Effect Schema, a Standard Schema or raw JSON Schema. */
export interface Options<I, O, R, RV = R, B = undefined, RB = never, RA = never> extends Common<RV>, ToolPolicy {
  /** Hints for the host about the tool's behaviour. */
  readonly annotations?: Annotations | undefined
  /**
   * The schema that describes and validates the arguments, which must be an object. Without it, any object is accepted.
   */
  readonly input?: I
  /** The schema that describes and validates the structured result. Only what it describes is sent. It may not hold a `Redacted`. */
  readonly output?: O
  /** Refuses every undeclared argument, and turns off repair, such as converting `"5"` where a number is expected. */
  readonly strict?: boolean | undefined
  /** Runs the tool as a durable task, for a client that has the tasks extension. */
  readonly task?: boolean | TaskOptions<NoInfer<I>, B, RB> | undefined
  /** A page from `App.make`, which a host with apps shows with the result. It is registered with the tool. */
  readonly app?: Page<RA> | Link<RA> | undefined
  /**
   * Runs the tool. Fail with `ToolError` to tell the model what went wrong. The text of any other failure stays
   * private.
   */
  readonly handler: (
    input: Decoded<NoInfer<I>>,
    ...before: Before<NoInfer<B>>
  ) => Effect.Effect<
    [O] extends [undefined]
      ? Blocks | Result<{} | null | undefined | NeedsOutput> | NeedsOutput | Array<NeedsOutput>
      : Encodable<NoInfer<O>> | Result<Encodable<NoInfer<O>>>,
    unknown,
    R
  >
}

/** The argument that `task.before` adds. */
type Before<B> = [B] extends [undefined] ? [] : [before: Stored<B>]

/** A result in the protocol's own format, as the official SDK's tools return it. */
interface RawResult {
  readonly content: ReadonlyArray<Content | { readonly type: string; readonly [field: string]: unknown }>
  readonly structuredContent?: unknown
  readonly isError?: boolean | undefined
  readonly _meta?: JsonObject | undefined
}

/** The type of a tool's `execute` option, which is a plain or async function. */
type Execute<I, O, B> = (
  input: Decoded<I>,
  call: PlainCall,
  ...before: Before<B>
) => Awaitable<
  | ([O] extends [undefined]
      ? Blocks | RawResult | void | Result<{} | null | undefined>
      : Encodable<O> | Result<Encodable<O>>)
  | NeedsOutput
  | Array<NeedsOutput>
>

/** A tool whose effects need the services `R`, with the schemas `I` and `O`. Of those services, `visible` needs `RV`. */
export interface Tool<out R = never, out I = unknown, out O = unknown, out RV = R>
  extends Item<R>, OutsideMiddleware<RV> {
  readonly _tag: "Tool"
  readonly input: I
  readonly output: O
  /** @internal */
  readonly options: Options<AnySchema | undefined, AnySchema | undefined, never>
}

/**
 * Defines a tool. Give it either a `handler`, which returns an Effect, or `execute`, which is a plain or async
 * function. Its name and schemas are checked when a server registers it.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Tool } from "sluice-mcp"
 *
 * const add = Tool.make("add", {
 *   description: "Add two integers",
 *   input: Schema.Struct({ a: Schema.Int, b: Schema.Int }),
 *   output: Schema.Struct({ sum: Schema.Int }),
 *   handler: ({ a, b }) => Effect.succeed({ sum: a + b })
 * })
 * ```
 */
export const make = <
  const I extends AnySchema | undefined = undefined,
  const O extends AnySchema | undefined = undefined,
  R = never,
  RV = never,
  B = undefined,
  RB = never,
  RA = never
>(
  name: string,
  options: Definition<Options<I, O, R, RV, B, RB, RA>, RV, Execute<NoInfer<I>, NoInfer<O>, NoInfer<B>>>
): Tool<R | RV | RB | RA | DecodingServices<I> | EncodingServices<O>, I, O, RV | RA> =>
  linked({
    _tag: "Tool",
    name,
    input: options?.input as I,
    output: options?.output as O,
    options: options as unknown as Tool["options"],
    extensions: extensionsFor(options, { task: tasks, paging })
  })

type Fields = Pick<Result, "content" | "isError" | "_meta">

/**
 * Makes a result that sets several of `content`, `structuredContent`, `isError` and `_meta`. If `content` is omitted,
 * the structured content is also sent as JSON text.
 *
 * @example
 * ```ts
 * import { Schema } from "effect"
 * import { Tool } from "sluice-mcp"
 *
 * const stock = Tool.make("stock", {
 *   output: Schema.Struct({ count: Schema.Int }),
 *   execute: () => Tool.result({ content: "There are 3 left", structuredContent: { count: 3 } })
 * })
 * ```
 */
export function result<A>(
  fields: Fields & {
    /** The data of the result, which must match the tool's `output` schema if it has one. */
    readonly structuredContent: A
  }
): Result<A>
export function result(
  fields: Fields & {
    /** Marks the result as a failure that the model should read. */
    readonly isError: true
  }
): Result<never>
export function result(fields: Fields): Result<undefined>
export function result(fields: Fields & { readonly structuredContent?: unknown }): Result {
  if (!isObject(fields)) throw new Mistake("Tool.result takes an object, such as { content, isError }")
  return { structuredContent: undefined, ...fields, [ToolResultTypeId]: true }
}
