/** The options of the HTTP transports, checked once. */
import type { Auth, Caller, SitePlaces } from "../auth/auth.ts"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidConfig, type Unauthorized } from "../../../Errors.ts"
import type { Limits } from "../../../Limits.ts"
import { count, KiB, millis } from "../../base/bounds.ts"
import { typeOf } from "../../base/json.ts"
import { type Types, warn } from "../../base/options.ts"
import { httpTypes } from "../../server/config.ts"
import { allowList, type AllowList } from "./allowList.ts"

/** Limits on the whole server, in addition to those on each peer. A limit that is omitted or zero gets its default. */
export interface Capacity {
  /**
   * How many handlers may run at once. The default is 256. Where callers are known, the last eighth is kept for those
   * who run nothing, and with `auth` or `caller` the default is 292, which leaves 256 to the others.
   */
  readonly maxRunning?: number | undefined
  /**
   * The most bytes of request bodies and unsent replies to hold. It must be at least twice `maxMessageBytes`. By
   * default only `limits.memory` bounds them.
   */
  readonly maxBufferedBytes?: number | undefined
  /** How many sessions may exist at once. The default is 10,000. */
  readonly maxSessions?: number | undefined
  /** How many event streams may be open at once. The default is 4,096. */
  readonly maxStreams?: number | undefined
  /** How long a session may go unused. The default is 30 minutes. */
  readonly sessionTimeout?: Duration.Input | undefined
}

// The server checks the names and types of all options, and must know each of these.
httpTypes satisfies Types<HttpOptions>

/** What HTTP adds to a server's options. `RA` and `RC` are what `auth` and `caller` need. */
export interface HttpOptions<RA = never, RC = RA> {
  /** The path at which Streamable HTTP is served. The default is `/mcp`. */
  readonly path?: `/${string}` | undefined
  /**
   * Whether to serve the HTTP+SSE transport of 2024-11-05 too, at `/sse` and `/message`. It is on by default, unless
   * `sessions` is `false`. Inside an application, a POST is passed on to the node that has its stream only if this is set.
   */
  readonly sse?: boolean | undefined
  /**
   * With `false`, clients of older revisions are served without sessions, as serverless platforms need. Handlers then
   * cannot ask those clients for input.
   */
  readonly sessions?: boolean | undefined
  /**
   * The path of the health route, or `false` for none. The default is `/health`, but `Http.routes` has none by default.
   */
  readonly health?: `/${string}` | false | undefined
  /** The URL at which clients reach this server's root, behind a proxy. Its host and origin are allowed. */
  readonly publicUrl?: string | undefined
  /** `Host` values to accept besides loopback: a name, a name with a port, `*.example.com`, or `"*"`. */
  readonly allowedHosts?: ReadonlyArray<string> | undefined
  /** Browser origins to accept besides loopback, such as `https://app.example.com` or `moz-extension://*`, or `"*"`. */
  readonly allowedOrigins?: ReadonlyArray<string> | undefined
  /** Requires an access token or an API key: see the `Auth` module. `Auth.none` lets anyone in, at any address. */
  readonly auth?: Auth<RA> | undefined
  /**
   * Who is calling, when the application has its own authentication. It runs for each request. If it gives `undefined`,
   * the response is 401. Give `Auth.anonymous` to admit a request that has no user.
   */
  readonly caller?: Effect.Effect<Caller, Unauthorized, RC> | undefined
  /** Limits on the whole server, in addition to the `limits` on each peer. */
  readonly capacity?: Capacity | undefined
}

export interface Settings extends SitePlaces {
  /** Whether an HTTP+SSE POST may go to another node, where it runs with the services of the request that opened its stream. */
  readonly forwardsPosts: boolean
  readonly sessions: boolean
  readonly health: `/${string}` | false
  readonly hosts: AllowList
  readonly origins: AllowList
  readonly auth: Auth | undefined
  readonly caller: Effect.Effect<Caller, Unauthorized> | undefined
  readonly maxRunning: number
  readonly maxBufferedBytes: number
  readonly maxSessions: number
  readonly maxStreams: number
  readonly sessionMillis: number
}

const invalid = (field: string, problem: string): InvalidConfig => new InvalidConfig({ field, problem })

/** One that a router takes as it stands, with no pattern in it. */
export const isPlainPath = (path: string): boolean => /^(?:\/[\w.~-]+)*\/?$/.test(path) && path !== ""

const capacities = ["maxRunning", "maxBufferedBytes", "maxSessions", "maxStreams", "sessionTimeout"]

const originOf = (text: string): string | undefined => {
  if (text === "*") return text
  // Editors and extensions have schemes of their own, for which `URL.origin` is "null".
  const [anyPort = ""] = /:\*\/?$/.exec(text) ?? []
  const rest = text.slice(0, text.length - anyPort.length)
  const url = URL.canParse(rest) ? new URL(rest) : undefined
  return url?.host ? `${url.protocol}//${url.host}${anyPort && ":*"}`.toLowerCase() : undefined
}

/** Clients send an international name in its ASCII form. */
const hostOf = (text: string): string =>
  /\P{ASCII}/u.test(text) && URL.canParse(`http://${text}`) ? new URL(`http://${text}`).host : text.toLowerCase()

