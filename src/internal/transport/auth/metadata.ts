/** How clients find this server from outside, and where to get a token for it: RFC 9728 and RFC 6750. */
import type { Auth, SitePlaces } from "./auth.ts"
import type { JsonObject } from "../../base/json.ts"
import { bearerIn } from "../../dispatch/contract.ts"
import { isPlainPath, type Places } from "../http/settings.ts"
import type { HttpRequestContext } from "../http/state.ts"

export const metadataPath = "/.well-known/oauth-protected-resource"

const pathOf = (url: string): string =>
  url
    .replace(/^\w+:\/\/[^/]*|[?#].*$/g, "")
    .replace(/\/+/g, "/")
    .replace(/\/$/, "")

type Located = Pick<HttpRequestContext, "request" | "host"> & { readonly state: { readonly settings: SitePlaces } }

/** The path of the server's root as clients see it: from `publicUrl`, or else what a prefixed router has cut off. */
export const rootPath = ({ state, request }: Located): string => {
  if (state.settings.publicUrl !== undefined) return state.settings.publicUrl.prefix
  const whole = pathOf(request.originalUrl)
  return whole.slice(0, whole.length - pathOf(request.url).length).replace(/[^\w.~%/-]/g, encodeURIComponent)
}

export const rootUrl = (http: Located): string => {
  const scheme = http.request.originalUrl.startsWith("https:") ? "https" : "http"
  // With `allowedHosts: ["*"]` the host is anything that the peer likes, and it is about to be quoted in a header.
  const host = http.host.replace(/[^\w.:[\]-]/g, "")
  return `${http.state.settings.publicUrl?.origin ?? `${scheme}://${host}`}${rootPath(http)}`
}

const endpointOf = ({ state: { settings }, request }: HttpRequestContext): string =>
  settings.sse && /^\/(?:sse|message)$/.test(pathOf(request.url)) ? "/sse" : pathOf(settings.path)

/**
 * Where each document is, with the endpoint that it describes. A client checks that the metadata names the URL which it
 * connected to, so HTTP+SSE has one of its own. Without a challenge, a client looks for it under the whole public path.
 */
export const documentsOf = ({ auth, path, sse, publicUrl }: Places): Map<`/${string}`, string> => {
  if (auth?.kind !== "oauth") return new Map()
  const prefixes = publicUrl !== undefined && isPlainPath(publicUrl.prefix) ? ["", publicUrl.prefix] : [""]
  const documents = new Map<`/${string}`, string>([[metadataPath, pathOf(path)]])
  for (const endpoint of sse ? ["/sse", pathOf(path)] : [pathOf(path)]) {
    for (const prefix of prefixes) documents.set(`${metadataPath}${prefix}${endpoint}`, endpoint)
  }
  return documents
}

export const metadataFor = (http: HttpRequestContext, auth: Auth, endpoint: string): JsonObject => ({
  resource: `${rootUrl(http)}${endpoint}`,
  authorization_servers: auth.authorizationServers,
  bearer_methods_supported: ["header"],
  scopes_supported: auth.scopes.length === 0 ? undefined : auth.scopes,
  resource_name: http.state.core.config.name
})

/** The `WWW-Authenticate` value of a 401, or with `missing` scopes, of a 403. `description` says why a token failed. */
export const challenge = (
  http: HttpRequestContext,
  missing: ReadonlyArray<string> | undefined,
  description?: string
): string => {
  const { auth } = http.state.settings
  // A host takes `resource_metadata`, `scope` and `insufficient_scope` as a call to sign in, which would get it no key.
  if (auth?.kind === "apiKeys") return 'Bearer realm="API key"'
  const scopes = [...new Set([...(auth?.scopes ?? []), ...(missing ?? [])])]
  const error = missing === undefined ? bearerIn(http.headers) && "invalid_token" : "insufficient_scope"
  const parameters = Object.entries({
    error,
    scope: scopes.join(" ").replace(/[^ !#-[\]-~]/g, ""),
    resource_metadata: auth && `${rootUrl(http)}${metadataPath}${endpointOf(http)}`,
    // Last, since some clients search the whole header for a parameter's name.
    error_description: description
  }).flatMap(([name, value]) => (value ? [`${name}="${value}"`] : []))
  return `Bearer ${parameters.join(", ")}`.trimEnd()
}
