/** Reads what an issuer publishes, and finds its keys from its metadata: RFC 8414 and OpenID Connect Discovery. */
import { request } from "#outbound"
import { MiB } from "../../base/bounds.ts"
import { type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import type { HttpRequest, HttpResponse } from "../../base/outbound.ts"
import { isLoopback } from "../../base/uri.ts"
import { readBody } from "../../limits/body.ts"

const maxDocumentBytes = MiB
export const fetchMillis: number = 5000

/** Whether nobody on the way could alter what comes from this address. */
export const isSafe = (address: unknown): address is string => {
  if (typeof address !== "string" || !URL.canParse(address)) return false
  const { protocol, host } = new URL(address)
  return protocol === "https:" || (protocol === "http:" && isLoopback(host))
}

const textOf = async ({ body }: HttpResponse): Promise<string> => {
  const bytes = await readBody(body, maxDocumentBytes)
  if (typeof bytes === "string") throw new Error(`the document is longer than ${maxDocumentBytes} bytes`)
  return new TextDecoder().decode(bytes)
}

/** A redirect is not followed, since it could lead to an address that is not safe. */
export const documentAt = async (
  address: string,
  init: Pick<HttpRequest, "headers" | "signal">
): Promise<JsonObject> => {
  const response = await request(new URL(address), { ...init, method: "GET" })
  if (response.status === 200) return objectOrEmpty(JSON.parse(await textOf(response)))
  response.discard()
  throw new Error(`the issuer answered with status ${response.status}`)
}

/** In the order that the MCP specification gives. The last two are the same for an issuer with no path. */
const metadataAddressesOf = (issuer: string): Set<string> => {
  const { origin, pathname } = new URL(issuer)
  const path = pathname.replace(/\/$/, "")
  return new Set([
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`
  ])
}

const keysAddressIn = ({ issuer: named, jwks_uri: address }: JsonObject, issuer: string): string => {
  if (named !== issuer) throw new Error(`its issuer is ${typeof named === "string" ? quote(named) : "missing"}`)
  // An issuer elsewhere has no business sending this server to its own loopback.
  if (isSafe(address) && (isLoopback(new URL(issuer).host) || !isLoopback(new URL(address).host))) return address
  throw new Error("its jwks_uri is missing, or is not a public https URL")
}

/** A request that failed may keep the reason in `cause`. */
const reasonFor = (error: unknown): string =>
  error instanceof Error ? (error.cause instanceof Error && error.cause.message) || error.message : String(error)

/** The `jwks_uri` of the first metadata document that is this issuer's own. */
export const discoverKeys = async (issuer: string): Promise<string> => {
  const init = { signal: AbortSignal.timeout(fetchMillis), headers: { accept: "application/json" } }
  const failures: Array<string> = []
  for (const address of metadataAddressesOf(issuer)) {
    try {
      return keysAddressIn(await documentAt(address, init), issuer)
    } catch (error) {
      failures.push(`${address}: ${reasonFor(error)}`)
    }
  }
  throw new Error(`The keys of ${issuer} were not found; check issuer, or give jwksUrl. ${failures.join("; ")}`)
}
