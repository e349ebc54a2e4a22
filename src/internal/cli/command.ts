/** The `sluice-mcp` command. */
import { statSync } from "node:fs"
import { demo, tryIt } from "./demo.ts"
import { fail, type FlagTable, flagsOf, helpOn, orUsage, parse, print, serverFlags } from "./flags.ts"
import { serve } from "./program.ts"
import { messageOf } from "../base/mistake.ts"
import { loadModule } from "./module.ts"

const program = "sluice-mcp"

interface Command {
  readonly summary: string
  /** `name` is the program's with the command's, for messages. */
  readonly load: () => Promise<{ readonly main: (name: string, args: ReadonlyArray<string>) => void }>
}

const commands = new Map<string, Command>([
  ["proxy", { summary: "serve other MCP servers, behind limits and auth", load: () => import("./proxy.ts") }],
  ["openapi", { summary: "serve a REST API from its OpenAPI document", load: () => import("./openapi.ts") }],
  ["list", { summary: "print a server's tools, resources and prompts", load: () => import("./list.ts") }],
  ["call", { summary: "call one tool, and print its result", load: () => import("./call.ts") }],
  ["read", { summary: "print one resource", load: () => import("./read.ts") }],
  ["prompt", { summary: "print the messages of one prompt", load: () => import("./prompt.ts") }],
  ["pin", { summary: "show how a proxy's servers have changed, and accept it", load: () => import("./pin.ts") }],
  ["logout", { summary: "forget the tokens that are kept for a server", load: () => import("./logout.ts") }]
])

const table = {
  watch: { type: "boolean", help: ["--watch", "reload the module when it, or a file that it imports, is saved"] },
  ...serverFlags
} as const satisfies FlagTable

const help = (): string => `Usage: ${program} [options] [module]
       ${program} COMMAND [options]

Serves the server options that the module exports by default, with the layer that it exports as \`services\`, if any.
With no module, serves a demo tool.

Commands, each with its own --help:
${[...commands].map(([name, { summary }]) => `  ${name.padEnd(9)}${summary}`).join("\n")}

${helpOn("Options", table)}`

const serveModule = async (args: ReadonlyArray<string>): Promise<void> => {
  const flags = orUsage(program, () => {
    const parsed = parse(args, table)
    const given = { ...flagsOf(parsed, 1), watch: parsed.values.watch }
    if (given.watch && !given.help && given.paths.length === 0) throw new Error("--watch needs a module")
    return given
  })
  if (flags === undefined) return
  if (flags.help) return print(help())
  const [path] = flags.paths
  if (path === undefined) return serve(demo, undefined, flags, { hint: tryIt })
  try {
    if (flags.watch) return await (await import("./watch/watch.ts")).watch(path, flags)
    const { options, services } = await loadModule(path)
    serve(options, services, flags)
  } catch (error) {
    fail(program, `cannot serve ${path}: ${messageOf(error)}`, 1)
  }
}

export const main = async (): Promise<void> => {
  const args = process.argv.slice(2)
  const [word = "", ...rest] = args
  const command = commands.get(word)
  // A module may have the name of a command that was added after it was written.
  if (command === undefined || statSync(word, { throwIfNoEntry: false })?.isFile()) return serveModule(args)
  ;(await command.load()).main(`${program} ${word}`, rest)
}
