/** Makes an HTTP server sign users in, or check OAuth 2.1 access tokens or API keys. Pass the result as the server's `auth` option. */
import { type Anonymous, anonymous as nobody, type Auth, type Token } from "./internal/transport/auth/auth.ts"
import * as Effect from "effect/Effect"
import { InvalidConfig, Unauthorized } from "./Errors.ts"
import type { TokenRefused } from "./internal/base/errors.ts"
import { isAbsent, type JsonObject, objectOrEmpty, own } from "./internal/base/json.ts"
import { objectionToOptions, type Types } from "./internal/base/options.ts"
import { isScope } from "./internal/server/catalog/tools.ts"
import type { Access } from "./internal/server/catalog/access.ts"
import { accessBy, type Role } from "./internal/features/roles/roles.ts"
import { digest } from "./internal/base/platform.ts"
import { type Credentials, withOwner } from "./internal/dispatch/contract.ts"
import { accountPages, accountPaths } from "./internal/features/accounts/site.ts"
import { type GitHubOptions, githubProvider } from "./internal/features/login/github.ts"
import { type LoginOptions, loginPaths, objectionToLogin, type Provider } from "./internal/features/login/options.ts"
import { isPlaceholder, lookupIn, objectionToTable } from "./internal/transport/auth/apiKeys.ts"
import { isBound, verifiedClaimsOf } from "./internal/transport/auth/jwt.ts"
import { keysAt, keysOf } from "./internal/transport/auth/keys.ts"
import { tokenRefused } from "./internal/transport/auth/refusal.ts"
import { credentialsFrom, scopesIn, type Verified } from "./internal/transport/auth/verifier.ts"

export type { Anonymous, Auth, Credentials, GitHubOptions, LoginOptions, Provider, Role }

/**
 * Lets anyone in. A server with neither `auth` nor `caller` listens only on loopback, and this is how to open it to
 * other machines on purpose.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 * import * as Http from "sluice-mcp/Http"
 *
 * const server = Http.run({ host: "0.0.0.0", auth: Auth.none })
 * ```
 */
export const none: Auth = {
  kind: "none",
  authorizationServers: [],
  scopes: [],
  problem: undefined,
  verify: () => Effect.fail(new Unauthorized())
}

/**
 * Admits a request that has no user. Give it from the `caller` option, or as the `caller` of `handlerFor`, where
 * `undefined` gets 401. Handlers then see no caller, unless the server's `auth` has found one.
 *
 * @example
 * ```ts
 * import * as Effect from "effect/Effect"
 * import * as Auth from "sluice-mcp/Auth"
 * import * as Http from "sluice-mcp/Http"
 *
 * declare const user: Effect.Effect<{ id: string } | undefined>
 *
 * const server = Http.run({ caller: Effect.map(user, (found) => found?.id ?? Auth.anonymous) })
 * ```
 */
export const anonymous: Anonymous = nobody

/** The scope options that every kind of authorization takes. */
export interface ScopeOptions {
  /** The scopes that every request needs. A tool's own `scopes` are required in addition. */
  readonly scopes?: ReadonlyArray<string> | undefined
  /** The narrower scopes that a broad one stands for, such as `{ admin: ["read", "write"] }`. */
  readonly implies?: Readonly<Record<string, ReadonlyArray<string>>> | undefined
}

const invalid = (field: string, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `auth.${field}`, problem })

const scopeTypes: Types<ScopeOptions> = { scopes: "array", implies: "object" }
const scopeRule = "must be ASCII, without spaces, quotes or backslashes"

const objectionToScopes = ({ scopes = [], implies }: ScopeOptions): InvalidConfig | undefined => {
  const broad = Object.entries(implies ?? {}).find(([, narrower]) => typeof narrower === "string")?.[0]
  if (broad !== undefined) return invalid(`implies.${broad}`, 'must be an array of scopes, such as ["read"]')
  return scopes.every(isScope) ? undefined : invalid("scopes", scopeRule)
}

const asBearer = <R>(token: Token, found: Effect.Effect<Credentials, unknown, R>): typeof found =>
  Effect.tap(found, (credentials) => (isBound(token.value, credentials) ? tokenRefused("bound") : Effect.void))

