/** What the commands share that serve something other than a module: their flags, and the server's options from those. */
import * as Layer from "effect/Layer"
import * as Limits from "../../Limits.ts"
import type { Server } from "../../Server.ts"
import { MiB } from "../base/bounds.ts"
import { quote } from "../base/json.ts"
import { HowToRaise } from "../base/options.ts"
import type { Item } from "../server/catalog/item.ts"
import { bytesOf, type Flags, flagsOf, type FlagTable, helpOn, type Parsed, serverFlags } from "./flags.ts"
import { type ProgramOptions, serve } from "./program.ts"
import { type Access, accessFlags, accessOf } from "./access.ts"
import { type Reloadable, reloading } from "./reload.ts"
import { identity } from "./identity.ts"
import { tracing } from "./tracing.ts"

const toolFlags = {
  include: {
    type: "string",
    multiple: true,
    help: ["--include PATTERN", "serve only the names that match; * is any text"]
  },
  exclude: { type: "string", multiple: true, help: ["--exclude PATTERN", "leave out the names that match"] },
  "tool-search": {
    type: "boolean",
    help: ["--tool-search", "list search_tools and call_tool in the place of the tools"]
  },
  "page-bytes": {
    type: "string",
    help: ["--page-bytes SIZE", "send a longer text in pages (default: 4 MiB, the largest result)"]
  },
  limit: {
    type: "string",
    multiple: true,
    help: ["--limit NAME=VALUE", "set a size or a count among the limits, such as maxOutputBytes=16MiB"]
  }
} as const satisfies FlagTable

export const servingFlags = { ...toolFlags, ...serverFlags, ...accessFlags } as const satisfies FlagTable

export const servingHelp = (): string =>
  [helpOn("What is served", toolFlags), helpOn("Serving", serverFlags), helpOn("Access over HTTP", accessFlags)].join(
    "\n\n"
  )

const limitNames = Object.keys(Limits.defaults).filter((name) => name.startsWith("max"))

const limitOf = (text: string): readonly [string, number] => {
  const [, name = "", value = ""] = /^([^=]*)=(.*)$/.exec(text) ?? []
  if (!limitNames.includes(name))
    throw new Error(`--limit must be NAME=VALUE, where NAME is one of ${limitNames.join(", ")}`)
  if (name.endsWith("Bytes")) return [name, bytesOf(`--limit ${name}`, value)]
  if (/^\d+$/.test(value)) return [name, Number(value)]
  throw new Error(`--limit ${name} must be a whole number, not ${quote(value)}`)
}

const howToRaise = Layer.succeed(HowToRaise, (limit) => `--limit ${limit}=SIZE`)

/** What runs with a server, besides its options. */
interface Companions {
  readonly services?: Layer.Layer<never, unknown> | undefined
  /** Is built once the server is serving. */
  readonly beside?: Layer.Layer<never, unknown, Server>
  readonly reloadables?: ReadonlyArray<Reloadable>
}

/** Where a config file and a flag set the same thing, the flag wins. */
export interface Serving {
  readonly isStdio: boolean
  /** The roots at which the server will be reached. */
  readonly urls: ReadonlyArray<string>
  readonly access: Access
  /** The limits for each item that is served. */
  readonly itemLimits: (ofFile?: Limits.Options) => Limits.Options
  readonly start: (items: ReadonlyArray<Item>, more?: ProgramOptions, companions?: Companions) => void
}

/** The limits of the server, and those of each of its items. */
export const limitsFrom = (given: Limits.Options): readonly [server: Limits.Options, item: Limits.Options] => {
  // A result has room for a screenshot. The calls only wait for another server, so a client may have more than the library allows.
  const { maxOutputBytes = 4 * MiB, ...others } = given
  return [Limits.raised({ maxConcurrentRequests: 64, ...others }), Limits.raised({ maxOutputBytes })]
}

const urlsOf = ({ transport, address }: Flags, publicUrl: string | undefined): Array<string> => {
  if (transport === "stdio") return []
  const { host = "localhost", port = 8081 } = address ?? {}
  const hosts = ["localhost", "127.0.0.1", host.includes(":") ? `[${host}]` : host]
  return [...hosts.map((each) => `http://${each}:${port}`), publicUrl ?? ""]
    .filter((url) => URL.canParse(url))
    .map((url) => new URL(url).href.replace(/\/(?:mcp\/?)?$/, ""))
}

/** Throws an error whose message is fit to print. `maxWords` is how many arguments the command takes. */
export const servingOf = (parsed: Parsed<typeof servingFlags>, maxWords: number): Serving => {
  const { values } = parsed
  const flags = flagsOf({ ...parsed, rest: undefined }, maxWords)
  const access = accessOf(values, flags)
  const paging =
    values["page-bytes"] === undefined ? true : { pageBytes: bytesOf("--page-bytes", values["page-bytes"]) }
  const ofFlags = Object.fromEntries(values.limit?.map(limitOf) ?? [])
  return {
    isStdio: flags.transport === "stdio",
    access,
    itemLimits: (ofFile) => limitsFrom({ ...ofFile, ...ofFlags })[1],
    urls: urlsOf(flags, values["public-url"]),
    start: (items, more, { services = Layer.empty, beside = Layer.empty, reloadables = [] } = {}) => {
      const [limits] = limitsFrom({ ...more?.limits, ...ofFlags })
      const toolSearch = values["tool-search"] ?? more?.toolSearch
      serve(
        { ...identity, items, paging, ...more, limits, toolSearch },
        Layer.mergeAll(howToRaise, services, tracing),
        flags,
        {
          access,
          beside: Layer.merge(Layer.orDie(beside), reloading([...reloadables, ...(access.reloadables ?? [])]))
        }
      )
    }
  }
}
