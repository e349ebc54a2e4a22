/** The flags and the variable that say who may reach a server over HTTP. */
import type * as Auth from "../../Auth.ts"
import type * as Http from "../../Http.ts"
import type { Flags, FlagTable, Values } from "./flags.ts"
import { say } from "./terminal.ts"
import { readText } from "./text.ts"

const keysVariable = "SLUICE_MCP_API_KEYS"

export const accessFlags = {
  "api-key": {
    type: "string",
    multiple: true,
    help: ["--api-key [CALLER=]KEY", `require a key; the variable ${keysVariable} keeps keys out of ps`]
  },
  "api-key-file": {
    type: "string",
    multiple: true,
    help: ["--api-key-file FILE", "the same, with one key on each line"]
  },
  "jwt-issuer": { type: "string", help: ["--jwt-issuer URL", "require an access token from this issuer"] },
  "jwt-audience": {
    type: "string",
    multiple: true,
    help: ["--jwt-audience AUDIENCE", "what a token's aud must hold: as a rule, the URL of this server"]
  },
  "jwks-url": { type: "string", help: ["--jwks-url URL", "the issuer's keys, if its metadata does not name them"] },
  "jwt-scope": { type: "string", multiple: true, help: ["--jwt-scope SCOPE", "a scope that every token needs"] },
  "public-url": {
    type: "string",
    help: ["--public-url URL", "where clients reach this server, behind a reverse proxy"]
  },
  "allowed-host": {
    type: "string",
    multiple: true,
    help: ["--allowed-host HOST", "a Host to accept besides loopback"]
  },
  "allowed-origin": {
    type: "string",
    multiple: true,
    help: ["--allowed-origin ORIGIN", "a browser origin to accept besides loopback"]
  }
} as const satisfies FlagTable

type Given = Values<typeof accessFlags>

interface Key {
  readonly caller: string | undefined
  readonly key: string
}

const shortKeyLength = 16

/** Whether an entry that names no caller may end in the padding of base64. `ada=` is base64 too, so one sign needs a long key. */
const isPadded = (key: string): boolean => /^(?:[^=]+==|(?:[\w+/-]{4}){4,}[\w+/-]{3}=)$/.test(key)

/** What would make a key of something that was not meant as one, and that is often easy to guess. */
const slipIn = ({ caller, key }: Key): string | undefined => {
  if (caller === undefined && (key.endsWith(":") || (key.includes("=") && !isPadded(key))))
    return "lacks a caller or a key; write CALLER=KEY, with no spaces"
  if (/\s|,.*=|^["']|["']$/.test(key)) return "has a space, a quote or a second entry in its key"
  if (/^(?:\$[A-Z_]+|\$[{(].*|%\w+%|undefined|null)$/.test(key)) return "has a variable that was not filled in"
  return undefined
}

/** A source that is there and holds no key is a mistake, and must not leave the server open. No message repeats an entry. */
const keysIn = (source: string, texts: ReadonlyArray<string>): Array<Key> => {
  const entries = texts.map((text) => text.trim()).filter((text) => text !== "")
  if (entries.length === 0) throw new Error(`${source} holds no key`)
  return entries.map((entry, index) => {
    const [, caller, key = entry] = /^([^=\s]+)\s*=\s*([^=].*)$/s.exec(entry) ?? []
    const place = entries.length === 1 ? source : `Entry ${index + 1} of ${source}`
    const slip = slipIn({ caller, key })
    if (slip !== undefined) throw new Error(`${place} ${slip}`)
    if (key.length < shortKeyLength)
      say(`Warning: ${place} has a key of under ${shortKeyLength} characters, which is easy to guess`)
    return { caller, key }
  })
}

const keysOf = (given: Given): Array<Key> => {
  const variable = process.env[keysVariable]
  const linesOf = (file: string): Array<string> =>
    readText(file)
      .replace(/^\s*#.*/gm, "")
      .split(/[\r\n]/)
  return [
    ...(given["api-key"] ?? []).flatMap((key, index, all) =>
      keysIn(all.length === 1 ? "--api-key" : `--api-key number ${index + 1}`, [key])
    ),
    ...(given["api-key-file"] ?? []).flatMap((file) => keysIn(file, linesOf(file))),
    ...(variable === undefined ? [] : keysIn(keysVariable, variable.split(/[\s,]/)))
  ]
}

const tableOf = (entries: ReadonlyArray<Key>): Record<string, { caller: string }> => {
  const owners = new Map<string, { caller: string }>()
  for (const [index, { caller = `key-${index + 1}`, key }] of entries.entries()) {
    if (owners.has(key)) throw new Error(`The key of ${caller} is also that of ${owners.get(key)!.caller}`)
    owners.set(key, { caller })
  }
  return Object.fromEntries(owners)
}

const authOf = (given: Given): ((module: typeof Auth) => Auth.Auth) | undefined => {
  const { "jwt-issuer": issuer, "jwt-audience": audience, "jwks-url": jwksUrl, "jwt-scope": scopes } = given
  const entries = keysOf(given)
  if (issuer === undefined) {
    if (audience ?? jwksUrl ?? scopes) throw new Error("The flags for tokens need --jwt-issuer")
    const keys = tableOf(entries)
    return entries.length === 0 ? undefined : ({ apiKeys }) => apiKeys({ keys })
  }
  if (entries.length > 0) throw new Error("Give either API keys or --jwt-issuer")
  if (audience === undefined)
    throw new Error("--jwt-issuer needs --jwt-audience, or a token for another service would pass")
  return ({ jwt }) => jwt({ issuer, audience, jwksUrl, scopes })
}

/** Adds to a server's options what the command line and the environment say of access. */
export type Access = (options: Http.Options) => Promise<Http.Options>

/**
 * Checks the flags at once. It and its result throw errors whose messages are fit to print. Two rules of access that
 * disagree stop the start, since to follow either would let in someone whom the other keeps out. Auth loads only if it
 * is asked for.
 */
export const accessOf = (given: Given, { transport, noAuth }: Flags): Access => {
  if (transport === "stdio") {
    const flag = Object.keys(accessFlags).find((name) => name in given)
    if (flag !== undefined) throw new Error(`--${flag} needs -t http or -t sse`)
    return (options) => Promise.resolve(options)
  }
  const required = authOf(given)
  if (required && noAuth) {
    throw new Error(`--no-auth cannot go with ${keysVariable}, or with the flags for keys and tokens; remove one`)
  }
  const auth = noAuth ? ({ none }: typeof Auth) => none : required
  return async (options) => {
    if (auth && options.auth !== undefined && options.auth?.kind !== "none") {
      const [other, mend] = noAuth ? ["--no-auth", "remove the flag"] : [keysVariable, "unset the variable"]
      throw new Error(`${other} cannot go with the server's own auth option; ${mend}, or remove the option`)
    }
    return {
      ...options,
      auth: auth?.(await import("../../Auth.ts")) ?? options.auth,
      publicUrl: given["public-url"] ?? options.publicUrl,
      allowedHosts: given["allowed-host"] ?? options.allowedHosts,
      allowedOrigins: given["allowed-origin"] ?? options.allowedOrigins
    }
  }
}
