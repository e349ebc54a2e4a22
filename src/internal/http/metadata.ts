/** How clients find this server from outside, and where to get a token for it: RFC 9728 and RFC 6750. */
import { tokenIn } from "../dispatch/contract.ts"
import type { JsonObject } from "../json.ts"
import { type Auth, isPlainPath, type Settings } from "./settings.ts"
import type { Visit } from "./site.ts"

const metadataPath = "/.well-known/oauth-protected-resource"

const pathOf = (url: string): string =>
  url
    .replace(/^\w+:\/\/[^/]*|[?#].*$/g, "")
    .replace(/\/+/g, "/")
    .replace(/\/$/, "")

/** The path of the server's root as clients see it: from `publicUrl`, or else what a prefixed router has cut off. */
export const rootPath = ({ site, request }: Visit): string => {
  if (site.settings.publicUrl !== undefined) return site.settings.publicUrl.prefix
  const whole = pathOf(request.originalUrl)
  return whole.slice(0, whole.length - pathOf(request.url).length).replace(/[^\w.~%/-]/g, encodeURIComponent)
}

const rootUrl = (visit: Visit): string => {
  const scheme = visit.request.originalUrl.startsWith("https:") ? "https" : "http"
  // With `allowedHosts: ["*"]` the host is anything that the peer likes, and it is about to be quoted in a header.
  const host = visit.host.replace(/[^\w.:[\]-]/g, "")
  return `${visit.site.settings.publicUrl?.origin ?? `${scheme}://${host}`}${rootPath(visit)}`
}

const endpointOf = ({ site: { settings }, request }: Visit): string =>
  settings.sse && /^\/(?:sse|message)$/.test(pathOf(request.url)) ? "/sse" : pathOf(settings.path)

/**
 * Where each document is, with the endpoint that it describes. A client checks that the metadata names the URL which it
 * connected to, so HTTP+SSE has one of its own. Without a challenge, a client looks for it under the whole public path.
 */
export const documentsOf = ({ path, sse, publicUrl }: Settings): Map<`/${string}`, string> => {
  const prefixes = publicUrl !== undefined && isPlainPath(publicUrl.prefix) ? ["", publicUrl.prefix] : [""]
  const documents = new Map<`/${string}`, string>([[metadataPath, pathOf(path)]])
  for (const endpoint of sse ? ["/sse", pathOf(path)] : [pathOf(path)]) {
    for (const prefix of prefixes) documents.set(`${metadataPath}${prefix}${endpoint}`, endpoint)
  }
  return documents
}

export const metadataFor = (visit: Visit, auth: Auth, endpoint: string): JsonObject => ({
  resource: `${rootUrl(visit)}${endpoint}`,
  authorization_servers: auth.authorizationServers,
  bearer_methods_supported: ["header"],
  scopes_supported: auth.scopes.length === 0 ? undefined : auth.scopes,
  resource_name: visit.site.engine.config.name
})

/** The `WWW-Authenticate` value of a 401, or with `missing` scopes, of a 403. */
export const challenge = (visit: Visit, missing: ReadonlyArray<string> | undefined): string => {
  const { auth } = visit.site.settings
  const scopes = [...new Set([...(auth?.scopes ?? []), ...(missing ?? [])])]
  const error = missing === undefined ? tokenIn(visit.headers) && "invalid_token" : "insufficient_scope"
  const parameters = Object.entries({
    error,
    scope: scopes.join(" ").replace(/[^ !#-[\]-~]/g, ""),
    resource_metadata: auth && `${rootUrl(visit)}${metadataPath}${endpointOf(visit)}`
  }).flatMap(([name, value]) => (value ? [`${name}="${value}"`] : []))
  return `Bearer ${parameters.join(", ")}`.trimEnd()
}
