/** `sluice-mcp proxy`. */
import * as Gateway from "../../../Gateway.ts"
import { quote } from "../../base/json.ts"
import type { Item } from "../../catalog/item.ts"
import { filterOf } from "../../catalog/filter.ts"
import { fail, type FlagTable, helpOn, orUsage, parse, print, type Values } from "../flags.ts"
import type { Upstream } from "./config/read.ts"
import { identity } from "./identity.ts"
import { messageOf } from "./module.ts"
import { resultLimits, servingFlags, servingHelp, servingOf } from "./serving.ts"
import { targetFlags, targetOf, toolTimeoutOf } from "./target.ts"
import { say } from "./terminal.ts"

const upstreamFlags = {
  ...targetFlags,
  config: { type: "string", help: ["--config FILE", "the servers of a host's file, such as mcp.json"] },
  isolation: {
    type: "string",
    help: ["--isolation shared|caller", "one process for everyone (default), or one for each caller or session"]
  },
  "no-roots": {
    type: "boolean",
    help: ["--no-roots", "withhold clients' roots; with isolation or on stdio, they can replace a server's folders"]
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

/** A mount filters by the server's own names, and a user may write the name that a client sees, with its prefix. */
const filtersFor = ({ prefix, ...file }: Upstream, flags: Values<typeof table>): Gateway.Options => {
  const spellings = (pattern: string): Array<string> =>
    prefix !== undefined && pattern.startsWith(prefix) ? [pattern, pattern.slice(prefix.length)] : [pattern]
  const include = flags.include?.flatMap(spellings)
  return {
    include: file.include?.filter(filterOf(include).allows) ?? include,
    exclude: [...file.exclude, ...(flags.exclude ?? []).flatMap(spellings)]
  }
}

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const parsed = parse(args, table)
    const { config, isolation = "shared", prefix = "" } = parsed.values
    if (parsed.values.help) return print(help(name))
    if (parsed.values.version) return print(identity.version)
    if (parsed.words[0] !== undefined) throw new Error(`Put -- before the command ${quote(parsed.words[0])}`)
    const target = targetOf(parsed)
    if ((target === undefined) === (config === undefined)) throw new Error("Give one of -- COMMAND, --url and --config")
    if (isolation !== "shared" && isolation !== "caller") throw new Error("--isolation must be shared or caller")
    if (!/^[\w.-]*$/.test(prefix)) throw new Error("--prefix may have only letters, digits, _, - and .")
    const timeout = toolTimeoutOf(parsed.values.timeout)
    const { start, urls } = servingOf(parsed, 0)

    const upstreams = async (): Promise<ReadonlyArray<Upstream>> => {
      if (target !== undefined) return [{ target, name: undefined, prefix: undefined, include: undefined, exclude: [] }]
      const read = (await import("./config/read.ts")).readConfig(config!, process.env, urls)
      for (const warning of read.warnings) say(`${name}: ${warning}`)
      return read.upstreams
    }
    const mount = (upstream: Upstream): Item =>
      Gateway.mount(upstream.target, {
        name: upstream.name,
        prefix: upstream.prefix,
        ...filtersFor(upstream, parsed.values),
        isolation: isolation === "caller" ? isolation : undefined,
        roots: parsed.values["no-roots"] ? false : undefined,
        timeout,
        limits: resultLimits
      })
    upstreams()
      .then((all) =>
        start(
          all.map((each) => mount({ ...each, prefix: prefix + (each.prefix ?? "") })),
          { logging: true }
        )
      )
      .catch((error: unknown) => fail(name, messageOf(error), 1))
  })
