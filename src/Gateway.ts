/** Serves another MCP server's tools, resources and prompts as this server's own. */
import type { Item } from "./internal/server/catalog/item.ts"
import type { Options } from "./internal/features/gateway/settings.ts"
import { sourceOf } from "./internal/features/gateway/source.ts"
import type { Target } from "./internal/features/gateway/target.ts"

export type { Options, Target }

/**
 * Makes an item that serves everything that the `target` server offers. If the target is a command, it starts and stops
 * with this server, and is restarted if it exits. With `{ server }`, it is a server of an official SDK, which runs in
 * this process.
 *
 * @example
 * ```ts
 * import * as Cli from "sluice-mcp/Cli"
 * import * as Gateway from "sluice-mcp/Gateway"
 *
 * const git = Gateway.mount({ command: "uvx", args: ["mcp-server-git"] }, { prefix: "git_" })
 *
 * Cli.run({ name: "gateway", items: [git] })
 * ```
 */
export const mount = <R = never>(target: Target, options: Options<R> = {}): Item<R> => sourceOf(target, options)
