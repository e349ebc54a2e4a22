/**
 * The client's side of OAuth, on `oauth4webapi`: for a login's provider, for accounts, and for the command. All that it takes
 * and gives is plain data, so that it can be stored.
 */
import * as oauth from "oauth4webapi"
import { arrayOrEmpty } from "../base/arrays.ts"
import { KiB } from "../base/bounds.ts"
import { isObject, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"
import { discover } from "./discovery.ts"
import { fetchJson, isSafeFrom, OAuthFailure } from "./fetch.ts"
import type { ServiceOptions } from "./options.ts"

/** What is used of an authorization server's metadata. */
export interface Endpoints {
  readonly issuer: string
  readonly authorization_endpoint: string
  readonly token_endpoint: string
  readonly revocation_endpoint?: string
  readonly authorization_response_iss_parameter_supported?: boolean
}

export interface Client {
  readonly id: string
  readonly secret?: string | undefined
  /** Whether the secret goes in the `Authorization` header, and not in the body. */
  readonly usesBasic?: boolean | undefined
}

/** An authorization server, and who we are there. */
export interface Service {
  /** Its `issuer` is empty if it publishes none. */
  readonly server: Endpoints
  readonly client: Client
  /** What the tokens are for (RFC 8707). */
  readonly resource?: string | undefined
}

export interface Tokens {
  readonly access: string
  readonly refresh?: string | undefined
  /** When the access token should be replaced, and when it stops working, in milliseconds since 1970. */
  readonly staleAt?: number | undefined
  readonly expiresAt?: number | undefined
}

/** What has to be kept while the user is at the authorization server. It has a `nonce` if it asks who the user is. */
export interface Attempt {
  readonly state: string
  readonly verifier: string
  readonly redirectUri: string
  readonly nonce?: string | undefined
}

export interface Issued {
  readonly tokens: Tokens
  /** Those of the ID token, if one was wanted and has come. */
  readonly claims: JsonObject | undefined
}

/** The authorization server, or the user there, has said no. `code` is such as `access_denied`. */
export class Refused extends OAuthFailure {
  readonly code: string

  constructor(code: string) {
    super(`the authorization server answered ${quote(code)}`)
    this.code = code
  }
}

const maxResponseBytes = 64 * KiB
const tokenMillis = 10_000
const earlyMillis = 60_000

/** The endpoints in a document of metadata. It throws if one that is needed is missing or unsafe. */
const endpointsIn = (metadata: JsonObject): Endpoints => {
  const issuer = metadata.issuer as string
  const { authorization_endpoint, token_endpoint, revocation_endpoint } = metadata
  if (!isSafeFrom(issuer, authorization_endpoint) || !isSafeFrom(issuer, token_endpoint))
    throw new OAuthFailure("its authorization_endpoint or token_endpoint is missing, or is not a public https URL")
  return {
    issuer,
    authorization_endpoint,
    token_endpoint,
    ...(isSafeFrom(issuer, revocation_endpoint) && { revocation_endpoint }),
    authorization_response_iss_parameter_supported: metadata.authorization_response_iss_parameter_supported === true
  }
}

export interface Discovered {
  readonly server: Endpoints
  readonly metadata: JsonObject
  /** Whether a list in the metadata has this value. */
  readonly supports: (list: string, value: string) => boolean
  /** The default for a client with a secret. Servers disagree on how the header is escaped, so the body is preferred. */
  readonly usesBasic: boolean
}

/** People and servers are careless with a closing slash. Responses are compared with the name in the metadata. */
export const discoverServer = (issuer: string, isOpenId = false): Promise<Discovered> =>
  discover(
    issuer,
    (metadata) => {
      const supports = (list: string, value: string): boolean =>
        arrayOrEmpty(metadata[`${list}_supported`]).includes(value)
      const usesBasic = !supports("token_endpoint_auth_methods", "client_secret_post")
      return { server: endpointsIn(metadata), metadata, supports, usesBasic }
    },
    `The metadata of ${quote(issuer, 256)} was not found.`,
    { alias: issuer.endsWith("/") ? issuer.slice(0, -1) : `${issuer}/`, isOpenId }
  )

/** The service that an author has named. `found` is its metadata, if it has an issuer. */
export const serviceFor = async (
  options: ServiceOptions,
  isOpenId = false
): Promise<{ readonly service: Service; readonly found: Discovered | undefined }> => {
  const { issuer, authorizationUrl, tokenUrl, clientId: id, clientSecret: secret, basicAuth } = options
  const found = issuer === undefined ? undefined : await discoverServer(issuer, isOpenId)
  const server = found?.server ?? { issuer: "", authorization_endpoint: authorizationUrl!, token_endpoint: tokenUrl! }
  return { service: { server, client: { id, secret, usesBasic: basicAuth ?? found?.usesBasic } }, found }
}

const authenticationOf = ({ id, secret, usesBasic }: Client): oauth.ClientAuth => {
  if (secret === undefined) return oauth.None()
  if (!usesBasic) return oauth.ClientSecretPost(secret)
  // The library would also escape `-` and `_`, which many servers do not unescape.
  const credentials = btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)
  return (_server, _client, _body, headers) => headers.set("authorization", `Basic ${credentials}`)
}