const allowed = (field: string, entries: ReadonlyArray<string>): Effect.Effect<AllowList> => {
  const list = allowList(entries)
  const mend = "give one name in each entry, with a star only as in *.example.com or example.com:*"
  const warnings = list.useless.map((entry) =>
    warn(`${field} has ${JSON.stringify(entry)}, which matches nothing; ${mend}`)
  )
  return Effect.as(Effect.all(warnings), list)
}

/** The settings that decide where the routes are. */
export type Places = Pick<Settings, "path" | "sse" | "health" | "publicUrl" | "auth">

const urlOf = (given: string | undefined): URL | undefined =>
  given !== undefined && /^https?:\/\//i.test(given) && URL.canParse(given) ? new URL(given) : undefined

/** It takes options that have not been checked yet. */
export const placesOf = (options: HttpOptions<unknown>): Places => {
  const { auth, health = "/health", sessions = true, sse = sessions } = options
  const path = String(options.path ?? "/mcp").replace(/(.)\/$/, "$1") as `/${string}`
  const url = urlOf(options.publicUrl)
  // People also give the URL of the endpoint itself.
  const prefix = url?.pathname.replace(/\/+$/, "") ?? ""
  return {
    path,
    sse,
    health,
    publicUrl: url && { origin: url.origin, prefix: prefix.endsWith(path) ? prefix.slice(0, -path.length) : prefix },
    auth: auth?.kind === "none" ? undefined : (auth as Settings["auth"])
  }
}

export const endpointsOf = ({ path, health, sse }: Places): ReadonlyArray<string> => [
  path,
  ...(health === false ? [] : [String(health)]),
  ...(sse ? ["/sse", "/message"] : [])
]

export const makeSettings: (
  options: HttpOptions<unknown>,
  limits: Limits,
  isMounted: boolean
) => Effect.Effect<Settings, InvalidConfig> = Effect.fnUntraced(function* (
  options: HttpOptions<unknown>,
  limits: Limits,
  isMounted: boolean
) {
  const { auth, capacity = {}, sessions = true } = options
  const places = placesOf(options)
  const paths = endpointsOf(places)
  const distinct = new Set(paths.map((each) => each.replace(/\/$/, "").toLowerCase()))
  if (!paths.every(isPlainPath) || distinct.size < paths.length) {
    return yield* invalid("path", "and health must be plain paths that differ from each other, /sse and /message")
  }
  if (auth !== undefined && !("problem" in auth))
    return yield* invalid("auth", "must be made by Auth.login, Auth.jwt, Auth.apiKeys or Auth.make, or be Auth.none")
  if (auth?.problem !== undefined) return yield* auth.problem

  const url = urlOf(options.publicUrl)
  if (options.publicUrl !== undefined && url === undefined) {
    return yield* invalid("publicUrl", "must be an http or https URL, such as https://example.com/tools")
  }
  for (const field of ["allowedHosts", "allowedOrigins"] as const) {
    const others = options[field]?.filter((name) => typeof name !== "string") ?? []
    if (others.length > 0) return yield* invalid(field, `must hold only strings, not ${typeOf(others[0])}`)
  }
  const origins = (options.allowedOrigins ?? []).map(originOf)
  if (!origins.every((origin) => origin !== undefined)) {
    return yield* invalid("allowedOrigins", 'must be origins, such as https://app.example.com, or "*"')
  }
  const hosts = (options.allowedHosts ?? []).map(hostOf)
  if (hosts.some((host) => host.includes("/"))) {
    return yield* invalid("allowedHosts", "must be host names without a scheme, such as mcp.example.com")
  }

  const unknown = Object.keys(capacity).find((field) => !capacities.includes(field))
  if (unknown !== undefined) return yield* invalid(`capacity.${unknown}`, `is not one of ${capacities.join(", ")}`)
  const maxBufferedBytes = yield* count("capacity.maxBufferedBytes", capacity.maxBufferedBytes, Infinity)
  // With less, a body within its own bound could be told to try again for ever.
  const leastBytes = 2 * Math.max(limits.maxMessageBytes, 16 * KiB)
  if (maxBufferedBytes < leastBytes) {
    return yield* invalid("capacity.maxBufferedBytes", `must be at least ${leastBytes}, a request and its reply`)
  }
  const knowsCallers = options.caller !== undefined || (auth !== undefined && auth.kind !== "none")
  return {
    ...places,
    forwardsPosts: options.sse ?? !isMounted,
    sessions,
    hosts: yield* allowed("allowedHosts", url === undefined ? hosts : [...hosts, url.hostname]),
    origins: yield* allowed("allowedOrigins", url === undefined ? origins : [...origins, url.origin]),
    caller: options.caller as Settings["caller"],
    maxRunning: yield* count("capacity.maxRunning", capacity.maxRunning, knowsCallers ? 292 : 256),
    maxBufferedBytes,
    maxSessions: yield* count("capacity.maxSessions", capacity.maxSessions, 10_000),
    maxStreams: yield* count("capacity.maxStreams", capacity.maxStreams, 4096),
    sessionMillis: yield* millis("capacity.sessionTimeout", capacity.sessionTimeout, 30 * 60_000)
  }
})
