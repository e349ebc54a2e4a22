/** Resources: data that a host can read by URI, and subscribe to. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Annotations } from "./Content.ts"
import type { Common, Completers, CompleterServices, Item } from "./internal/item.ts"
import type { JsonObject } from "./internal/json.ts"
import type { Variables } from "./internal/uriTemplate.ts"

export type { Variables }

/** One part of a resource. `uri` and `mimeType` default to the resource's own. A `blob` is bytes, or their base64. */
export type Part = {
  readonly uri?: string | undefined
  readonly mimeType?: string | undefined
  readonly _meta?: JsonObject | undefined
} & ({ readonly text: string } | { readonly blob: Uint8Array | string })

/** What reading gives: text, bytes or parts. */
export type Contents = string | Uint8Array | Part | ReadonlyArray<Part>

/** What fixed resources and templates both take. */
export interface BaseOptions<R> extends Common<R> {
  readonly name: string
  readonly mimeType?: string | undefined
  readonly annotations?: Annotations | undefined
  /** How long a client may reuse what it read. Only `"public"` lets a shared cache give it to other callers. */
  readonly cache?: { readonly ttl: Duration.Input; readonly scope?: "private" | "public" | undefined } | undefined
}

/** A resource that a template's `list` names. */
export interface Listed extends Omit<BaseOptions<never>, "visible" | "cache"> {
  readonly uri: string
  /** In bytes. */
  readonly size?: number | undefined
}

/** A resource at one URI, whose effects need the services `R`. */
export interface Resource<out R = never> extends Item<R> {
  readonly _tag: "Resource"
  readonly uri: string
  /** @internal */
  readonly options: Options<never, never, never>
}

/** What a fixed resource is made from. */
export interface Options<R, RV, RC> extends BaseOptions<RV> {
  /** In bytes. */
  readonly size?: number | undefined
  /** Fail with `ResourceNotFound` if there is nothing there. */
  readonly handler: () => Effect.Effect<Contents, unknown, R>
  /** Emits when the resource has changed. It runs once for each subscriber, in that subscriber's context. */
  readonly changes?: Stream.Stream<unknown, unknown, RC> | undefined
}

/** Defines a resource at one URI. */
export const make = <R = never, RV = never, RC = never>(
  uri: string,
  options: Options<R, RV, RC>
): Resource<R | RV | RC> => ({ _tag: "Resource", name: options?.name, uri, options: options as Resource["options"] })

/** A family of resources, whose effects need the services `R`. */
export interface Template<out R = never> extends Item<R> {
  readonly _tag: "ResourceTemplate"
  readonly uriTemplate: string
  /** @internal */
  readonly options: TemplateOptions<JsonObject, Completers<string>, never, never, never, never>
}

/** What a template is made from. `V` is its variables. */
export interface TemplateOptions<V, C, R, RV, RC, RL> extends BaseOptions<RV> {
  /** Gets the variables decoded, so one may hold `/` or `..`. Fail with `ResourceNotFound` if there is nothing there. */
  readonly handler: (variables: V) => Effect.Effect<Contents, unknown, R>
  /** The resources to show in `resources/list`, in a stable order. A stream is read only as far as a page needs. */
  readonly list?: Effect.Effect<ReadonlyArray<Listed>, unknown, RL> | Stream.Stream<Listed, unknown, RL> | undefined
  /** Suggests values for the variables. */
  readonly complete?: C & Completers<keyof V>
  /** Emits when that resource has changed. It runs once for each subscription, in the subscriber's context. */
  readonly changes?: ((variables: V) => Stream.Stream<unknown, unknown, RC>) | undefined
}

/** Defines the resources that match an RFC 6570 template, such as `notes://{id}` or `file:///{+path}`. */
export const template = <
  const T extends string,
  C extends Completers<keyof Variables<T>> = {},
  R = never,
  RV = never,
  RC = never,
  RL = never
>(
  uriTemplate: T,
  options: TemplateOptions<Variables<T>, C, R, RV, RC, RL>
): Template<R | RV | RC | RL | CompleterServices<C>> => ({
  _tag: "ResourceTemplate",
  name: options?.name,
  uriTemplate,
  options: options as unknown as Template["options"]
})
