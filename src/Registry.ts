/** Adds and removes items while a server runs, and tells subscribers when a resource changes. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { InvalidConfig, SetupError } from "./Errors.ts"
import type { Item, ServicesOf, Unmet } from "./internal/server/catalog/item.ts"

export type { Item }

/** The methods of the `Registry` service. */
export interface Service {
  /**
   * Adds an item, whose handlers get the services in the current context. It fails if the name or URI is already in
   * use. To add items while serving, the server needs `listChanged: true`.
   */
  readonly register: <I extends Item<unknown>>(item: I) => Effect.Effect<void, SetupError, Unmet<ServicesOf<I>>>
  /** Removes an item, or the tool with this name, and returns whether it was registered. Running calls continue. */
  readonly remove: (item: Item<unknown> | string) => Effect.Effect<boolean, InvalidConfig>
  /**
   * Tells a resource's subscribers, on every node, that it has changed. With `callers`, only those callers are told.
   */
  readonly updated: (
    uri: string,
    options?: { readonly callers?: ReadonlyArray<string> | undefined }
  ) => Effect.Effect<void>
}

/**
 * The service that holds a server's items. Every handler can use it, and `Server.runStdio` and `Http.run` provide it.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Registry, Tool } from "sluice-mcp"
 *
 * const addGreeting = Effect.gen(function* () {
 *   const registry = yield* Registry.Registry
 *   yield* registry.register(Tool.make("hello", { execute: () => "Hello!" }))
 * })
 * ```
 */
export class Registry extends Context.Service<Registry, Service>()("sluice-mcp/Registry") {}
