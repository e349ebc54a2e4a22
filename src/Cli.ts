/** Runs a server as a whole program, with command-line flags that choose its transport. */
import type * as Layer from "effect/Layer"
import type * as Http from "./Http.ts"
import type { Item, Provide } from "./internal/server/catalog/item.ts"
import { type CommandLine, declare, type Flag, readFlags, scriptName } from "./internal/cli/own.ts"
import { nameOf, type ProgramOptions, serve } from "./internal/cli/program.ts"
import type * as Server from "./Server.ts"

export type { CommandLine, Flag }

/**
 * Reads all the flags and arguments of the program's own. `Cli.run` then accepts them, and lists the flags in its help. A command line
 * that is wrong gives no values, and `Cli.run` says what is wrong with it.
 *
 * @example
 * ```ts
 * import { Tool } from "sluice-mcp"
 * import * as Cli from "sluice-mcp/Cli"
 *
 * const { values } = Cli.parse({ greeting: { type: "string", description: "what to say (default: Hello)" } })
 *
 * Cli.run({ name: "greeter", items: [Tool.make("hello", { execute: () => values.greeting ?? "Hello" })] })
 * ```
 */
export const parse = <const T extends Readonly<Record<string, Flag>>>(
  flags: T,
  options?: {
    /** How many arguments that are no flags the program takes at most. The default is none. */
    readonly positionals?: number | undefined
  }
): CommandLine<T> => declare(flags, options?.positionals ?? 0)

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
  options: Http.Options<I, R, RA, RC> &
    Http.Address & {
      /** The arguments to read, in the place of the process's. It is for a program that has a parser of its own. */
      readonly args?: ReadonlyArray<string> | undefined
    },
  ...[services]: Provide<Server.Requirements<I, R> | Http.Requirements<never, RA | RC>>
): void => {
  const { args, ...ofServer } = options
  const program = nameOf(options, scriptName())
  const flags = readFlags(program, args)
  if (flags) serve(ofServer as ProgramOptions, services as Layer.Layer<never, unknown> | undefined, flags, { program })
}
