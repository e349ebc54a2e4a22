/** Fetches what a client publishes: its metadata document and its keys. The address is a stranger's, so it must be public. */
import { AsyncResource } from "node:async_hooks"
import { lookup as resolve } from "node:dns"
import { isIP, type LookupFunction } from "node:net"
import ipaddr from "ipaddr.js"
import { KiB } from "../../base/bounds.ts"
import { type Fetched, fetchJson, OAuthFailure } from "../../oauth/fetch.ts"

const maxDocumentBytes = 16 * KiB
/** For a stranger's description of a client, which its request to sign in is charged for. */
export const maxParsedBytes: number = 64 * KiB
/** For those who have no login. It is well under the bound on all requests to sign in, so that others can still refresh. */
const maxFetches = 32
/** Strangers could otherwise have a connection kept open to each of any number of hosts. */
const headers = { connection: "close" }

export const isPublic = (address: string): boolean => {
  const parsed = ipaddr.process(address)
  // Of IPv6, only 2000::/3 is given out for the internet.
  return parsed.range() === "unicast" && (parsed.kind() === "ipv4" || parsed.match(ipaddr.parseCIDR("2000::/3")))
}

export class NotPublic extends OAuthFailure {}

const notPublic = (host: string): NotPublic => new NotPublic(`${host} is not a public address`)

/** The connection goes to the very addresses that were checked, so a name cannot change its answer in between. */
const lookup: LookupFunction = (host, options, done) =>
  resolve(host, { ...options, all: true }, (error, found) => {
    if (error) return done(error, [])
    if (!found.every(({ address }) => isPublic(address))) return done(notPublic(host), [])
    return options.all ? done(null, found) : done(null, found[0]!.address, found[0]!.family)
  })

/** An address in a URL is not looked up, and nor is a name that goes to a proxy, so both are checked beforehand too. */
const checkHost = (host: string): Promise<void> =>
  new Promise((pass, refuse) => {
    if (isIP(host) !== 0) return isPublic(host) ? pass() : refuse(notPublic(host))
    lookup(host, {}, (error) => (error instanceof NotPublic ? refuse(error) : pass()))
  })

export type FetchDocument = (url: string, hasLogin: boolean) => Promise<Fetched>

export const documentFetcher = (privateHosts: ReadonlyArray<string> = []): FetchDocument => {
  let running = 0
  // A fetch's timer and socket outlive it. In its request's async context, they would keep that request and the library alive.
  return AsyncResource.bind<FetchDocument, unknown>(async (address, hasLogin) => {
    const { protocol, hostname } = new URL(address)
    if (protocol !== "https:") throw new NotPublic("it is not at an https URL")
    if (running >= maxFetches && !hasLogin) throw new OAuthFailure("too many documents are being fetched")
    running++
    try {
      if (privateHosts.includes(hostname))
        return await fetchJson(address, { headers }, maxDocumentBytes, maxParsedBytes)
      await checkHost(hostname.replace(/^\[|\]$/g, ""))
      return await fetchJson(address, { headers, lookup }, maxDocumentBytes, maxParsedBytes)
    } finally {
      running--
    }
  })
}
