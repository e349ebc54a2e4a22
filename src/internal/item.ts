/** What tools, resources and prompts have in common. */
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Covariant } from "effect/Types"
import type { Call } from "../Call.ts"
import type { Icon } from "../Content.ts"
import type { JsonObject } from "./json.ts"

declare const Requires: unique symbol

/** A tool, resource, resource template or prompt, whose effects need the services `R`. */
export interface Item<out R = never> {
  readonly _tag: "Tool" | "Resource" | "ResourceTemplate" | "Prompt"
  readonly name: string
  /** Exists in the type alone. */
  readonly [Requires]?: { readonly services: Covariant<R> }
}

export type ServicesOf<I> = I extends Item<infer R> ? R : never

/** What is left of `R` for the application to provide, since every call gets `Call`, `Scope`, `Registry` and `Server`. */
export type Unmet<R> = Exclude<R, Call | Scope.Scope | { readonly key: "sluice-mcp/Registry" | "sluice-mcp/Server" }>

/** The last argument of a function that runs a server: a layer for `R`, which may be left out if `R` is nothing. */
export type Provide<R> = [R] extends [never]
  ? [services?: Layer.Layer<never, unknown> | undefined]
  : [services: Layer.Layer<NoInfer<R>, unknown>]

/** The options that every item takes. */
export interface Common<R> {
  /** A name for people. */
  readonly title?: string | undefined
  readonly description?: string | undefined
  readonly icons?: ReadonlyArray<Icon> | undefined
  readonly _meta?: JsonObject | undefined
  /** Runs for each request. A hidden item is absent from lists, and unknown everywhere else. */
  readonly visible?: Effect.Effect<boolean, unknown, R> | undefined
}

/** Suggests values for one argument, given what has been typed of it and the other arguments so far. */
export type Completer<R> = (
  value: string,
  others: Readonly<Record<string, string>>
) => Effect.Effect<ReadonlyArray<string>, unknown, R>

export type Completers<Key extends PropertyKey> = { readonly [K in Key]?: Completer<unknown> }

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
