/** Makes an HTTP server an OAuth 2.1 resource server: give the result to its `auth` option. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import {
  createRemoteJWKSet,
  customFetch,
  errors,
  type FetchImplementation,
  type JWTPayload,
  jwtVerify,
  type JWTVerifyGetKey,
  type JWTVerifyOptions
} from "jose"
import { InvalidConfig, Overloaded, Unauthorized } from "./Errors.ts"
import { asEffect } from "./internal/catalog/entry.ts"
import { isScope } from "./internal/catalog/tools.ts"
import type { Credentials } from "./internal/dispatch/contract.ts"
import { isLoopback } from "./internal/http/origin.ts"
import type { Auth } from "./internal/http/settings.ts"
import { own } from "./internal/json.ts"
import { objectionToOptions, type Types } from "./internal/options.ts"

export type { Auth, Credentials }

/** What scopes mean to this server. */
export interface ScopeOptions {
  /** The scopes that every request needs. A tool's own `scopes` come on top. */
  readonly scopes?: ReadonlyArray<string> | undefined
  /** The narrower scopes that a broad one stands for, such as `{ admin: ["read", "write"] }`. */
  readonly implies?: Readonly<Record<string, ReadonlyArray<string>>> | undefined
}

const invalid = (field: string, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `auth.${field}`, problem })

const scopeTypes: Types<ScopeOptions> = { scopes: "array", implies: "object" }

const widen = (granted: ReadonlyArray<string>, implies: ScopeOptions["implies"] = {}): ReadonlyArray<string> => {
  const scopes = new Set(granted)
  for (const scope of scopes) for (const implied of (own(implies, scope) ?? []) as Array<string>) scopes.add(implied)
  return [...scopes]
}

/**
 * Checks tokens with a verifier of your own, such as an introspection call. It must check that the token was issued for
 * this server. Failing with `Unauthorized` gives 401; any other failure gives 503, and is logged without the token.
 */
export const make = <R = never>(
  options: ScopeOptions & {
    /** The issuers that clients are sent to for a token. */
    readonly authorizationServers: ReadonlyArray<string>
    readonly verify: (token: Redacted.Redacted) => Effect.Effect<Credentials, unknown, R>
  }
): Auth<R> => {
  const { authorizationServers, scopes = [], implies } = options
  const findProblem = (): InvalidConfig | undefined => {
    const objection = objectionToOptions(
      options,
      { ...scopeTypes, authorizationServers: "array", verify: "function" },
      "auth"
    )
    if (objection !== undefined) return objection
    if (options.verify === undefined) return invalid("verify", "is required")
    if (authorizationServers === undefined) return invalid("authorizationServers", "is required")
    if (authorizationServers.length === 0 || !authorizationServers.every((issuer) => URL.canParse(issuer))) {
      return invalid("authorizationServers", "(the issuer) must be at least one URL, such as https://login.example.com")
    }
    return scopes.every(isScope) ? undefined : invalid("scopes", "must be ASCII, without spaces, quotes or backslashes")
  }
  return {
    authorizationServers,
    scopes,
    problem: findProblem(),
    verify: (token) =>
      Effect.map(asEffect(options.verify(token)), (credentials) => {
        if (!credentials.caller) throw new TypeError("A token verifier must name the `caller`")
        return { ...credentials, scopes: widen(credentials.scopes, implies) }
      })
  }
}

/** The failures that are the token's fault, and not the key server's. */
const faults = [
  errors.JWTInvalid,
  errors.JWTExpired,
  errors.JWTClaimValidationFailed,
  errors.JWSInvalid,
  errors.JWSSignatureVerificationFailed,
  errors.JOSEAlgNotAllowed,
  errors.JOSENotSupported,
  errors.JWKSNoMatchingKey
]

/** A token need not name its key, and while keys rotate, several may fit it. */
const claimsOf = async (token: string, keys: JWTVerifyGetKey, rules: JWTVerifyOptions): Promise<JWTPayload> => {
  try {
    return (await jwtVerify(token, keys, rules)).payload
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error
    for await (const key of error) {
      const verified = await jwtVerify(token, key, rules).catch(() => undefined)
      if (verified !== undefined) return verified.payload
    }
    throw new errors.JWKSNoMatchingKey()
  }
}

/** jose waits before it fetches keys again only after a success. After a failure, any junk token would cost a fetch. */
const onceASecond = (): FetchImplementation => {
  let last = Number.NEGATIVE_INFINITY
  return (url, options) => {
    if (performance.now() < last + 1000)
      return Promise.reject(new Overloaded({ reason: "the key server has just failed" }))
    last = performance.now()
    return fetch(url, options)
  }
}

const credentialsIn = (claims: JWTPayload): Effect.Effect<Credentials, Unauthorized> => {
  const caller = claims.sub ?? claims.client_id
  if (typeof caller !== "string" || caller === "") return Effect.fail(new Unauthorized())
  const scopes = [claims.scope ?? claims.scp]
    .flat()
    .flatMap((part) => (typeof part === "string" ? part.split(" ") : []))
  return Effect.succeed({ caller, scopes: scopes.filter((scope) => scope !== ""), claims })
}

/** Checks JWTs against the issuer's published keys. A token needs `iss`, `aud` and `exp`, and its `sub` is the caller. */
export const jwt = (
  options: ScopeOptions & {
    readonly issuer: string
    /** What `aud` must hold: as a rule, the URL of this server's endpoint. */
    readonly audience: string | ReadonlyArray<string>
    /** It must be `https`, except on loopback. */
    readonly jwksUrl: string
  }
): Auth => {
  const { issuer } = options
  const audience = [options.audience].flat()
  const url = URL.canParse(options.jwksUrl) ? new URL(options.jwksUrl) : undefined
  const safe = url !== undefined && (url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url.host)))
  const keys = safe ? createRemoteJWKSet(url, { [customFetch]: onceASecond() }) : undefined
  const auth = make({
    scopes: options.scopes,
    implies: options.implies,
    authorizationServers: [issuer],
    verify: (token) =>
      Effect.tryPromise({
        try: () =>
          claimsOf(Redacted.value(token), keys!, { issuer, audience, requiredClaims: ["exp"], clockTolerance: 5 }),
        catch: (error) => (faults.some((fault) => error instanceof fault) ? new Unauthorized() : error)
      }).pipe(Effect.flatMap(credentialsIn))
  })
  const problem = objectionToOptions(
    options,
    { ...scopeTypes, issuer: "string", audience: "other", jwksUrl: "string" },
    "auth"
  )
  if (problem !== undefined) return { ...auth, problem }
  if (!safe) return { ...auth, problem: invalid("jwksUrl", "must be an https URL, or http on loopback") }
  if (audience.length > 0 && audience.every(Boolean)) return auth
  return { ...auth, problem: invalid("audience", "is required, so that a token for another service is not accepted") }
}
