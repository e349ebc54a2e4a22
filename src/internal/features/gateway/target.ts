/** The server that a mount names, checked once. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { isObject, typeOf } from "../../base/json.ts"
import { messageOf } from "../../base/mistake.ts"
import { checkOptions, type Types } from "../../base/options.ts"
import { isSafe } from "../../base/uri.ts"
import type * as Client from "../../client/target.ts"
import { type ClientOptions, clientTypes, objectionToClient } from "../../oauth/options.ts"
import { bearerOf } from "../../server/call/accounts.ts"
import { headersFor, isPerCall, type PerCall, valuesFor } from "../../server/call/perCall.ts"
import { accountOf } from "../accounts/account.ts"

/** A program that speaks MCP on its standard streams. It is started without a shell. */
export interface CommandTarget extends Omit<Client.CommandTarget, "env"> {
  /**
   * Environment variables for the program. It also gets the few that every program needs, such as `PATH` and `HOME`, but no
   * others. A function of the call gives each caller's process its own, and that process is replaced when they change.
   */
  readonly env?: PerCall | undefined
}

/** A server on Streamable HTTP or HTTP+SSE. */
export interface UrlTarget extends Omit<Client.UrlTarget, "headers"> {
  /** Headers for every request, or a function that gives them for each call. They are never sent to another origin. */
  readonly headers?: PerCall | undefined
  /**
   * Has each caller sign in to the other server, which says where as the MCP specification describes. Give an object for scopes,
   * or for a client that you have registered there. The account has the mount's `name`.
   */
  readonly oauth?: boolean | Partial<ClientOptions> | undefined
}

/** The server that a gateway serves: a command to start, a URL, or a server of an official SDK in this process. */
export type Target = CommandTarget | UrlTarget | Client.ServerTarget

/** The headers of a URL, or the variables of a command, as one call has given them. */
export type Values = Readonly<Record<string, string>>

export interface CheckedTarget {
  /** Without what differs by call. */
  readonly target: Client.Target
  /** For the log. It has no arguments, path or query, any of which may hold a secret. */
  readonly name: string
  /** Gives the rest, as part of a call. */
  readonly values: Effect.Effect<Values, unknown> | undefined
  /** The name of the account that `oauth` has made for it. */
  readonly account?: string | undefined
  /** Whether there is only one of it, which cannot serve two connections. */
  readonly isSingle: boolean
}

export const owner = "Gateway.mount"

export const invalid = (field: string, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `${owner}.${field}`, problem })

export const checkTexts = (field: string, given: object | undefined): Effect.Effect<void, InvalidConfig> =>
  Object.values(given ?? []).every((value) => typeof value === "string")
    ? Effect.void
    : invalid(field, "must hold only strings")

/** A fixed value that is undefined is most often a variable that is not set, so it is refused. */
const fixedIn = (field: string, option: unknown): Effect.Effect<Values | undefined, InvalidConfig> => {
  if (option === undefined || isPerCall(option)) return Effect.undefined
  if (!isObject(option)) return invalid(field, `must be of type object or function, not ${typeOf(option)}`)
  return Effect.as(checkTexts(field, option), option as Values)
}

const checkCommand = Effect.fnUntraced(function* ({ env, ...rest }: CommandTarget) {
  if (!rest.command) return yield* invalid("command", "is needed, or url, or server")
  yield* checkTexts("args", rest.args)
  const values = isPerCall(env) ? valuesFor("env", env) : undefined
  return { target: { ...rest, env: yield* fixedIn("env", env) }, name: rest.command, values, isSingle: false }
})

const accountFor = Effect.fnUntraced(function* (url: string, oauth: true | Partial<ClientOptions>, label: string) {
  const client = oauth === true ? {} : oauth
  yield* checkOptions(client, clientTypes, `${owner}.oauth`)
  yield* objectionToClient(client, `${owner}.oauth`) ?? Effect.void
  if (!isSafe(url)) return yield* invalid("url", "must be https, or http on loopback, to be sent a user's token")
  const name = label.replace(/[^\w-]+/g, "_").slice(0, 56)
  return accountOf({ ...client, kind: "mcp", url, name, label })
})

const checkUrl = Effect.fnUntraced(function* ({ url, headers, oauth }: UrlTarget, name: string | undefined) {
  const { protocol, host = "", href = "" } = URL.canParse(String(url)) ? new URL(String(url)) : {}
  if (protocol !== "http:" && protocol !== "https:") return yield* invalid("url", "must be an http or https URL")
  const given = isPerCall(headers) ? Effect.map(headersFor(headers), Object.fromEntries<string>) : undefined
  const account = oauth ? yield* accountFor(href, oauth, name ?? host) : undefined
  const values = account ? bearerOf(account, given ?? Effect.succeed({})) : given
  const target = { url, headers: yield* fixedIn("headers", headers) }
  return { target, name: host, values, account: account?.name, isSingle: false }
})

/** Only a second call shows whether the function makes a new server each time. Both servers are kept for use. */
const checkServer = Effect.fnUntraced(function* ({ server }: Client.ServerTarget) {
  const made = yield* Effect.tryPromise({
    try: async () => [await server(), await server()],
    catch: (error) => invalid("server", `has failed: ${messageOf(error)}`)
  })
  if (typeof made[0]?.connect !== "function")
    return yield* invalid("server", "must give an McpServer or a Server of the official SDK")
  const isSingle = made[0] === made[1]
  return { target: { server: () => made.shift() ?? server() }, name: "in this process", values: undefined, isSingle }
})

const typesOf = (target: Target): Types => {
  if ("server" in target) return { server: "function" }
  return "url" in target
    ? { url: "other", headers: "other", oauth: "boolean or object" }
    : { command: "string", args: "array", env: "other", cwd: "string" }
}

/** `name` is the one that the mount has been given, if any. */
export const checkTarget = (target: Target, name: string | undefined): Effect.Effect<CheckedTarget, InvalidConfig> => {
  if (!isObject(target as unknown))
    return new InvalidConfig({ field: owner, problem: "takes { command }, { url } or { server } first" })
  return Effect.andThen(
    checkOptions(target, typesOf(target), owner),
    (): Effect.Effect<CheckedTarget, InvalidConfig> => {
      if ("server" in target) return checkServer(target)
      return "url" in target ? checkUrl(target, name) : checkCommand(target)
    }
  )
}
