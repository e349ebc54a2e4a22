/** The command line that `Cli.run` and the `sluice-mcp` command share. */
import { oneLine, quote } from "./json.ts"
import { exit } from "./stdio.ts"

export interface Flags {
  readonly transport: "stdio" | "http" | "sse"
  /** Undefined unless the command line names one. */
  readonly address: { readonly host?: string; readonly port: number } | undefined
  readonly help: boolean
  readonly version: boolean
  readonly paths: ReadonlyArray<string>
}

export const optionsHelp = `Options:
  -t, --transport stdio|http|sse  how to serve (default: stdio); http and sse both serve /mcp and /sse
      --address HOST:PORT         where to listen (default: localhost:8081); --sse-address means the same
  -h, --help                      print this
  -v, --version                   print the server's version`

const addressOf = (text: string): NonNullable<Flags["address"]> => {
  const [, host, port] = /^(?:(\[[^\]]+\]|[^:\s/]*):)?(\d{1,5})$/.exec(text) ?? []
  if (port === undefined || Number(port) > 65_535) {
    throw new Error(`The address must be HOST:PORT, such as localhost:8081, not ${quote(text)}`)
  }
  return { ...(host && { host: host.replace(/^\[|\]$/g, "") }), port: Number(port) }
}

/** Throws an error whose message is fit to print. */
export const parseFlags = (args: ReadonlyArray<string>, maxPaths: number): Flags => {
  // An import would load every part of `node:util`, and each millisecond of a start counts.
  const { values, positionals } = process.getBuiltinModule("node:util").parseArgs({
    args: [...args],
    allowPositionals: true,
    options: {
      transport: { type: "string", short: "t", default: "stdio" },
      address: { type: "string" },
      "sse-address": { type: "string" },
      help: { type: "boolean", short: "h", default: false },
      version: { type: "boolean", short: "v", default: false }
    }
  })
  const { transport, help, version } = values
  if (transport !== "stdio" && transport !== "http" && transport !== "sse") {
    throw new Error(`The transport must be stdio, http or sse, not ${quote(transport)}`)
  }
  const extra = positionals[maxPaths]
  if (extra !== undefined) throw new Error(`Unexpected argument ${quote(extra)}`)
  const address = values.address ?? values["sse-address"]
  if (address !== undefined && transport === "stdio") throw new Error("An address needs -t http or -t sse")
  return {
    transport,
    address: address === undefined ? undefined : addressOf(address),
    help,
    version,
    paths: positionals
  }
}

/** Ends the program with one line on stderr. */
export const fail = (program: string, problem: string, code: number): void => {
  process.stderr.write(`${program}: ${oneLine(problem)}\n`)
  exit(code)
}

/** The flags of this process; or nothing, after saying what is wrong with them. */
export const readFlags = (program: string, maxPaths: number): Flags | undefined => {
  try {
    return parseFlags(process.argv.slice(2), maxPaths)
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    // Node's own errors, which have a code, go on with advice about positional arguments.
    fail(program, `${code === undefined ? message : message.split(/\.\s/, 1)[0]}; see --help`, 2)
    return undefined
  }
}

/** Ends the program with text on stdout. */
export const print = (text: string): void => void process.stdout.write(`${text}\n`, () => process.exit(0))