/**
 * Checks tokens with a verifier of your own, such as a call to an introspection endpoint. The verifier must check that
 * the token was issued for this server. If it returns `undefined` or fails with `Unauthorized`, the response is 401.
 * After any other failure the response is 503, and the failure is logged without the token. Return the token's
 * `claims`, so that its `exp` ends its streams, and so that it is refused if `cnf` binds it to a key.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 *
 * declare const introspect: (token: string) => Promise<{ active: boolean; aud: string; sub: string }>
 *
 * const auth = Auth.make({
 *   authorizationServers: ["https://login.example.com"],
 *   verify: async (token) => {
 *     const claims = await introspect(token.value)
 *     return claims.active && claims.aud === "https://notes.example.com/mcp" ? { caller: claims.sub, claims } : undefined
 *   }
 * })
 * ```
 */
export const make = <R = never>(
  options: ScopeOptions & {
    /** The issuers that clients are sent to for a token. */
    readonly authorizationServers: ReadonlyArray<string>
    /** Returns the token's owner, directly, in a promise or in an Effect. The token's text is `token.value`. */
    readonly verify: (token: Token) => Verified<R>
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
    return objectionToScopes(options)
  }
  return {
    kind: "oauth",
    authorizationServers,
    scopes,
    problem: findProblem(),
    verify: (token) =>
      asBearer(
        token,
        credentialsFrom(options.verify(token), implies, () => new Unauthorized())
      )
  }
}

/** The options of `Auth.apiKeys`. Give either `keys` or `verify`. */
type ApiKeyOptions<R> = ScopeOptions &
  (
    | {
        /** Maps each key to its caller and scopes. A caller may have several keys. */
        readonly keys: Readonly<
          Record<string, { readonly caller: string; readonly scopes?: ReadonlyArray<string> | undefined }>
        >
        readonly verify?: undefined
      }
    | {
        /**
         * Returns the key's owner, directly, in a promise or in an Effect. The response is 401 if it returns
         * `undefined`, and 503 if it fails.
         */
        readonly verify: (key: string) => Verified<R>
        readonly keys?: undefined
      }
  )

const apiKeyTypes: Types<ApiKeyOptions<never>> = { ...scopeTypes, keys: "object", verify: "function" }

const objectionToApiKeys = <R>(options: ApiKeyOptions<R>): InvalidConfig | undefined => {
  // An unknown option is not named: it is a key, if the table was given in place of the options.
  if (Object.keys(objectOrEmpty(options)).some((name) => !Object.hasOwn(apiKeyTypes, name))) {
    return new InvalidConfig({ field: "auth", problem: "takes only keys, verify, scopes and implies" })
  }
  const objection = objectionToOptions(options, apiKeyTypes, "auth")
  if (objection !== undefined) return objection
  if ((options.keys === undefined) === (options.verify === undefined)) {
    return invalid("keys", "or auth.verify is required, but not both")
  }
  const problem = options.keys && objectionToTable(options.keys)
  return problem === undefined ? objectionToScopes(options) : invalid("keys", problem)
}

/**
 * Requires an API key in the `Authorization: Bearer` or `X-API-Key` header. The server publishes no OAuth metadata.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 *
 * const auth = Auth.apiKeys({ keys: { [process.env.REPORTS_KEY!]: { caller: "reports", scopes: ["read"] } } })
 * ```
 */
export const apiKeys = <R = never>(options: ApiKeyOptions<R>): Auth<R> => {
  const problem = objectionToApiKeys(options)
  const { keys = {}, verify = lookupIn(keys), scopes = [], implies } = problem === undefined ? options : {}
  return {
    kind: "apiKeys",
    authorizationServers: [],
    scopes,
    problem,
    verify: (key) =>
      isPlaceholder(key.value)
        ? Effect.fail(tokenRefused("placeholder"))
        : Effect.map(
            asBearer(
              key,
              credentialsFrom(verify(key.value), implies, () => tokenRefused("apiKey"))
            ),
            (credentials) => withOwner(credentials, `key ${digest(`account ${key.value}`)}`)
          ),
    paths: accountPaths,
    open: (core, places) => Effect.sync(() => ({ site: { serve: accountPages(core, places, true) } }))
  }
}

