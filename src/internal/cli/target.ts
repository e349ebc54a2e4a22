/** The server that a command line names: a URL, or a command after `--`. */
import { nodeState } from "#node-state"
import { quote } from "../base/json.ts"
import type { Authorize } from "../client/http/remote.ts"
import type { Address, Target } from "../client/target.ts"
import { isHeaderName } from "../protocol/headers.ts"
import type { FlagTable, Parsed, Values } from "./flags.ts"
import { commandSpace } from "./identity.ts"

const secretVariable = "SLUICE_MCP_CLIENT_SECRET"

export const targetFlags = {
  url: { type: "string", help: ["--url URL", "a server that speaks Streamable HTTP or HTTP+SSE"] },
  header: {
    type: "string",
    multiple: true,
    help: ["--header 'NAME: VALUE'", "a header for --url; ${env:X} in it is read from the environment"]
  },
  "client-id": {
    type: "string",
    help: [
      "--client-id ID",
      `sign in to --url as this OAuth client; its secret, if any, is read from ${secretVariable}`
    ]
  },
  "no-sign-in": { type: "boolean", help: ["--no-sign-in", "use stored tokens, and fail rather than open a browser"] },
  env: {
    type: "string",
    multiple: true,
    help: ["--env NAME[=VALUE]", "a variable for the command, which otherwise gets only PATH, HOME and the like"]
  }
} as const satisfies FlagTable

export const isHttpUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text)

/** A character beyond ASCII, such as a pasted no-break space, would be sent as other bytes than the file has. */
export const isHeader = (name: string, value: string): boolean => isHeaderName(name) && /^[\t -~]*$/.test(value)

const fromEnv = (flag: string, name: string): string => {
  const value = process.env[name]
  if (value === undefined) throw new Error(`${flag} names the variable ${quote(name)}, which is not set`)
  return value
}

const variable = /\$\{env:(\w+)\}/g

/** The names of the variables in a flag's text. */
export const variablesIn = (text: string): Array<string> => [...text.matchAll(variable)].map(([, name]) => name!)

/** A variable that is a value in the query is encoded, since a key may hold `+`, `&` or `#`. */
export const urlOf = (flag: string, text: string): string =>
  text.replace(variable, (_, name: string, at: number) => {
    const value = fromEnv(flag, name).trim()
    return /\?.*=[^&]*$/.test(text.slice(0, at)) ? encodeURIComponent(value) : value
  })

/** The message never repeats the text, which may be a secret. */
export const headerOf = (text: string): [string, string] => {
  const [, name = "", given = ""] = /^([^:]*):(.*)$/s.exec(text) ?? []
  const value = given.replace(variable, (_, each: string) => fromEnv("--header", each)).trim()
  if (!isHeader(name, value)) throw new Error("A header must be NAME: VALUE, on one line of ASCII")
  return [name, value]
}

const variableOf = (text: string): [string, string] => {
  const [, name, value] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? []
  if (name === undefined) throw new Error("--env takes NAME or NAME=VALUE")
  return [name, value ?? fromEnv("--env", name)]
}

/** Undefined if the command line names neither. Throws an error whose message is fit to print. */
export const targetOf = ({ values, rest }: Parsed<typeof targetFlags>): Address | undefined => {
  const { url, header, env } = values
  if (values["client-id"] !== undefined && url === undefined) throw new Error("--client-id needs --url")
  if (url !== undefined && rest !== undefined) throw new Error("Give either --url or a command after --")
  if (header !== undefined && url === undefined) throw new Error("--header needs --url")
  if (env !== undefined && rest === undefined) throw new Error("--env needs a command after --")
  if (url !== undefined) {
    const filled = urlOf("--url", url)
    if (!isHttpUrl(filled)) throw new Error("--url must be an http or https URL, such as https://example.com/mcp")
    return { url: filled, headers: Object.fromEntries((header ?? []).map(headerOf)) }
  }
  if (rest === undefined) return undefined
  const [command, ...args] = rest
  if (!command) throw new Error("A command must follow --")
  return { command, args, env: Object.fromEntries((env ?? []).map(variableOf)) }
}

/** Signs in to a URL once it refuses a request, unless the user has given it credentials. Before a first sign-in, nothing is loaded. */
export const signingIn = (target: Target, values: Values<typeof targetFlags>): Authorize | undefined => {
  if (!("url" in target)) return undefined
  if (Object.keys(target.headers ?? {}).some((name) => /^(?:authorization|x-api-key)$/i.test(name))) return undefined
  const clientId = values["client-id"]
  const server = {
    url: new URL(target.url).href,
    clientId,
    clientSecret: (clientId && process.env[secretVariable]) || undefined
  }
  let loaded: Promise<Authorize> | undefined
  const load = (recalls: boolean): Promise<Authorize> =>
    (loaded ??= import("./signIn.ts").then(({ authorizerFor }) =>
      authorizerFor(server, recalls, !values["no-sign-in"])
    ))
  let hasState: Promise<boolean> | undefined
  return async (send) => {
    if (await (hasState ??= nodeState!.hasFolder(commandSpace))) void load(true)
    if (loaded !== undefined) return (await loaded)(send)
    const first = await send(undefined)
    if (first.status !== 401 && first.status !== 403) return first
    let isUsed = false
    return (await load(false))((token) => {
      if (isUsed) return send(token)
      isUsed = true
      return token === undefined ? Promise.resolve(first) : (first.discard(), send(token))
    })
  }
}

/** The value of `--timeout`. Throws an error whose message is fit to print. */
export const secondsOf = (text: string): number => {
  if (!(Number(text) > 0)) throw new Error("--timeout must be a number of seconds")
  return Number(text)
}

/** `--timeout` as the `timeout` of a tool. */
export const toolTimeoutOf = (text: string | undefined): number | undefined =>
  text === undefined ? undefined : Math.ceil(1000 * secondsOf(text))
