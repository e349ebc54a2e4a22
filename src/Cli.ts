/** A server as a whole program, with flags to choose its transport. */
import type * as Layer from "effect/Layer"
import type * as Http from "./Http.ts"
import { identityOf } from "./internal/config.ts"
import { optionsHelp, print, readFlags } from "./internal/flags.ts"
import type { Item, Provide } from "./internal/item.ts"
import { type ProgramOptions, serve } from "./internal/program.ts"
import type * as Server from "./Server.ts"

/**
 * Reads the command line, serves, and exits: with 0 at the end of stdin or on a signal, and otherwise with the reason on
 * stderr. The HTTP options apply under `-t http` and `-t sse`. `services` provides what the handlers need.
 */
export const run = <I extends Item<unknown> = never, R = never, RA = never, RC = never>(
  options: Http.Options<I, R, RA, RC> & Http.Address,
  ...[services]: Provide<Server.Requirements<I, R> | Http.Requirements<never, RA | RC>>
): void => {
  const { name } = identityOf(options)
  const flags = readFlags(name, 0)
  if (flags?.help) print(`Usage: ${name} [options]\n\n${optionsHelp}`)
  else if (flags) serve(options as ProgramOptions, services as Layer.Layer<never, unknown> | undefined, flags)
}
