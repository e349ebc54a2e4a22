/** Serves the tools of an `effect/ai` Toolkit without changes to them. */
import * as AiTool from "effect/ai/Tool"
import type * as AiToolkit from "effect/ai/Toolkit"
import type * as Effect from "effect/Effect"
import { Mistake } from "./internal/base/mistake.ts"
import type { Policy } from "./internal/features/options.ts"
import { adapt } from "./internal/features/toolkit/adapt.ts"
import type { Tool } from "./Tool.ts"

type Needs<T> = T extends AiTool.Any
  ? AiTool.RequiresHandler<T> extends true
    ? AiTool.Handler<T["name"]> | AiTool.HandlerServices<T>
    : never
  : never

type Policies<Tools> = { readonly [Name in keyof Tools]?: Policy<unknown> }

type PolicyNeeds<P> = {
  [Name in keyof P]: P[Name] extends { readonly visible: Effect.Effect<unknown, unknown, infer R> } ? R : never
}[keyof P]

const hasHandler = (tool: AiTool.Any): boolean =>
  AiTool.isProviderDefined(tool) ? tool.requiresHandler : !AiTool.isClientExecuted(tool)

/**
 * Makes a server item for each tool in the toolkit that has a handler. Provide the server with the toolkit's `toLayer`
 * and with its tools' dependencies. A declared failure is sent to the model, and a tool with `needsApproval` runs only
 * after the user agrees. `policies` sets `visible`, `scopes`, `rateLimit`, `concurrency`, `timeout`, `limits` and
 * `paging` for each tool, by name.
 *
 * @example
 * ```ts
 * import * as AiTool from "effect/ai/Tool"
 * import * as AiToolkit from "effect/ai/Toolkit"
 * import { Effect, Schema } from "effect"
 * import * as Cli from "sluice-mcp/Cli"
 * import * as Toolkit from "sluice-mcp/Toolkit"
 *
 * const Shop = AiToolkit.make(
 *   AiTool.make("track", { parameters: Schema.Struct({ order: Schema.String }), success: Schema.String })
 * )
 * const ShopLive = Shop.toLayer({ track: ({ order }) => Effect.succeed(`${order} has shipped`) })
 *
 * Cli.run({ name: "shop", items: Toolkit.tools(Shop, { track: { concurrency: 4 } }) }, ShopLive)
 * ```
 */
export const tools = <Tools extends Record<string, AiTool.Any>, P extends Policies<Tools> = {}>(
  toolkit: AiToolkit.Toolkit<Tools>,
  policies?: P & Policies<Tools> & Record<Exclude<keyof P, keyof Tools>, never>
): Array<Tool<Needs<Tools[keyof Tools]> | PolicyNeeds<P>, unknown, unknown, PolicyNeeds<P>>> => {
  const given = new Map(Object.entries<Policy<unknown> | undefined>(policies ?? {}))
  // A misspelt name would leave its tool open to everyone.
  const unknown = [...given.keys()].find((name) => !Object.hasOwn(toolkit.tools, name))
  if (unknown !== undefined) throw new Mistake(`The toolkit has no tool ${unknown}, for which a policy was given`)
  return Object.values(toolkit.tools)
    .filter(hasHandler)
    .map((tool) => adapt(tool, given.get(tool.name)))
}