/** Servers in GitHub's manner refuse with status 200, and others leave out `token_type`, or give null for what they lack. */
const asStandard = (status: number, given: JsonObject, wantsClaims: boolean): Response => {
  const members = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== null && value !== ""))
  if (typeof members.error === "string" && status < 500) return Response.json(members, { status: 400 })
  if (status !== 200) throw new OAuthFailure(`the authorization server answered with status ${status}`)
  const { access_token, refresh_token, expires_in, id_token, token_type } = members
  const type = String(token_type).toLowerCase() === "dpop" ? "unusable" : "bearer"
  return Response.json({ access_token, refresh_token, expires_in, token_type: type, ...(wantsClaims && { id_token }) })
}

const optionsFor = ({ resource }: Service, wantsClaims = false): oauth.TokenEndpointRequestOptions => ({
  // Each address is checked when it is learnt, and may be on loopback.
  [oauth.allowInsecureRequests]: true,
  [oauth.customFetch]: async (url, { method, headers, body }) => {
    const init = { method, headers, body: body.toString(), signal: AbortSignal.timeout(tokenMillis) }
    const { status, json } = await fetchJson(url, init, maxResponseBytes)
    return asStandard(status, objectOrEmpty(json), wantsClaims)
  },
  additionalParameters: resource === undefined ? {} : { resource }
})

/** The library's errors carry the whole response, tokens included, so only their fixed words are kept. */
const worded = async <A>(work: () => Promise<A>): Promise<A> => {
  try {
    return await work()
  } catch (error) {
    if (error instanceof oauth.ResponseBodyError || error instanceof oauth.AuthorizationResponseError)
      throw new Refused(error.error)
    throw error instanceof OAuthFailure ? error : new OAuthFailure(messageOf(error))
  }
}

const partiesOf = ({ server, client }: Service): [oauth.AuthorizationServer, oauth.Client] => [
  { ...server, issuer: server.issuer || server.token_endpoint, id_token_signing_alg_values_supported: signatures },
  { client_id: client.id }
]

/** An ID token comes straight from the token endpoint, over TLS, which vouches for it whichever of these it is signed with. */
const signatures = ["RS", "PS", "ES", "HS"].flatMap((kind) => [256, 384, 512].map((bits) => `${kind}${bits}`))
signatures.push("EdDSA", "Ed25519")

const issuedIn = (response: oauth.TokenEndpointResponse, earlier?: Tokens): Issued => {
  const { access_token: access, refresh_token: refresh = earlier?.refresh, expires_in: seconds } = response
  if (!/^[!-~]+$/.test(access)) throw new OAuthFailure("the access token cannot be sent in a header")
  // Some servers say 0 for a token that does not expire.
  const lifetime = seconds ? 1000 * seconds : undefined
  const expiresAt = lifetime && Date.now() + lifetime
  const staleAt = lifetime && expiresAt! - Math.min(earlyMillis, lifetime / 2)
  return { tokens: { access, refresh, staleAt, expiresAt }, claims: oauth.getValidatedIdTokenClaims(response) }
}

export const attemptFor = (redirectUri: string, wantsClaims = false): Attempt => ({
  state: oauth.generateRandomState(),
  verifier: oauth.generateRandomCodeVerifier(),
  redirectUri,
  nonce: wantsClaims ? oauth.generateRandomNonce() : undefined
})

