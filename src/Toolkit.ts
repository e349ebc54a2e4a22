/** Serves the tools of an `effect/ai` Toolkit as they are. */
import * as AiTool from "effect/ai/Tool"
import type * as AiToolkit from "effect/ai/Toolkit"
import { adapt } from "./internal/toolkit/adapt.ts"
import type { Tool } from "./Tool.ts"

type Needs<T> = T extends AiTool.Any
  ? AiTool.RequiresHandler<T> extends true
    ? AiTool.Handler<T["name"]> | AiTool.HandlerServices<T>
    : never
  : never

const hasHandler = (tool: AiTool.Any): boolean =>
  AiTool.isProviderDefined(tool) ? tool.requiresHandler : !AiTool.isClientExecuted(tool)

/**
 * A server's items for the tools that have handlers. Provide the server with the toolkit's `toLayer`, and with its tools'
 * dependencies. A declared failure reaches the model, and a tool with `needsApproval` runs only after the user's yes.
 */
export const tools = <Tools extends Record<string, AiTool.Any>>(
  toolkit: AiToolkit.Toolkit<Tools>
): Array<Tool<Needs<Tools[keyof Tools]>>> => Object.values(toolkit.tools).filter(hasHandler).map(adapt)
