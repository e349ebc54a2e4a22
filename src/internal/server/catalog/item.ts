/** What tools, resources and prompts have in common. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Covariant } from "effect/Types"
import type { Call } from "../../../Call.ts"
import type { Icon } from "../../../Content.ts"
import type { InvalidConfig } from "../../../Errors.ts"
import type * as Limits from "../../../Limits.ts"
import type { JsonObject } from "../../base/json.ts"
import type { Types } from "../../base/options.ts"
import type { AnySchema } from "../../schema/codec.ts"
import type { Awaitable, PlainCall } from "../call/plainCall.ts"

declare const Requires: unique symbol

/** What the catalog needs to know of an extension. */
export interface ItemExtension {
  readonly id: string
  /** Checks the options that it reads, when the item with this name or URI is registered. */
  readonly check?: (options: JsonObject, key: string) => Effect.Effect<void, InvalidConfig>
}

/** The extensions that some options turn on, of those that `byOption` has under the names of their options. */
export const extensionsFor = (
  options: object | undefined,
  byOption: Readonly<Record<string, ItemExtension>>
): Array<ItemExtension> =>
  Object.entries(byOption).flatMap(([name, extension]) => ((options as JsonObject)?.[name] ? [extension] : []))

/** A tool, resource, resource template or prompt, or a source of such items, whose effects need the services `R`. */
export interface Item<out R = never> {
  readonly _tag: "Tool" | "Resource" | "ResourceTemplate" | "Prompt" | "Source"
  readonly name: string
  /** @internal The options that it may have besides those of its kind, which features read. */
  readonly optionTypes?: Types | undefined
  /** @internal The extensions that a server needs for it. */
  readonly extensions?: ReadonlyArray<ItemExtension> | undefined
  /**
   * @internal Marks an item that another server has defined, whose name is that server's business. These fields take the
   * place of those of its entry.
   */
  readonly foreign?: object | undefined
  /** @internal The server or the API that serves it, with the annotations that it has there. */
  readonly upstream?: { readonly name: string; readonly ownName?: string; readonly annotations?: unknown } | undefined
  /** @internal Gives the item that is registered in its place. Registering such an item again does nothing. */
  readonly load?: Effect.Effect<Item<unknown>, InvalidConfig> | undefined
  /** @internal The bytes of a result that a server makes room for if it starts with this item, whose limits come later. */
  readonly room?: number | undefined
  /** @internal An item with a `load` that is registered with it, and that other items may share. */
  readonly companion?: Item<unknown> | undefined
  /** @internal Hides the item when it gives false, before `visible` is asked. */
  readonly onlyIf?: Effect.Effect<boolean> | undefined
  /** Exists in the type alone. */
  readonly [Requires]?: { readonly services: Covariant<R> }
}

/** The items, after their companions, each of which comes once. */
export const withCompanions = (items: ReadonlyArray<Item<unknown>>): Array<Item<unknown>> => [
  ...new Set(items.flatMap((item) => item?.companion ?? (item?.load ? item : []))),
  ...items.filter((item) => item?.companion !== undefined || item?.load === undefined)
]

export type ServicesOf<I> = I extends Item<infer R> ? R : never

declare const Outside: unique symbol

/** An item whose code outside middleware, such as `visible`, needs only the services `R`. */
export interface OutsideMiddleware<out R> {
  /** Exists in the type alone. */
  readonly [Outside]?: { readonly services: Covariant<R> }
}

declare const Provided: unique symbol

/** Stands among the services that middleware needs, for one that it provides. */
export interface Provides<out P> {
  readonly [Provided]: Covariant<P>
}

type OutsideOf<I> = I extends unknown
  ? typeof Outside extends keyof I
    ? I extends OutsideMiddleware<infer R>
      ? R
      : never
    : ServicesOf<I>
  : never
type ProvidedIn<R> = R extends Provides<infer P> ? P : never

/** What the items `I`, and middleware that needs `R`, need together. */
export type Needs<I, R> = [ProvidedIn<R>] extends [never]
  ? ServicesOf<I> | R
  : Exclude<ServicesOf<I>, ProvidedIn<R>> | OutsideOf<I> | Exclude<R, Provides<unknown>>

/** What is left of `R` for the application to provide, since every call gets `Call`, `Scope`, `Registry` and `Server`. */
export type Unmet<R> = Exclude<R, Call | Scope.Scope | { readonly key: "sluice-mcp/Registry" | "sluice-mcp/Server" }>

