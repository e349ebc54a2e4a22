/** The flags and the variable that say who may reach a server over HTTP. */
import * as Effect from "effect/Effect"
import type * as Auth from "../../Auth.ts"
import type * as Http from "../../Http.ts"
import type { Flags, FlagTable, Values } from "./flags.ts"
import { type Key, keysIn, keysInFile, KeyTable, someKeys } from "./keys.ts"
import { Files, type Reloadable } from "./reload.ts"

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
    help: ["--api-key-file FILE", "the same, with one key on each line; a save or SIGHUP reloads it"]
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

interface Keys {
  readonly table: KeyTable
  /** One for each key file. */
  readonly reloadables: ReadonlyArray<Reloadable>
}

const keysOf = (given: Given): Keys => {
  const [table, variable] = [new KeyTable(), process.env[keysVariable]]
  const from = (source: string, texts: ReadonlyArray<string>): ReadonlyArray<Key> =>
    someKeys(source, keysIn(source, texts))
  const keyFiles = (given["api-key-file"] ?? []).map((name) => {
    const files = new Files()
    return { name, files, part: `file ${name}`, read: () => keysInFile(files.note(name)) }
  })
  table.prepare({
    flags: (given["api-key"] ?? []).flatMap((key, index, all) =>
      from(all.length === 1 ? "--api-key" : `--api-key number ${index + 1}`, [key])
    ),
    ...Object.fromEntries(keyFiles.map(({ name, part, read }) => [part, someKeys(name, read())])),
    variable: variable === undefined ? [] : from(keysVariable, variable.split(/[\s,]/))
  })()
  const reloadables = keyFiles.map(({ name, files, part, read }) => ({
    name,
    files,
    reload: (isAsked: boolean) =>
      Effect.sync(() => {
        const parts = { [part]: read() }
        table.narrow(parts)
        return table.prepare(parts, !isAsked)()
      })
  }))
  return { table, reloadables }
}

const authOf = (given: Given, keys: KeyTable): ((module: typeof Auth) => Auth.Auth) | undefined => {
  const { "jwt-issuer": issuer, "jwt-audience": audience, "jwks-url": jwksUrl, "jwt-scope": scopes } = given
  if (issuer === undefined) {
    if (audience ?? jwksUrl ?? scopes) throw new Error("The flags for tokens need --jwt-issuer")
    return keys.all.length === 0 ? undefined : ({ apiKeys }) => apiKeys({ verify: keys.find })
  }
  if (keys.all.length > 0) throw new Error("Give either API keys or --jwt-issuer")
  if (audience === undefined)
    throw new Error("--jwt-issuer needs --jwt-audience, or a token for another service would pass")
  return ({ jwt }) => jwt({ issuer, audience, jwksUrl, scopes })
}

/** Adds to a server's options what the command line and the environment say of access. */
export interface Access {
  (options: Http.Options): Promise<Http.Options>
  /** What to call the flags or the variable that say who may come in, if any do. */
  readonly givenBy?: string | undefined
  /** Whether they give each caller a name. */
  readonly identifies?: boolean
  readonly reloadables?: ReadonlyArray<Reloadable>
}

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
  const { table, reloadables } = keysOf(given)
  const required = authOf(given, table)
  if (required && noAuth) {
    throw new Error(`--no-auth cannot go with ${keysVariable}, or with the flags for keys and tokens; remove one`)
  }
  const auth = noAuth ? ({ none }: typeof Auth) => none : required
  const apply: Access = async (options) => {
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
  const givenBy = noAuth ? "--no-auth" : required && `${keysVariable}, or with the flags for keys and tokens`
  return Object.assign(apply, { givenBy, identifies: required !== undefined, reloadables })
}
