/** The provider at which users sign in, and what it says of them. */
import { KiB } from "../../base/bounds.ts"
import { isObject, type JsonObject } from "../../base/json.ts"
import { isSafe } from "../../base/uri.ts"
import * as OAuth from "../../oauth/client.ts"
import { fetchJson, isSafeFrom, OAuthFailure } from "../../oauth/fetch.ts"
import { entraTenantOf, google } from "./addresses.ts"
import type { Provider as Options } from "./options.ts"

/** A user, as the provider has last described them. */
export interface User {
  readonly claims: JsonObject & { readonly sub: string }
  /** Those of the latest ID token. A refresh need not bring another. */
  readonly idClaims?: JsonObject | undefined
  /** The provider's own tokens. They are used only to ask it about the user again. */
  readonly tokens: OAuth.Tokens
  /** Present while asking fails: when it first did, in milliseconds since 1970. */
  readonly uncheckedSince?: number | undefined
}

interface Found {
  readonly service: OAuth.Service
  readonly scopes: ReadonlyArray<string>
  readonly userinfoUrl: string | undefined
}

/** The provider has answered, and will not tell. */
class Withheld extends OAuthFailure {}

/** It no longer takes the user's token. */
class Revoked extends Withheld {}

const metadataMillis = 60 * 60_000
const maxClaimsBytes = 64 * KiB

/** These describe one token, and not the user. */
const tokenClaims = [
  "aud",
  "azp",
  "exp",
  "iat",
  "nbf",
  "jti",
  "nonce",
  "at_hash",
  "c_hash",
  "s_hash",
  "aio",
  "rh",
  "uti"
]

const getWith =
  ({ access }: OAuth.Tokens) =>
  async (url: string): Promise<unknown> => {
    if (!isSafe(url)) throw new OAuthFailure("A user's token is sent only to an https URL")
    const { status, header, json } = await fetchJson(
      url,
      { headers: { authorization: `Bearer ${access}` } },
      maxClaimsBytes
    )
    if (status === 200 && json !== undefined) return json
    const message = `${url.replace(/\?.*/s, "")} answered with status ${status}`
    const isPage = status === 200 && header("content-type")?.includes("html")
    const isOutage = isPage || status === 408 || status === 429 || (status >= 500 && status !== 501)
    throw new (status === 401 ? Revoked : isOutage ? OAuthFailure : Withheld)(message)
  }

const ofUser = (claims: JsonObject): JsonObject =>
  Object.fromEntries(Object.entries(claims).filter(([name]) => !tokenClaims.includes(name)))

const userOf = (claims: JsonObject, idClaims: JsonObject | undefined, tokens: OAuth.Tokens): User => {
  const { sub } = claims
  if (typeof sub !== "number" && (typeof sub !== "string" || sub === "")) throw new OAuthFailure("the user has no sub")
  return { claims: { ...ofUser(claims), sub: String(sub) }, idClaims: idClaims && ofUser(idClaims), tokens }
}

/** A new ID token takes the place of the last one. What only `userinfo` has said stays, while the address is the same. */
const withIdToken = (user: User, idClaims: JsonObject): User => {
  const isSame = (idClaims.email ?? user.claims.email) === user.claims.email
  const rest = Object.entries(user.claims).filter(([name]) => isSame && !(name in user.idClaims!))
  const uncheckedSince = rest.length === 0 ? undefined : user.uncheckedSince
  return { ...userOf({ ...Object.fromEntries(rest), ...idClaims }, idClaims, user.tokens), uncheckedSince }
}

export class Provider {
  /** What its users' `sub` is unique within. */
  readonly id: string
  readonly host: string
  readonly #options: Options
  #found: { readonly value: Found; readonly until: number } | undefined
  #finding: Promise<Found> | undefined

  constructor(options: Options) {
    this.#options = options
    this.id = (options.issuer ?? options.tokenUrl!).replace(/\/$/, "")
    this.host = new URL(options.issuer ?? options.authorizationUrl!).host
  }