/**
 * Signs users in at a provider that has one fixed client, such as Google, GitHub or Entra. The server becomes an authorization
 * server of its own, at which hosts register themselves, and it issues its own tokens. It needs `publicUrl`, and the package
 * `oidc-provider`.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 * import * as Http from "sluice-mcp/Http"
 *
 * const server = Http.run({
 *   publicUrl: "https://notes.example.com",
 *   auth: Auth.login({
 *     provider: {
 *       issuer: "https://accounts.google.com",
 *       clientId: process.env.GOOGLE_CLIENT_ID!,
 *       clientSecret: process.env.GOOGLE_CLIENT_SECRET!
 *     },
 *     allow: ["*@example.com"]
 *   })
 * })
 * ```
 */
export const login = (options: LoginOptions): Auth => {
  const objection = objectionToLogin(options) ?? objectionToScopes(options)
  const { keys, findKey, scopes = [], implies } = objection === undefined ? options : {}
  const ofKeys = findKey ? apiKeys({ verify: findKey, implies }) : keys && apiKeys({ keys, implies })
  const open: Auth["open"] = Effect.fnUntraced(function* (core, places) {
    const { nodeLogin } = yield* Effect.promise(() => import("#node-login"))
    if (nodeLogin === undefined)
      return yield* new InvalidConfig({ field: "Auth.login", problem: "needs Node's modules" })
    const opened = yield* nodeLogin(core, places, options)
    if (ofKeys === undefined) return opened
    return { ...opened, verify: (token) => Effect.catch(ofKeys.verify(token), () => opened.verify(token)) }
  })
  return {
    ...none,
    kind: "oauth",
    scopes,
    problem: objection ?? ofKeys?.problem,
    verifyKey: ofKeys?.verify,
    paths: (places) => [...loginPaths(places), ...accountPaths(places)],
    open
  }
}

/**
 * GitHub, as the `provider` of `Auth.login`. The claims are `sub` (the user's id), `login`, `name`, `email`, `email_verified`
 * and `verified_emails`. A pattern may match any of the user's verified addresses.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 *
 * const provider = Auth.github({ clientId: process.env.GITHUB_CLIENT_ID!, clientSecret: process.env.GITHUB_CLIENT_SECRET! })
 * const auth = Auth.login({ provider, allow: ["*@example.com"] })
 * ```
 */
export const github = (options: GitHubOptions): Provider => githubProvider(options)

const credentialsIn = (
  claims: JsonObject,
  scopeClaims: ReadonlyArray<string>,
  prefix: string
): Effect.Effect<Credentials, TokenRefused> => {
  const caller = claims.sub ?? claims.client_id
  if (typeof caller !== "string" || caller === "") return Effect.fail(tokenRefused("subject"))
  const granted = scopesIn(scopeClaims.map((name) => own(claims, name)).find((claim) => !isAbsent(claim)))
  const scopes = granted.map((scope) => (scope.startsWith(prefix) ? scope : `${prefix}${scope}`))
  return Effect.succeed({ caller, scopes, claims })
}

const isName = (value: unknown): boolean => typeof value === "string" && value !== ""

/**
 * Checks JWTs against the issuer's published keys. A token must have the claims `iss`, `aud` and `exp`, and its `sub`
 * claim becomes the caller. A token that is recognizable as an ID, refresh or logout token is refused, and so is one
 * that its `cnf` claim binds to a key.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 * import * as Http from "sluice-mcp/Http"
 *
 * const server = Http.run({
 *   publicUrl: "https://notes.example.com",
 *   auth: Auth.jwt({ issuer: "https://login.example.com", audience: "https://notes.example.com/mcp" })
 * })
 * ```
 */