/** The last argument of a function that runs a server: a layer for `R`, which may be left out if `R` is nothing. */
export type Provide<R> = [R] extends [never]
  ? [services?: Layer.Layer<never, unknown> | undefined]
  : [services: Layer.Layer<NoInfer<R>, unknown>]

/** The options that every item takes. */
export interface Common<R> {
  /** A name to show to people. */
  readonly title?: string | undefined
  /** Tells the model or the user what the item is for. */
  readonly description?: string | undefined
  /** Images that a host may show beside the item. */
  readonly icons?: ReadonlyArray<Icon> | undefined
  /** Metadata that is sent with the item in lists. */
  readonly _meta?: JsonObject | undefined
  /** Replaces the server's size limits for this item. To exceed the ceilings, use `Limits.raised`. */
  readonly limits?: Pick<Limits.Options, "maxInputBytes" | "maxOutputBytes"> | undefined
  /** Whether an ask ends the handler, which then runs again from the top. It replaces the server's `replay`. */
  readonly replay?: boolean | undefined
  /**
   * Decides for each request whether the caller can see the item. A hidden item is left out of lists, and other
   * requests treat it as unknown.
   */
  readonly visible?: Effect.Effect<boolean, unknown, R> | undefined
}

/** An effect, or a plain or async function, that says whether an item exists for the caller. */
export type Visible<R> = Effect.Effect<boolean, unknown, R> | ((call: PlainCall) => Awaitable<boolean | undefined>)

/** The options `O` as they may be written: with a plain `visible`, and with `execute` in the place of `handler`. */
export type Definition<O extends { readonly handler: unknown }, RV, Execute> = Omit<O, "handler" | "visible"> & {
  /**
   * Decides for each request whether the caller can see the item. A hidden item is left out of lists, and other
   * requests treat it as unknown.
   */
  readonly visible?: Visible<RV> | undefined
} & (
    | { readonly handler: O["handler"]; readonly execute?: undefined }
    | {
        /** A plain or async function. Throw a `ToolError` to tell the client why. Any other error stays private. */
        readonly execute: Execute
        readonly handler?: undefined
      }
  )

/** Who may call a tool, how often and for how long. */
export interface ToolPolicy {
  /** How long one call may run. It replaces `limits.requestTimeout`. */
  readonly timeout?: Duration.Input | undefined
  /** How many calls may run at once, across all peers. A call that waits for this does not count as running. */
  readonly concurrency?: number | undefined
  /** How many calls each caller may make in a window of time. Anonymous callers count as one. */
  readonly rateLimit?: { readonly limit: number; readonly window: Duration.Input } | undefined
  /** The OAuth scopes that a call over HTTP needs. The caller must have all of them. */
  readonly scopes?: ReadonlyArray<string> | undefined
}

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

/** What the core reads of a tool's options. Features read their own. */
export interface ToolOptions extends Common<never>, ToolPolicy {
  readonly annotations?: Annotations | undefined
  readonly input?: AnySchema | undefined
  readonly output?: AnySchema | undefined
  readonly failure?: AnySchema | undefined
  readonly strict?: boolean | undefined
  readonly handler: (input: JsonObject) => Effect.Effect<unknown, unknown, Call>
}

export interface ToolItem extends Item<unknown> {
  readonly _tag: "Tool"
  readonly options: ToolOptions
}

/** Suggests values for one argument, given what has been typed of it and the other arguments so far. */
export type Completer<R> = (
  value: string,
  others: Readonly<Record<string, string>>
) => Effect.Effect<ReadonlyArray<string>, unknown, R>

/** A completer may also be a plain or async function. */
export type Completers<Key extends PropertyKey> = {
  readonly [K in Key]?: (
    value: string,
    others: Readonly<Record<string, string>>,
    call: PlainCall
  ) => Effect.Effect<ReadonlyArray<string>, unknown, unknown> | Awaitable<ReadonlyArray<string>>
}

/** The services of a whole record of completers. With one `R` for them all, TypeScript infers none. */
export type CompleterServices<C> = {
  [K in keyof C]: C[K] extends (...args: never) => Effect.Effect<unknown, unknown, infer R> ? R : never
}[keyof C]

type Literal = "" | NeedsOutput | Array<Literal>

/**
 * No value has this type. Beside an inline `output`, TypeScript reads a handler as if there were none, and would widen
 * `"on"` to `string`, which then misses the schema. With this among the choices it keeps literals as they are.
 */
export interface NeedsOutput {
  readonly "to return data, give the tool an output schema": never
  readonly [key: string]: Literal
}