/** Where to send the user. */
export const authorizationUrl = async (
  { server, client, resource }: Service,
  { state, verifier, redirectUri, nonce }: Attempt,
  scopes: ReadonlyArray<string>,
  parameters: Readonly<Record<string, string>> = {}
): Promise<string> => {
  const url = new URL(server.authorization_endpoint)
  const all = {
    ...parameters,
    response_type: "code",
    client_id: client.id,
    redirect_uri: redirectUri,
    scope: scopes.join(" "),
    state,
    nonce,
    resource,
    code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
    code_challenge_method: "S256"
  }
  for (const [name, value] of Object.entries(all)) if (value) url.searchParams.set(name, value)
  return url.href
}

/** Checks the query with which the user has come back, and exchanges its code. */
export const exchange = (service: Service, attempt: Attempt, query: URLSearchParams): Promise<Issued> =>
  worded(async () => {
    const { state, verifier, redirectUri, nonce } = attempt
    const [server, client] = partiesOf(service)
    const given = new URLSearchParams(query)
    // With no issuer to compare it with, the callback's own address tells one server from another.
    if (service.server.issuer === "") given.delete("iss")
    const checked = oauth.validateAuthResponse(server, client, given, state)
    const [authentication, options] = [authenticationOf(service.client), optionsFor(service, nonce !== undefined)]
    const response = await oauth.authorizationCodeGrantRequest(
      ...([server, client, authentication, checked, redirectUri, verifier, options] as const)
    )
    const expected = nonce === undefined ? {} : { expectedNonce: nonce }
    return issuedIn(await oauth.processAuthorizationCodeResponse(server, client, response, expected))
  })

/** The refusals that say that the user has to sign in again: the standard's, and those of GitHub, Entra and Google. */
const endings = [
  "invalid_grant",
  "access_denied",
  "bad_refresh_token",
  "interaction_required",
  "login_required",
  "consent_required",
  "admin_policy_enforced"
]

export const hasEnded = (error: unknown): boolean => error instanceof Refused && endings.includes(error.code)

export const refresh = (service: Service, tokens: Tokens, wantsClaims = false): Promise<Issued> =>
  worded(async () => {
    const [server, client] = partiesOf(service)
    const [authentication, options] = [authenticationOf(service.client), optionsFor(service, wantsClaims)]
    const response = await oauth.refreshTokenGrantRequest(server, client, authentication, tokens.refresh!, options)
    return issuedIn(await oauth.processRefreshTokenResponse(server, client, response), tokens)
  })

/** Tells the server that the tokens are no longer wanted, if it takes such word. Nothing depends on its answer. */
export const revoke = async (service: Service, { access, refresh }: Tokens): Promise<void> => {
  if (service.server.revocation_endpoint === undefined) return
  const options = { ...optionsFor(service), additionalParameters: {} }
  await oauth
    .revocationRequest(...partiesOf(service), authenticationOf(service.client), refresh ?? access, options)
    .catch(() => {})
}

/** Registers a client (RFC 7591). It also gives the time at which its secret expires, if it does. */
export const register = async (
  { server, metadata, supports, usesBasic }: Discovered,
  description: JsonObject
): Promise<{ readonly client: Client; readonly expiresAt: number | undefined }> => {
  const { registration_endpoint: endpoint } = metadata
  if (!isSafeFrom(server.issuer, endpoint))
    throw new OAuthFailure("its registration_endpoint is not a public https URL")
  const withSecret = usesBasic ? "client_secret_basic" : "client_secret_post"
  const method = supports("token_endpoint_auth_methods", "none") ? "none" : withSecret
  const body = JSON.stringify({ ...description, token_endpoint_auth_method: method })
  const init = { method: "POST", headers: { "content-type": "application/json" }, body }
  const { status, json } = await fetchJson(endpoint, init, maxResponseBytes)
  if (status >= 300 || !isObject(json) || typeof json.client_id !== "string") {
    const { error = `status ${status}`, error_description: detail = "" } = objectOrEmpty(json) as Record<string, string>
    throw new OAuthFailure(`${server.issuer} refused to register a client: ${quote(`${error} ${detail}`.trim(), 256)}`)
  }
  const { client_id: id, client_secret: secret, client_secret_expires_at: expiry } = json
  const given = json.token_endpoint_auth_method ?? (secret ? withSecret : "none")
  return {
    client: {
      id,
      secret: typeof secret === "string" && secret !== "" && given !== "none" ? secret : undefined,
      usesBasic: given === "client_secret_basic"
    },
    expiresAt: typeof expiry === "number" && expiry > 0 ? 1000 * expiry : undefined
  }
}
