/** Finds what an authorization server publishes about itself: RFC 8414 and OpenID Connect Discovery. */
import { type JsonObject, quote } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"
import { documentAt, fetchMillis, OAuthFailure } from "./fetch.ts"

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

/** What `read` makes of the first document that it does not throw at. The failure begins with `summary`. */
export const firstDocument = async <A>(
  addresses: Iterable<string>,
  read: (document: JsonObject) => A,
  summary: string
): Promise<A> => {
  const signal = AbortSignal.timeout(fetchMillis)
  const failures: Array<string> = []
  for (const address of addresses) {
    try {
      return read(await documentAt(address, { signal }))
    } catch (error) {
      // The query may hold a key.
      failures.push(`${address.replace(/\?.*/s, "")}: ${messageOf(error)}`)
    }
  }
  throw new OAuthFailure(`${summary} ${failures.join("; ")}`)
}

/**
 * Reads the first metadata document that is this issuer's own, by its name or by `alias`. With `isOpenId`, OpenID's comes first,
 * since the other may leave out how to ask about a user.
 */
export const discover = <A>(
  issuer: string,
  read: (metadata: JsonObject) => A,
  summary: string,
  { alias = issuer, isOpenId = false }: { readonly alias?: string; readonly isOpenId?: boolean } = {}
): Promise<A> =>
  firstDocument(
    isOpenId ? [...metadataAddressesOf(issuer)].reverse() : metadataAddressesOf(issuer),
    (metadata) => {
      const { issuer: named } = metadata
      if (named === issuer || named === alias) return read(metadata)
      throw new OAuthFailure(`its issuer is ${typeof named === "string" ? quote(named, 256) : "missing"}`)
    },
    summary
  )