export const jwt = (
  options: ScopeOptions & {
    /** The value that the `iss` claim must have. Clients are sent to this URL for a token. */
    readonly issuer: string
    /** Other values of `iss` that the same issuer writes, for the same users and keys. Clients are not told of them. */
    readonly issuerAliases?: ReadonlyArray<string> | undefined
    /** The value that the `aud` claim must contain, which is usually the URL of this server's endpoint. */
    readonly audience: string | ReadonlyArray<string>
    /** The values of `client_id` with which a token may have no `aud`. A token that has one must match `audience`. */
    readonly clientsWithoutAudience?: ReadonlyArray<string> | undefined
    /**
     * The URL of the issuer's keys. By default it comes from the issuer's metadata. It must be `https`, except on
     * loopback.
     */
    readonly jwksUrl?: string | undefined
    /**
     * The claims that may hold the scopes. The first one that a token has is used. The default is `["scope", "scp"]`.
     */
    readonly scopeClaims?: ReadonlyArray<string> | undefined
    /**
     * A prefix to add to each of a token's scopes, for an issuer that is asked for `api://app/read` and writes `read`.
     */
    readonly scopePrefix?: string | undefined
    /**
     * Accepts tokens with an `at_hash` or `nonce` claim, which issuers such as Dex put in access tokens. That issuer's
     * ID tokens are then accepted too.
     */
    readonly allowIdTokenClaims?: boolean | undefined
  }
): Auth => {
  const { issuer, issuerAliases = [], clientsWithoutAudience = [] } = options
  const { scopeClaims = ["scope", "scp"], scopePrefix = "", allowIdTokenClaims = false } = options
  const audiences = [options.audience].flat()
  const issuers = [issuer, issuerAliases].flat()
  const keys = options.jwksUrl === undefined ? keysOf(issuer) : keysAt(options.jwksUrl)
  const findProblem = (): InvalidConfig | undefined => {
    const objection = objectionToOptions(
      options,
      {
        ...scopeTypes,
        issuer: "string",
        issuerAliases: "array",
        audience: "other",
        clientsWithoutAudience: "array",
        jwksUrl: "string",
        scopeClaims: "array",
        scopePrefix: "string",
        allowIdTokenClaims: "boolean"
      },
      "auth"
    )
    if (objection !== undefined) return objection
    if (keys === undefined && options.jwksUrl === undefined) {
      return invalid("issuer", "must be an https URL, or http on loopback, with no query, unless jwksUrl is given")
    }
    if (keys === undefined) return invalid("jwksUrl", "must be an https URL, or http on loopback")
    if (audiences.length === 0 || !audiences.every(Boolean)) {
      return invalid("audience", "is required, so that a token for another service is not accepted")
    }
    for (const [field, names] of Object.entries({ issuerAliases, clientsWithoutAudience, scopeClaims })) {
      if (!names.every(isName)) return invalid(field, "must hold only strings that are not empty")
    }
    if (scopeClaims.length === 0) return invalid("scopeClaims", 'must name at least one claim, such as ["scope"]')
    return scopePrefix === "" || isScope(scopePrefix) ? undefined : invalid("scopePrefix", scopeRule)
  }
  const auth = make({
    scopes: options.scopes,
    implies: options.implies,
    authorizationServers: [issuer],
    verify: (token) =>
      Effect.tryPromise({
        try: () =>
          verifiedClaimsOf(token.value, {
            keys: keys!,
            issuers,
            audiences,
            clientsWithoutAudience,
            allowIdTokenClaims
          }),
        catch: (error) => error
      }).pipe(Effect.flatMap((claims) => credentialsIn(claims, scopeClaims, scopePrefix)))
  })
  return { ...auth, problem: findProblem() ?? auth.problem }
}

/**
 * Makes a server's `access` option from a table of roles. A caller has what any of its roles gives, and is denied the rest.
 * It throws `InvalidConfig` for a mistake in the table.
 *
 * @example
 * ```ts
 * import * as Auth from "sluice-mcp/Auth"
 *
 * const access = Auth.roles({
 *   engineers: { members: ["ada", "group:eng"], allow: ["*"], confirm: ["*_delete*"] },
 *   support: { members: ["bob"], allow: ["files_*"], readOnly: true }
 * })
 * ```
 */
export const roles = (table: Readonly<Record<string, Role>>): Access => accessBy(table)
