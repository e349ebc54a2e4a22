/** An issuer's published keys. They are fetched on first need, and jose decides when they are fetched again. */
import { createLocalJWKSet, createRemoteJWKSet, customFetch, type JSONWebKeySet, type JWTVerifyGetKey } from "jose"
import { Overloaded } from "../../../Errors.ts"
import { isSafe } from "../../base/uri.ts"
import { discover } from "../../oauth/discovery.ts"
import { documentAt, isSafeFrom } from "../../oauth/fetch.ts"

/** jose waits before it fetches keys again only after a success. After a failure, any junk token would cost a fetch. */
const pauseMillis = 1000

const remoteKeys = (name: string, locate: () => string | Promise<string>): JWTVerifyGetKey => {
  let failedAt = Number.NEGATIVE_INFINITY
  return createRemoteJWKSet(new URL(name), {
    [customFetch]: async (_, { headers }) => {
      if (performance.now() < failedAt + pauseMillis) throw new Overloaded({ reason: "the key server has just failed" })
      try {
        const address = await locate()
        const keys: unknown = await documentAt(address, { headers: Object.fromEntries(headers) })
        // A document that is no key set has to fail here, to count as a failure.
        createLocalJWKSet(keys as JSONWebKeySet)
        return Response.json(keys)
      } catch (error) {
        failedAt = performance.now()
        throw error
      }
    }
  })
}

/** The keys at an address. There are none if they could be altered on their way. */
export const keysAt = (address: string): JWTVerifyGetKey | undefined =>
  isSafe(address) ? remoteKeys(address, () => address) : undefined

export const discoverKeys = (issuer: string): Promise<string> =>
  discover(
    issuer,
    ({ jwks_uri: address }) => {
      if (isSafeFrom(issuer, address)) return address
      throw new Error("its jwks_uri is missing, or is not a public https URL")
    },
    `The keys of ${issuer} were not found; check issuer, or give jwksUrl.`
  )

/** The keys that an issuer's metadata names. It is read before each fetch, and if that fails, the last address serves. */
export const keysOf = (issuer: string): JWTVerifyGetKey | undefined => {
  if (!isSafe(issuer) || /[?#]/.test(issuer)) return undefined
  let address: string | undefined
  return remoteKeys(issuer, async () => {
    try {
      address = await discoverKeys(issuer)
    } catch (error) {
      if (address === undefined) throw error
    }
    return address
  })
}
