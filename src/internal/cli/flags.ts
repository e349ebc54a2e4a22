/** The command line that `Cli.run` and the `sluice-mcp` command share. */
import type { LogLevel } from "effect/LogLevel"
import { oneLine, quote } from "../base/json.ts"
import { exit } from "../transport/stdio/stdio.ts"

export interface Flags {
  readonly transport: "stdio" | "http" | "sse"
  /** Undefined unless the command line names one. */
  readonly address: { readonly host?: string; readonly port: number } | undefined
  /** Undefined unless the command line names one. */
  readonly logLevel: LogLevel | undefined
  /** In bytes. Undefined unless the command line names it. */
  readonly memory: number | undefined
  readonly noAuth: boolean
  readonly help: boolean
  readonly version: boolean
  readonly paths: ReadonlyArray<string>
}

/** A flag as `parseArgs` takes it. `help` is its spelling and its meaning, and a flag without one is not listed. */
interface Flag {
  readonly type: "string" | "boolean"
  readonly short?: string
  readonly multiple?: true
  readonly help?: readonly [spelling: string, meaning: string]
}

export type FlagTable = Readonly<Record<string, Flag>>

/** What a command line gave for the flags of a table. */
export type Values<T extends FlagTable> = {
  readonly [Name in keyof T]?: T[Name] extends { readonly type: "boolean" }
    ? boolean
    : T[Name] extends { readonly multiple: true }
      ? ReadonlyArray<string>
      : string
}

export const helpFlag = {
  help: { type: "boolean", short: "h", help: ["-h, --help", "print this"] }
} as const satisfies FlagTable

export const serverFlags = {
  transport: {
    type: "string",
    short: "t",
    help: ["-t, --transport stdio|http|sse", "how to serve (default: stdio); http and sse both serve /mcp and /sse"]
  },
  address: {
    type: "string",
    help: ["--address HOST:PORT", "where to listen (default: localhost:8081); --sse-address means the same"]
  },
  "sse-address": { type: "string" },
  "no-auth": {
    type: "boolean",
    help: ["--no-auth", "let anyone in beyond loopback; to require keys, set SLUICE_MCP_API_KEYS instead"]
  },
  memory: {
    type: "string",
    help: ["--memory SIZE", "the most that clients can make it hold, such as 512MiB (default: a quarter of the heap)"]
  },
  "log-level": {
    type: "string",
    help: ["--log-level LEVEL", "debug, info, warning, error or none (default: info); debug shows every refusal"]
  },
  ...helpFlag,
  version: { type: "boolean", short: "v", help: ["-v, --version", "print the server's version"] }
} as const satisfies FlagTable

/** One section of a program's help. */
export const helpOn = (heading: string, table: FlagTable): string => {
  const lines = Object.values(table).flatMap(({ short, help }) =>
    help === undefined ? [] : [`  ${`${short === undefined ? "    " : ""}${help[0]}`.padEnd(30)}  ${help[1]}`]
  )
  return [`${heading}:`, ...lines].join("\n")
}

export interface Parsed<T extends FlagTable> {
  readonly values: Values<T>
  /** The arguments that are no flags, up to `--`. */
  readonly words: ReadonlyArray<string>
  /** What follows `--`, if that is there. */
  readonly rest: ReadonlyArray<string> | undefined
}

/** Throws an error whose message is fit to print, as do the functions below. */
export const parse = <T extends FlagTable>(args: ReadonlyArray<string>, table: T): Parsed<T> => {
  const end = args.indexOf("--")
  try {
    // An import would load every part of `node:util`, and each millisecond of a start counts.
    const { values, positionals } = process.getBuiltinModule("node:util").parseArgs({
      args: args.slice(0, end === -1 ? undefined : end),
      allowPositionals: true,
      options: table as FlagTable
    })
    return { values: values as Values<T>, words: positionals, rest: end === -1 ? undefined : args.slice(end + 1) }
  } catch (error) {
    // Node goes on with advice about positional arguments.
    throw new Error((error as Error).message.split(/\.\s/, 1)[0])
  }
}

export const addressOf = (text: string): NonNullable<Flags["address"]> => {
  const [, host, port] = /^(?:(\[[^\]]+\]|[^:\s/]*):)?(\d{1,5})$/.exec(text) ?? []
  if (port === undefined || Number(port) > 65_535) {
    throw new Error(`The address must be HOST:PORT, such as localhost:8081, not ${quote(text)}`)
  }
  return { ...(host && { host: host.replace(/^\[|\]$/g, "") }), port: Number(port) }
}

const logLevels: ReadonlyArray<LogLevel> = ["All", "Trace", "Debug", "Info", "Warn", "Error", "Fatal", "None"]

const logLevelOf = (text: string): LogLevel => {
  const level = logLevels.find((name) => name.toLowerCase() === text.toLowerCase().replace(/^warning$/, "warn"))
  if (level !== undefined) return level
  throw new Error(`The log level must be debug, info, warning, error or none, not ${quote(text)}`)
}

/** `M` alone is binary, as it is to Docker and to Java. `MB` is decimal. */
export const bytesOf = (flag: string, text: string): number => {
  const [, number, prefix = "", unit = ""] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i?b?)|b?)$/.exec(text.toLowerCase()) ?? []
  const bytes = Math.floor(Number(number) * (unit === "b" ? 1000 : 1024) ** ["", "k", "m", "g", "t"].indexOf(prefix))
  if (Number.isSafeInteger(bytes) && bytes > 0) return bytes
  throw new Error(`${flag} must be a number of bytes, or a size such as 50KiB, 512M or 1GB, not ${quote(text)}`)
}

export const flagsOf = ({ values, words, rest = [] }: Parsed<typeof serverFlags>, maxPaths: number): Flags => {
  const { transport = "stdio", help = false, version = false, "no-auth": noAuth = false } = values
  if (transport !== "stdio" && transport !== "http" && transport !== "sse") {
    throw new Error(`The transport must be stdio, http or sse, not ${quote(transport)}`)
  }
  const paths = [...words, ...rest]
  const extra = paths[maxPaths]
  if (extra !== undefined) throw new Error(`Unexpected argument ${quote(extra)}`)
  const address = values.address ?? values["sse-address"]
  if (address !== undefined && transport === "stdio") throw new Error("An address needs -t http or -t sse")
  if (noAuth && transport === "stdio") throw new Error("--no-auth needs -t http or -t sse")
  return {
    transport,
    address: address === undefined ? undefined : addressOf(address),
    logLevel: values["log-level"] === undefined ? undefined : logLevelOf(values["log-level"]),
    memory: values.memory === undefined ? undefined : bytesOf("--memory", values.memory),
    noAuth,
    help,
    version,
    paths
  }
}

/** Ends the program with one line on stderr. */
export const fail = (program: string, problem: string, code: number): void => {
  process.stderr.write(`${program}: ${oneLine(problem)}\n`)
  exit(code)
}

/** What `read` makes of the command line; or nothing, after saying what is wrong with it. */
export const orUsage = <A>(program: string, read: () => A): A | undefined => {
  try {
    return read()
  } catch (error) {
    fail(program, `${(error as Error).message}; see --help`, 2)
    return undefined
  }
}

/** Ends the program with text on stdout. */
export const print = (text: string): void => void process.stdout.write(`${text}\n`, () => process.exit(0))
