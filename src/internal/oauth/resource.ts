/** Finds out how to get a token for an MCP server, as the specification says: its challenge, its metadata, and a client. */
import { arrayOrEmpty } from "../base/arrays.ts"
import { cut, type JsonObject, quote } from "../base/json.ts"
import { isSafe } from "../base/uri.ts"
import { type Client, type Discovered, discoverServer, register, type Service } from "./client.ts"
import { firstDocument } from "./discovery.ts"
import { isSafeFrom, OAuthFailure } from "./fetch.ts"
import type { Vault } from "./vault.ts"

/** What a `WWW-Authenticate` header asks for. */
export interface Challenge {
  readonly metadataUrl?: string | undefined
  readonly scopes?: ReadonlyArray<string> | undefined
  /** Whether the token was good, but lacked the `scopes`. */
  readonly lacksScopes?: boolean | undefined
}

const maxChallengeLength = 4096

export const challengeIn = (header = ""): Challenge => {
  const pairs = cut(header, maxChallengeLength).matchAll(/\b(\w+) *= *(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))/g)
  const parameters = new Map([...pairs].map(([, name, quoted, bare]) => [name!.toLowerCase(), quoted ?? bare!]))
  return {
    metadataUrl: parameters.get("resource_metadata"),
    scopes: parameters.get("scope")?.split(" ").filter(Boolean),
    lacksScopes: parameters.get("error") === "insufficient_scope"
  }
}

/** Who is asking for a token. */
export interface Applicant {
  readonly name: string
  readonly redirectUri: string
  /** Where its client id metadata document is, if it serves one. */
  readonly documentUrl?: string | undefined
}

/** The server, and the client that was registered for it beforehand, if any. */
export interface Protected {
  readonly url: string
  readonly clientId?: string | undefined
  readonly clientSecret?: string | undefined
}

/** The server says nothing of OAuth, so what it wants is most likely an API key. */
export class NoMetadata extends OAuthFailure {}

interface Resource {
  readonly resource: string
  readonly issuer: string
  readonly scopes: ReadonlyArray<string>
  readonly isGuessed?: boolean
}

const wellKnown = "/.well-known/oauth-protected-resource"

const withSlash = ({ origin, pathname }: URL): string => origin + pathname.replace(/\/?$/, "/")

/** A server that named another's resource would be given that one's token. */
const resourceIn = (document: JsonObject, url: URL): Resource => {
  const { resource, authorization_servers: servers, scopes_supported: scopes } = document
  if (
    typeof resource !== "string" ||
    !URL.canParse(resource) ||
    !withSlash(url).startsWith(withSlash(new URL(resource)))
  )
    throw new OAuthFailure(`it is for another resource, ${quote(String(resource), 256)}`)
  const [issuer] = arrayOrEmpty(servers)
  if (!isSafeFrom(url.href, issuer)) throw new OAuthFailure("it names no authorization server at a public https URL")
  return { resource, issuer, scopes: arrayOrEmpty(scopes).filter((scope) => typeof scope === "string") }
}

const findResource = async (url: URL, { metadataUrl }: Challenge): Promise<Resource> => {
  const usual = new Set([`${url.origin}${wellKnown}${url.pathname.replace(/\/$/, "")}`, `${url.origin}${wellKnown}`])
  let isPublished = false
  try {
    return await firstDocument(
      isSafeFrom(url.href, metadataUrl) ? [metadataUrl] : usual,
      (document) => ((isPublished ||= "resource" in document), resourceIn(document, url)),
      `${url.origin} does not say where to sign in.`
    )
  } catch (error) {
    if (isPublished || metadataUrl !== undefined) throw error
    // In revision 2025-03-26, a server is its own authorization server.
    return { resource: url.origin + url.pathname, issuer: url.origin, scopes: [], isGuessed: true }
  }
}

/** What a registration, or a client id metadata document, says of a client. */
export const descriptionOf = ({ name, redirectUri }: Applicant): JsonObject => ({
  client_name: name,
  redirect_uris: [redirectUri],
  application_type: redirectUri.startsWith("https:") ? "web" : "native",
  grant_types: ["authorization_code", "refresh_token"],
  response_types: ["code"]
})

/** A server may forget a client at any time, and can then tell only the user. So one is reused for a short while only. */
const registrationMillis = 60 * 60_000

const registered = (found: Discovered, applicant: Applicant, vault: Vault): Promise<Client> => {
  const name = ["registration", found.server.issuer, applicant.redirectUri]
  return vault.locked(name, async () => {
    const known = await vault.read<Client>(name)
    if (known !== undefined) return known
    const { client, expiresAt = Infinity } = await register(found, descriptionOf(applicant))
    await vault.write(name, client, Math.min(expiresAt, Date.now() + registrationMillis))
    return client
  })
}

/** Registration comes before a metadata document, which the authorization server may be unable to reach on our network. */
const clientFor = (
  found: Discovered,
  server: Protected,
  applicant: Applicant,
  vault: Vault
): Client | Promise<Client> => {
  const { metadata, usesBasic } = found
  if (server.clientId !== undefined) return { id: server.clientId, secret: server.clientSecret, usesBasic }
  if (metadata.registration_endpoint !== undefined) return registered(found, applicant, vault)
  if (metadata.client_id_metadata_document_supported === true && applicant.documentUrl?.startsWith("https:"))
    return { id: applicant.documentUrl }
  throw new OAuthFailure(
    `${found.server.issuer} does not register clients. Register one with the redirect URI ${applicant.redirectUri}, ` +
      "and give its id as clientId (--client-id)"
  )
}

/** `wanted` are the scopes to ask for. With none, those that the server names are asked for. */
export const serviceOf = async (
  server: Protected,
  challenge: Challenge,
  wanted: ReadonlyArray<string>,
  applicant: Applicant,
  vault: Vault
): Promise<{ readonly service: Service; readonly scopes: ReadonlyArray<string> }> => {
  const url = new URL(server.url)
  if (!isSafe(url.href)) {
    const Failure = challenge.metadataUrl === undefined ? NoMetadata : OAuthFailure
    throw new Failure("a token is sent only to an https URL, or over http on loopback")
  }
  const { resource, issuer, scopes: offered, isGuessed } = await findResource(url, challenge)
  const found = await discoverServer(issuer).catch((error: unknown) => {
    throw isGuessed ? new NoMetadata(`${url.origin} publishes no OAuth metadata`) : error
  })
  if (!found.supports("code_challenge_methods", "S256")) throw new OAuthFailure(`${issuer} does not support PKCE`)
  const scopes = wanted.length > 0 ? wanted : offered
  // Alone, it would take the place of the server's default scopes.
  const offline = scopes.length > 0 && found.supports("scopes", "offline_access") ? ["offline_access"] : []
  return {
    service: { server: found.server, client: await clientFor(found, server, applicant, vault), resource },
    scopes: [...new Set([...scopes, ...offline])]
  }
}