  /** `purpose` is `"login"` if the user is to be asked about again later, and `"switch"` if they want to be somebody else. */
  async begin(
    redirectUri: string,
    purpose: "login" | "visit" | "switch"
  ): Promise<{ readonly url: string; readonly attempt: OAuth.Attempt }> {
    const { service, scopes } = await this.#find()
    const attempt = OAuth.attemptFor(redirectUri, this.#isOpenId)
    const asked = purpose === "login" ? scopes : scopes.filter((scope) => scope !== "offline_access")
    const parameters = { ...this.#parametersFor(purpose, asked), ...this.#options.parameters }
    return { url: await OAuth.authorizationUrl(service, attempt, asked, parameters), attempt }
  }

  async finish(attempt: OAuth.Attempt, query: URLSearchParams): Promise<User> {
    const { tokens, claims: idClaims } = await OAuth.exchange((await this.#find()).service, attempt, query)
    // Some providers never answer at `userinfo`. During an outage, `allow` must not decide without what it would have said.
    const claims = await this.#claimsOf(tokens, idClaims).catch((error: unknown) =>
      error instanceof Withheld && idClaims?.email !== undefined ? idClaims : Promise.reject(error)
    )
    return userOf(claims, idClaims, tokens)
  }

  /**
   * Asks about the user again, and gives nothing if the provider has ended their login. Where it cannot be asked, the user
   * stays as they were, and `onTrouble` hears why.
   */
  async review(user: User, onTrouble: (error: unknown) => void): Promise<User | undefined> {
    const canRefresh = user.tokens.refresh !== undefined
    if (!canRefresh && (this.#isOpenId || Date.now() >= (user.tokens.staleAt ?? Infinity))) return user
    let known: User = { ...user, uncheckedSince: user.uncheckedSince ?? Date.now() }
    try {
      if (canRefresh) {
        const { tokens, claims } = await OAuth.refresh((await this.#find()).service, user.tokens, this.#isOpenId)
        if (claims !== undefined && claims.sub !== user.claims.sub) return undefined
        known = { ...(claims === undefined ? known : withIdToken(known, claims)), tokens }
      }
      const fresh = userOf(await this.#claimsOf(known.tokens, known.idClaims), known.idClaims, known.tokens)
      return fresh.claims.sub === user.claims.sub ? fresh : undefined
    } catch (error) {
      if (OAuth.hasEnded(error) || (error instanceof Revoked && !this.#isOpenId)) return undefined
      onTrouble(error)
      return known
    }
  }

  /** Fails if the provider cannot be found. */
  async check(): Promise<void> {
    await this.#find()
  }

  get #isOpenId(): boolean {
    return this.#options.claims === undefined
  }

  /** Google has its own way to ask for a refresh token. OpenID wants consent for one, but Entra would then ask an administrator. */
  #parametersFor(purpose: string, scopes: ReadonlyArray<string>): Record<string, string> {
    const isEntra = entraTenantOf(this.id) !== undefined
    if (purpose === "switch")
      return { prompt: this.id === google || isEntra || !this.#isOpenId ? "select_account" : "login" }
    if (purpose === "login" && this.id === google) return { access_type: "offline", prompt: "consent" }
    return scopes.includes("offline_access") && !isEntra ? { prompt: "consent" } : {}
  }

  /** An ID token need not have more than `sub`, and the rest is then at the `userinfo` endpoint. Entra's has nothing more. */
  async #claimsOf(tokens: OAuth.Tokens, idClaims: JsonObject = {}): Promise<JsonObject> {
    if (this.#options.claims !== undefined) return this.#options.claims(getWith(tokens))
    const { userinfoUrl } = await this.#find()
    if (userinfoUrl === undefined || entraTenantOf(this.id) !== undefined) return idClaims
    const info = await getWith(tokens)(userinfoUrl)
    if (!isObject(info) || info.sub !== idClaims.sub) throw new OAuthFailure("userinfo describes another user")
    // What vouches for one address must not pass to another.
    const isOther = (info.email ?? idClaims.email) !== idClaims.email
    return { ...idClaims, ...(isOther && { email_verified: false }), ...info }
  }

  /** While the metadata cannot be read, the last that was read serves. */
  #find(): Promise<Found> {
    const found = this.#found
    if (found !== undefined && Date.now() < found.until) return Promise.resolve(found.value)
    return (this.#finding ??= this.#discover()
      .then((value) => (this.#found = { value, until: Date.now() + metadataMillis }).value)
      .catch((error: unknown) => found?.value ?? Promise.reject(error))
      .finally(() => (this.#finding = undefined)))
  }

  async #discover(): Promise<Found> {
    const { scopes = [] } = this.#options
    const { service, found } = await OAuth.serviceFor(this.#options, this.#isOpenId)
    const { userinfo_endpoint: userinfo } = found?.metadata ?? {}
    const optional = ["profile", "offline_access"].filter((scope) => found?.supports("scopes", scope))
    return {
      service,
      scopes: [...new Set([...(this.#isOpenId ? ["openid", "email", ...optional] : []), ...scopes])],
      userinfoUrl: isSafeFrom(this.id, userinfo) ? userinfo : undefined
    }
  }
}
