/** Defines resources, which are data that a host can read by URI and subscribe to. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Annotations } from "./Content.ts"
import type { JsonObject } from "./internal/base/json.ts"
import type { Variables } from "./internal/base/uriTemplate.ts"
import type { Awaitable, PlainCall } from "./internal/server/call/plainCall.ts"
import type {
  Common,
  Completers,
  CompleterServices,
  Definition,
  Item,
  OutsideMiddleware
} from "./internal/server/catalog/item.ts"

export type { Variables }

/** One part of a resource. `uri`, `mimeType` and `_meta` default to the resource's own. A `blob` is bytes, or their base64. */
export type Part = {
  readonly uri?: string | undefined
  readonly mimeType?: string | undefined
  readonly _meta?: JsonObject | undefined
} & ({ readonly text: string } | { readonly blob: Uint8Array | string })

/** The result of reading a resource, which is text, bytes, or one or more parts. */
export type Contents = string | Uint8Array | Part | ReadonlyArray<Part>

/** The options that both fixed resources and templates take. */
export interface BaseOptions<R> extends Common<R> {
  /** The name that clients see in lists. */
  readonly name: string
  /** The media type of the contents, such as `text/markdown`. */
  readonly mimeType?: string | undefined
  /** Hints for the host on how to use the resource. */
  readonly annotations?: Annotations | undefined
  /** How long a client may reuse what it read. Only `"public"` lets a shared cache give it to other callers. */
  readonly cache?: { readonly ttl: Duration.Input; readonly scope?: "private" | "public" | undefined } | undefined
}

/** One entry in the result of a template's `list`. */
export interface Listed extends Omit<BaseOptions<never>, "visible" | "cache" | "limits"> {
  readonly uri: string
  /** The size of the contents in bytes. */
  readonly size?: number | undefined
}

/** A resource at one URI. Its effects need the services `R`, and those that run outside middleware need `RV`. */
export interface Resource<out R = never, out RV = R> extends Item<R>, OutsideMiddleware<RV> {
  readonly _tag: "Resource"
  readonly uri: string
  /** @internal */
  readonly options: Options<never, never, never>
}

/** The options of `Resource.make`. */
export interface Options<R, RV, RC> extends BaseOptions<RV> {
  /** The size of the contents in bytes. */
  readonly size?: number | undefined
  /** Returns the contents. Fail with `ResourceNotFound` if there are none. */
  readonly handler: () => Effect.Effect<Contents, unknown, R>
  /**
   * A stream that emits when the resource has changed. It runs once for each subscriber, in that subscriber's context.
   */
  readonly changes?: Stream.Stream<unknown, unknown, RC> | undefined
}

/**
 * Defines a resource at one URI. Give it either a `handler`, which returns an Effect, or `execute`, which is a plain or
 * async function.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Resource } from "sluice-mcp"
 *
 * const guide = Resource.make("docs://guide", {
 *   name: "guide",
 *   mimeType: "text/markdown",
 *   handler: () => Effect.succeed("# Guide")
 * })
 * ```
 */
export const make = <R = never, RV = never, RC = never>(
  uri: string,
  options: Definition<Options<R, RV, RC>, RV, (call: PlainCall) => Awaitable<Contents>>
): Resource<R | RV | RC, RV | RC> => ({
  _tag: "Resource",
  name: options?.name,
  uri,
  options: options as Resource["options"]
})

/** A family of resources. Its effects need the services `R`, and those that run outside middleware need `RV`. */
export interface Template<out R = never, out RV = R> extends Item<R>, OutsideMiddleware<RV> {
  readonly _tag: "ResourceTemplate"
  readonly uriTemplate: string
  /** @internal */
  readonly options: TemplateOptions<JsonObject, Completers<string>, never, never, never, never>
}

/** The options of `Resource.template`. `V` is the type of the template's variables. */
export interface TemplateOptions<V, C, R, RV, RC, RL> extends BaseOptions<RV> {
  /**
   * Returns the contents. The variables are percent-decoded, so one may contain `/`, but never a `..` segment. Fail with
   * `ResourceNotFound` if there is no such resource.
   */
  readonly handler: (variables: V) => Effect.Effect<Contents, unknown, R>
  /** The resources to show in `resources/list`, in a stable order. A stream is read only as far as a page needs. */
  readonly list?: Effect.Effect<ReadonlyArray<Listed>, unknown, RL> | Stream.Stream<Listed, unknown, RL> | undefined
  /** Suggests values for the variables. */
  readonly complete?: C & Completers<keyof V>
  /**
   * Returns a stream that emits when that resource has changed. It runs once for each subscription, in the subscriber's
   * context.
   */
  readonly changes?: ((variables: V) => Stream.Stream<unknown, unknown, RC>) | undefined
}

type List<R> = Effect.Effect<ReadonlyArray<Listed>, unknown, R> | Stream.Stream<Listed, unknown, R>

/**
 * Defines the resources that match an RFC 6570 template, such as `notes://{id}` or `file:///{+path}`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Resource } from "sluice-mcp"
 *
 * const greeting = Resource.template("greetings://{name}", {
 *   name: "greeting",
 *   handler: ({ name }) => Effect.succeed(`Hello, ${name}!`)
 * })
 * ```
 */
export const template = <
  const T extends string,
  C extends Completers<keyof Variables<T>> = {},
  R = never,
  RV = never,
  RC = never,
  RL = never
>(
  uriTemplate: T,
  options: Definition<
    Omit<TemplateOptions<Variables<T>, C, R, RV, RC, RL>, "list">,
    RV,
    (variables: Variables<T>, call: PlainCall) => Awaitable<Contents>
  > & {
    /** The resources to show in `resources/list`, as an Effect, a stream, or a plain or async function. */
    readonly list?: List<RL> | ((call: PlainCall) => Awaitable<ReadonlyArray<Listed>>) | undefined
  }
): Template<R | RV | RC | RL | CompleterServices<C>, RV | RC | RL | CompleterServices<C>> => ({
  _tag: "ResourceTemplate",
  name: options?.name,
  uriTemplate,
  options: options as unknown as Template["options"]
})
