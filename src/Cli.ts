/** Runs a server as a whole program, with command-line flags that choose its transport. */
import type * as Layer from "effect/Layer"
import type * as Http from "./Http.ts"
import type { Item, Provide } from "./internal/server/catalog/item.ts"
import { helpOn, print, readFlags, serverFlags } from "./internal/cli/flags.ts"
import { type ProgramOptions, serve } from "./internal/cli/program.ts"
import { identityOf } from "./internal/server/config.ts"
import type * as Server from "./Server.ts"

/**
 * Reads the command line, runs the server and then exits the process. The exit code is 0 at the end of stdin or on a
 * signal. After a failure, the reason is written to stderr. The HTTP options apply with `-t http` and `-t sse`. Over
 * HTTP, the keys in `SLUICE_MCP_API_KEYS` are required if it is set. An unhandled rejection is logged, and the server
 * goes on. The `services` layer provides what the handlers need.
 *
 * @example
 * ```ts
 * import { Tool } from "sluice-mcp"
 * import * as Cli from "sluice-mcp/Cli"
 *
 * const hello = Tool.make("hello", { description: "Say hello", execute: () => "Hello!" })
 *
 * Cli.run({ name: "greeter", version: "1.0.0", items: [hello] })
 * ```
 */
export const run = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Http.Options<I, R, RA, RC> & Http.Address,
  ...[services]: Provide<Server.Requirements<I, R> | Http.Requirements<never, RA | RC>>
): void => {
  const { name } = identityOf(options)
  const flags = readFlags(name)
  if (flags?.help) print(`Usage: ${name} [options]\n\n${helpOn("Options", serverFlags)}`)
  else if (flags) serve(options as ProgramOptions, services as Layer.Layer<never, unknown> | undefined, flags)
}
