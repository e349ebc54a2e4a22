/** Defines tools, which are functions that a model can call. */
import type * as Effect from "effect/Effect"
import type { Content } from "./Content.ts"
import { isObject, type JsonObject } from "./internal/base/json.ts"
import { Mistake } from "./internal/base/mistake.ts"
import type { Types } from "./internal/base/options.ts"
import type { Awaitable, PlainCall } from "./internal/server/call/plainCall.ts"
import type { Stored } from "./internal/server/call/replay.ts"
import {
  type Annotations,
  type Common,
  type Definition,
  extensionsFor,
  type Item,
  type NeedsOutput,
  type OutsideMiddleware,
  type ToolOptions,
  type ToolPolicy
} from "./internal/server/catalog/item.ts"
import { type Link, linked, type Page } from "./internal/features/apps/link.ts"
import type { ToolFeatures } from "./internal/features/options.ts"
import { paging } from "./internal/features/paging/extension.ts"
import { tasks } from "./internal/features/tasks/extension.ts"
import type { TaskLayer } from "./internal/features/tasks/layer.ts"
import type { TaskOptions } from "./internal/features/tasks/spec.ts"
import { asBlock, ToolResultTypeId } from "./internal/protocol/results.ts"
import type { AnySchema, Decoded, DecodingServices, Encodable, EncodingServices } from "./internal/schema/codec.ts"

export type { Annotations, AnySchema, Decoded, DecodingServices, Encodable, EncodingServices, PlainCall, TaskOptions }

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

/** The options of `Tool.make`. `I` and `O` are each an Effect Schema, a Standard Schema or raw JSON Schema. */
export interface Options<I, O, R, RV = R, B = undefined, RB = never, RA = never>
  extends Common<RV>, ToolPolicy, ToolFeatures {
  /** Hints for the host about the tool's behaviour. */
  readonly annotations?: Annotations | undefined
  /**
   * The schema that describes and validates the arguments, which must be an object. Without it, any object is accepted.
   */
  readonly input?: I
  /** The schema that describes and validates the structured result. Only what it describes is sent. It may not hold a `Redacted`. */
  readonly output?: O
  /**
   * The schema of the errors that the model may see. A failure that fits it is encoded through it, and sent as an `isError` result.
   * Any other stays private.
   */
  readonly failure?: AnySchema | undefined
  /** Refuses every undeclared argument, and turns off repair, such as converting `"5"` where a number is expected. */
  readonly strict?: boolean | undefined
  /** Runs the tool as a durable task, which outlives its request and its process. The server then needs `Task.layer`. */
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
  ) => Effect.Effect<Returned<NoInfer<O>, Blocks | Result<{} | null | undefined | NeedsOutput>>, unknown, R>
}

/**
 * What a tool gives: what `output` describes, or with no `output`, `Plain`. The first two choices stand outside the condition,
 * which TypeScript cannot decide while `O` is a type parameter of a wrapper.
 */
type Returned<O, Plain> =
  | Encodable<O>
  | Result<Encodable<O>>
  | ([O] extends [undefined] ? Plain | NeedsOutput | Array<NeedsOutput> : never)

/** The argument that `task.before` adds. */
type Before<B> = [B] extends [undefined] ? [] : [before: Stored<B>]

/** A block in the protocol's own format, such as `{ type: "text", text }`. */
interface RawBlock {
  readonly type: string
  readonly [field: string]: unknown
}

/** A result in the protocol's own format, as the official SDK's tools return it. */
interface RawResult {
  readonly content: ReadonlyArray<Content | RawBlock>
  readonly structuredContent?: unknown
  readonly isError?: boolean | undefined
  readonly _meta?: JsonObject | undefined
}

/** The type of a tool's `execute` option, which is a plain or async function. */
type Execute<I, O, B> = (
  input: Decoded<I>,
  call: PlainCall,
  ...before: Before<B>
) => Awaitable<Returned<O, Blocks | RawResult | void | Result<{} | null | undefined>>>

/** A tool whose effects need the services `R`, with the schemas `I` and `O`. Of those services, `visible` needs `RV`. */
export interface Tool<out R = never, out I = unknown, out O = unknown, out RV = R>
  extends Item<R>, OutsideMiddleware<RV> {
  readonly _tag: "Tool"
  readonly input: I
  readonly output: O
  /** @internal */
  readonly options: Options<AnySchema | undefined, AnySchema | undefined, never>
}

/** What the option `task` asks of the application. For an object of options, `T` falls back to its whole constraint. */
type NeedsLayer<T> = [T] extends [false | undefined] ? never : TaskLayer

const featureTypes: Types<Omit<Tool["options"], keyof ToolOptions>> = {
  paging: "boolean or object",
  task: "other",
  app: "other"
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
  RA = never,
  T extends boolean | undefined = undefined
>(
  name: string,
  options: Definition<Options<I, O, R, RV, B, RB, RA>, RV, Execute<NoInfer<I>, NoInfer<O>, NoInfer<B>>> & {
    /** Runs the tool as a durable task. */
    readonly task?: T | { readonly [Name in keyof TaskOptions]?: unknown } | undefined
  }
): Tool<R | RV | RB | RA | NeedsLayer<T> | DecodingServices<I> | EncodingServices<O>, I, O, RV | RA> =>
  linked({
    _tag: "Tool",
    name,
    input: options?.input as I,
    output: options?.output as O,
    options: options as unknown as Tool["options"],
    optionTypes: featureTypes,
    extensions: extensionsFor(options, { task: tasks, paging })
  })

type Fields = Pick<Result, "isError" | "_meta"> & {
  /** Text, blocks from `Content`, or blocks in the protocol's own format. */
  readonly content?: Blocks | ReadonlyArray<string | Content | RawBlock> | undefined
}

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
  const content = (Array.isArray(fields.content) ? fields.content.map(asBlock) : asBlock(fields.content)) as Blocks
  return {
    structuredContent: undefined,
    ...fields,
    ...(content !== undefined && { content }),
    [ToolResultTypeId]: true
  } as Result
}
