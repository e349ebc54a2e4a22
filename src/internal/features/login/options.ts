/** The options of `Auth.login`, and its paths. The rest of this folder is loaded when a server with a login starts. */
import { InvalidConfig } from "../../../Errors.ts"
import { type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import { objectionToOptions, type Types } from "../../base/options.ts"
import { objectionToService, type ServiceOptions, serviceTypes } from "../../oauth/options.ts"
import type { Awaitable } from "../../server/call/plainCall.ts"
import type { SitePlaces } from "../../transport/auth/auth.ts"
import { isPlainPath } from "../../transport/http/settings.ts"
import type { Identity, Implies } from "../../transport/auth/verifier.ts"
import { entraTenantOf, isPattern, isSharedTenant } from "./addresses.ts"

/** Where users sign in. An OpenID provider needs only `issuer`, `clientId` and `clientSecret`. */
export interface Provider extends ServiceOptions {
  /**
   * For a provider of plain OAuth: finds out who the user is. `get` fetches JSON with the user's token. The result needs a `sub`
   * that is never given to another user, and for patterns, `email` and `email_verified`.
   */
  readonly claims?: ((get: (url: string) => Promise<unknown>) => Promise<JsonObject>) | undefined
}

/** `address` is the user's email address, in lower case, if the provider has proved that it is theirs. */
export type Allow = (claims: JsonObject, address: string | undefined) => Awaitable<Identity | null | undefined>

/** The options of `Auth.login`. */
export interface LoginOptions {
  /** Where users sign in. Register `<publicUrl>/oauth/callback` there as the redirect URI. */
  readonly provider: Provider
  /**
   * Who may come in: patterns of verified addresses, such as `"*@example.com"`, or a function that gives the caller, with the
   * scopes that the user may have. Patterns give only the `scopes` that every request needs. It is applied again at each refresh.
   */
  readonly allow: ReadonlyArray<string> | Allow
  /** API keys that are taken too, as in `Auth.apiKeys`. The name of such a caller has no `@` or `:`. */
  readonly keys?: Readonly<Record<string, Pick<Identity, "caller" | "scopes">>> | undefined
  /** @internal In the place of `keys`, for a table that can change. */
  readonly findKey?: ((key: string) => Identity | undefined) | undefined
  /** The hosts whose client id metadata documents are fetched although their address is not public, such as an intranet's. */
  readonly privateClientHosts?: ReadonlyArray<string> | undefined
  /** The scopes that every request needs. A tool's own `scopes` are required in addition. */
  readonly scopes?: ReadonlyArray<string> | undefined
  /** The narrower scopes that a broad one stands for, such as `{ admin: ["read", "write"] }`. */
  readonly implies?: Implies | undefined
}

const types: Types<LoginOptions> = {
  provider: "object",
  allow: "other",
  keys: "object",
  findKey: "function",
  privateClientHosts: "array",
  scopes: "array",
  implies: "object"
}

const invalid = (field: string, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `auth.${field}`, problem })

const objectionToProvider = (provider: Provider): InvalidConfig | undefined => {
  const objection =
    objectionToOptions(provider, { ...serviceTypes, claims: "function" }, "auth.provider") ??
    objectionToService(provider, "auth.provider")
  if (objection !== undefined) return objection
  if (provider.issuer === undefined)
    return provider.claims ? undefined : invalid("provider.claims", "is needed for a provider without an issuer")
  return isSharedTenant(entraTenantOf(provider.issuer))
    ? invalid("provider.issuer", "must name your own tenant: https://login.microsoftonline.com/<tenant id>/v2.0")
    : undefined
}

const objectionToAllow = (allow: unknown): InvalidConfig | undefined => {
  if (typeof allow === "function") return undefined
  if (!Array.isArray(allow) || allow.length === 0)
    return invalid("allow", 'is required: a list such as ["*@example.com"], or a function of the claims')
  const wrong = allow.findIndex((pattern) => typeof pattern !== "string" || !isPattern(pattern))
  if (wrong === -1) return undefined
  const forms = "ada@example.com, *@example.com, *@*.example.com, or * for anybody"
  return invalid("allow", `has ${quote(String(allow[wrong]))}; give one in each string, in a form such as ${forms}`)
}

export const objectionToLogin = (options: LoginOptions): InvalidConfig | undefined => {
  const objection =
    objectionToOptions(options, types, "auth") ??
    objectionToProvider(options.provider) ??
    objectionToAllow(options.allow)
  if (objection !== undefined) return objection
  // A key's caller could otherwise have the sessions and tasks of a user.
  const taken = Object.values(options.keys ?? {}).find((owner) => /[@:]/.test(String(objectOrEmpty(owner).caller)))
  return taken && invalid("keys", `has a key for ${quote(taken.caller)}; beside a login, a key's name has no @ or :`)
}

export const paths = {
  authorization: "/oauth/authorize",
  token: "/oauth/token",
  registration: "/oauth/register",
  revocation: "/oauth/revoke",
  jwks: "/oauth/jwks",
  consent: "/oauth/consent",
  callback: "/oauth/callback"
} as const

export const metadataPath = "/.well-known/oauth-authorization-server"

/** Under a prefix, a client finds the first only if the proxy passes it on, and so goes on to OpenID's, which is below the prefix. */
export const loginPaths = ({ publicUrl }: SitePlaces): ReadonlyArray<string> => [
  ...(publicUrl !== undefined && isPlainPath(publicUrl.prefix) ? [metadataPath + publicUrl.prefix] : []),
  metadataPath,
  "/.well-known/openid-configuration",
  ...Object.values(paths)
]
