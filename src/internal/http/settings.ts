/** The options of the HTTP transports, checked once. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { Covariant } from "effect/Types"
import { InvalidConfig, type Unauthorized } from "../../Errors.ts"
import type { Limits } from "../../Limits.ts"
import { count, KiB, MiB, millis } from "../bounds.ts"
import type { Credentials } from "../dispatch/contract.ts"

declare const Needs: unique symbol

/** A way to check access tokens, whose verifier needs the services `R`. */
export interface Auth<out R = never> {
  /** Exists in the type alone. */
  readonly [Needs]?: { readonly services: Covariant<R> }
  /** @internal The issuers that clients are sent to for a token. */
  readonly authorizationServers: ReadonlyArray<string>
  /** @internal The scopes that every request needs. */
  readonly scopes: ReadonlyArray<string>
  /** @internal */
  readonly verify: (token: Redacted.Redacted) => Effect.Effect<Credentials, unknown, R>
  /** @internal */
  readonly problem: InvalidConfig | undefined
}

/** Limits on the whole server, beside those on each peer. An omitted or zero one selects its default. */
export interface Capacity {
  /** Running handlers: 256. */
  readonly maxRunning?: number | undefined
  /** Bodies and unflushed replies: 64 MiB, or 16 frames if that is more. At least two frames. */
  readonly maxBufferedBytes?: number | undefined
  /** Sessions: 10,000. */
  readonly maxSessions?: number | undefined
  /** Open event streams: 4,096. */
  readonly maxStreams?: number | undefined
  /** How long a session may go unused: 30 minutes. */
  readonly sessionTimeout?: Duration.Input | undefined
}

/** What HTTP adds to a server's options. `RA` and `RC` are what `auth` and `caller` need. */
export interface HttpOptions<RA = never, RC = RA> {
  /** Where Streamable HTTP is served: `/mcp`. */
  readonly path?: `/${string}` | undefined
  /** Whether to serve the HTTP+SSE transport of 2024-11-05 too, at `/sse` and `/message`. On by default. */
  readonly sse?: boolean | undefined
  /** Where the health route is, if anywhere: `/health`, except in `routes`. */
  readonly health?: `/${string}` | false | undefined
  /** The URL at which clients reach this server's root, behind a proxy. Its host and origin are allowed. */
  readonly publicUrl?: string | undefined
  /** `Host` values to accept besides loopback: a name, a name with a port, or `"*"`. */
  readonly allowedHosts?: ReadonlyArray<string> | undefined
  /** Browser origins to accept besides loopback, such as `https://app.example.com`, or `"*"`. */
  readonly allowedOrigins?: ReadonlyArray<string> | undefined
  /** Requires an access token: see the `Auth` module. */
  readonly auth?: Auth<RA> | undefined
  /** Who is calling, when the application has its own authentication. It runs for each request. */
  readonly caller?: Effect.Effect<string | undefined, Unauthorized, RC> | undefined
  readonly capacity?: Capacity | undefined
}

export interface Settings {
  readonly path: `/${string}`
  readonly sse: boolean
  readonly health: `/${string}` | false
  /** `prefix` has no slash at its end. */
  readonly publicUrl: { readonly origin: string; readonly prefix: string } | undefined
  readonly hosts: ReadonlySet<string>
  readonly origins: ReadonlySet<string>
  readonly auth: Auth | undefined
  readonly caller: Effect.Effect<string | undefined, Unauthorized> | undefined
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
  const url = URL.canParse(text) ? new URL(text) : undefined
  return url?.host ? `${url.protocol}//${url.host}`.toLowerCase() : undefined
}

export const makeSettings: (options: HttpOptions<unknown>, limits: Limits) => Effect.Effect<Settings, InvalidConfig> =
  Effect.fnUntraced(function* (options: HttpOptions<unknown>, limits: Limits) {
    const { auth, capacity = {}, health = "/health", sse = true } = options
    const path = (options.path ?? "/mcp").replace(/(.)\/$/, "$1") as `/${string}`
    const paths = [path, ...(health === false ? [] : [health]), ...(sse ? ["/sse", "/message"] : [])]
    const distinct = new Set(paths.map((each) => each.replace(/\/$/, "").toLowerCase()))
    if (!paths.every(isPlainPath) || distinct.size < paths.length) {
      return yield* invalid("path", "and health must be plain paths that differ from each other, /sse and /message")
    }
    if (auth !== undefined && !("problem" in auth))
      return yield* invalid("auth", "must be made by Auth.jwt or Auth.make")
    if (auth?.problem !== undefined) return yield* auth.problem

    const given = options.publicUrl
    const url = given !== undefined && /^https?:\/\//i.test(given) && URL.canParse(given) ? new URL(given) : undefined
    if (given !== undefined && url === undefined) {
      return yield* invalid("publicUrl", "must be an http or https URL, such as https://example.com/tools")
    }
    // People also give the URL of the endpoint itself.
    const prefix = url?.pathname.replace(/\/+$/, "") ?? ""
    const origins = (options.allowedOrigins ?? []).map(originOf)
    if (!origins.every((origin) => origin !== undefined)) {
      return yield* invalid("allowedOrigins", 'must be origins, such as https://app.example.com, or "*"')
    }
    const hosts = (options.allowedHosts ?? []).map((host) => host.toLowerCase())
    if (hosts.some((host) => host.includes("/"))) {
      return yield* invalid("allowedHosts", "must be host names without a scheme, such as mcp.example.com")
    }

    const unknown = Object.keys(capacity).find((field) => !capacities.includes(field))
    if (unknown !== undefined) return yield* invalid(`capacity.${unknown}`, `is not one of ${capacities.join(", ")}`)
    const usualBytes = Math.max(64 * MiB, 16 * limits.maxMessageBytes)
    const maxBufferedBytes = yield* count("capacity.maxBufferedBytes", capacity.maxBufferedBytes, usualBytes)
    // With less, a body within its own bound could be told to try again for ever.
    const leastBytes = 2 * Math.max(limits.maxMessageBytes, 16 * KiB)
    if (maxBufferedBytes < leastBytes) {
      return yield* invalid("capacity.maxBufferedBytes", `must be at least ${leastBytes}, a request and its reply`)
    }
    return {
      path,
      sse,
      health,
      publicUrl: url && { origin: url.origin, prefix: prefix.endsWith(path) ? prefix.slice(0, -path.length) : prefix },
      hosts: new Set(url === undefined ? hosts : [...hosts, url.hostname]),
      origins: new Set(url === undefined ? origins : [...origins, url.origin]),
      auth: auth as Settings["auth"],
      caller: options.caller as Settings["caller"],
      maxRunning: yield* count("capacity.maxRunning", capacity.maxRunning, 256),
      maxBufferedBytes,
      maxSessions: yield* count("capacity.maxSessions", capacity.maxSessions, 10_000),
      maxStreams: yield* count("capacity.maxStreams", capacity.maxStreams, 4096),
      sessionMillis: yield* millis("capacity.sessionTimeout", capacity.sessionTimeout, 30 * 60_000)
    }
  })
