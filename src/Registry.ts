/** What a server offers, for changing it while the server runs. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { InvalidConfig, SetupError } from "./Errors.ts"
import type { Item, ServicesOf, Unmet } from "./internal/item.ts"

export type { Item }

/** What the `Registry` key stands for. */
export interface Service {
  /**
   * Adds an item, with the services that are in context here. A second use of a name or URI fails: nothing is
   * replaced. While serving, the server needs `listChanged: true`.
   */
  readonly register: <I extends Item<unknown>>(item: I) => Effect.Effect<void, SetupError, Unmet<ServicesOf<I>>>
  /** Removes an item, or the tool of this name, and says whether it was there. Calls that are running go on. */
  readonly remove: (item: Item<unknown> | string) => Effect.Effect<boolean, InvalidConfig>
  /** Tells those subscribed to a resource, on every node, that it has changed. `callers` narrows who hears. */
  readonly updated: (
    uri: string,
    options?: { readonly callers?: ReadonlyArray<string> | undefined }
  ) => Effect.Effect<void>
}

/** A server's items. Every handler has it, and `Server.runStdio` and `Http.run` provide it. */
export class Registry extends Context.Service<Registry, Service>()("sluice-mcp/Registry") {}
