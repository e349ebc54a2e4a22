/** `sluice-mcp proxy`. */
import { quote } from "../base/json.ts"
import { fail, type FlagTable, helpOn, orUsage, parse, print } from "./flags.ts"
import { identity } from "./identity.ts"
import { messageOf } from "../base/mistake.ts"
import { type ForAll, mounter } from "./mounting.ts"
import { servingFlags, servingHelp, servingOf } from "./serving.ts"
import { signingIn, targetFlags, targetOf, toolTimeoutOf } from "./target.ts"
import { say } from "./terminal.ts"

const upstreamFlags = {
  ...targetFlags,
  config: {
    type: "string",
    help: ["--config FILE", "servers, keys and roles from a file, or a host's mcp.json; a save reloads it"]
  },
  isolation: {
    type: "string",
    help: [
      "--isolation shared|caller",
      "one process for all, or one for each session too (default: for each known caller)"
    ]
  },
  "max-processes": {
    type: "string",
    help: ["--max-processes COUNT", "how many callers may have their own process of a server (default: 16)"]
  },
  roots: {
    type: "boolean",
    help: ["--roots", "pass on clients' roots over HTTP; they can replace a server's folders"]
  },
  "no-roots": { type: "boolean", help: ["--no-roots", "withhold the client's roots on stdio too"] },
  replay: {
    type: "boolean",
    help: ["--replay", "leave a 2026-07-28 server's questions to it, for clients that drop requestState"]
  },
  prefix: { type: "string", help: ["--prefix TEXT", "put this before the name of each tool and prompt"] },
  timeout: { type: "string", help: ["--timeout SECONDS", "cancel a tool's call after this long"] }
} as const satisfies FlagTable

const table = { ...upstreamFlags, ...servingFlags } as const

const help = (name: string): string => `Usage: ${name} [options] -- COMMAND [ARGUMENT...]
       ${name} [options] --url URL
       ${name} [options] --config FILE

Serves the tools, resources and prompts of other MCP servers, within limits and in every revision of the protocol.
A lone server keeps its names. With several, tools and prompts are named <server>_<name>.

${helpOn("Servers", upstreamFlags)}

${servingHelp()}`

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const parsed = parse(args, table)
    const { config, isolation, prefix = "", "max-processes": maxProcesses } = parsed.values
    if (parsed.values.help) return print(help(name))
    if (parsed.values.version) return print(identity.version)
    if (parsed.words[0] !== undefined) throw new Error(`Put -- before the command ${quote(parsed.words[0])}`)
    const target = targetOf(parsed)
    if ((target === undefined) === (config === undefined)) throw new Error("Give one of -- COMMAND, --url and --config")
    if (isolation !== undefined && isolation !== "shared" && isolation !== "caller")
      throw new Error("--isolation must be shared or caller")
    if (!/^[1-9]\d*$/.test(maxProcesses ?? "1")) throw new Error("--max-processes must be a number, such as 32")
    if (parsed.values.roots && parsed.values["no-roots"]) throw new Error("Give one of --roots and --no-roots")
    if (!/^[\w.-]*$/.test(prefix)) throw new Error("--prefix may have only letters, digits, _, - and .")
    const timeout = toolTimeoutOf(parsed.values.timeout)
    const serving = servingOf(parsed, 0)
    if (!serving.isStdio && parsed.values["client-id"] !== undefined)
      throw new Error("--client-id is for a proxy on stdio")

    const forAll: ForAll = {
      options: {
        isolation,
        replay: parsed.values.replay,
        roots: parsed.values["no-roots"] ? false : parsed.values.roots,
        maxProcesses: maxProcesses === undefined ? undefined : Number(maxProcesses),
        timeout,
        limits: serving.itemLimits()
      },
      prefix,
      include: parsed.values.include,
      exclude: parsed.values.exclude,
      // Over HTTP, every caller would act as the user who has started the command.
      signingIn: serving.isStdio ? (each) => signingIn(each, parsed.values) : undefined
    }
    if (target !== undefined) {
      const lone = { target, name: undefined, prefix: undefined, include: undefined, exclude: [] }
      return serving.start([mounter(forAll)(lone, [])], { logging: true })
    }
    // A signal that comes before the file is followed would end the process. Any save until then is noticed anyway.
    if (!serving.isStdio) process.on("SIGHUP", () => {})
    import("./config/endpoint.ts")
      .then(({ serveFile }) => serveFile(config!, serving, forAll, (warning) => say(`${name}: ${warning}`)))
      .catch((error: unknown) => fail(name, messageOf(error), 1))
  })
