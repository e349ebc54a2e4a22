/** Where each operation's requests go, and which of them get the configured headers. */
import { quote } from "../../base/json.ts"
import { Excess, Fault, type Located } from "./place.ts"
import type { Route } from "./routes.ts"
import { isBaseUrl, type Settings } from "./settings.ts"

/** The first server of the nearest list. Of Swagger's schemes, each of which has become a server, HTTPS is preferred. */
const firstServer = (owners: ReadonlyArray<Located>): readonly [url: string, server: Located | undefined] => {
  const servers = owners.map((owner) => owner.at("servers").children("array")).find((list) => list.length > 0) ?? []
  const secure = servers[0]?.at("url").text?.replace(/^http:/, "https:")
  const server = servers.find((each) => each.fields.url === secure) ?? servers[0]
  const url = (server?.at("url").text ?? "/").replace(/\{([^{}]+)\}/g, (whole, name: string) => {
    const value = server?.at("variables").at(name).fields.default
    return typeof value === "string" || typeof value === "number" ? String(value) : whole
  })
  return [url, server]
}

const serverOf = (owners: ReadonlyArray<Located>, documentUrl: string | undefined): string => {
  const [url, server] = firstServer(owners)
  const base = documentUrl ?? (url.startsWith("//") ? `https:${url}` : undefined)
  const absolute = !url.includes("{") && URL.canParse(url, base) ? new URL(url, base).href : ""
  if (isBaseUrl(absolute)) return absolute
  const problem = server ? `${quote(url)} is not a whole http or https URL` : "names no server"
  throw (server ?? owners.at(-1)!).fault(`${problem}; give baseUrl, or --base-url to the command`)
}

/** A server that is only a path needs an origin, and a base URL that is only an origin gives that. */
const onOrigin = (given: string, owners: ReadonlyArray<Located>): string => {
  const [, origin, query = ""] = /^(https?:\/\/[^/?#]+)\/?(\?.*)?$/i.exec(given) ?? []
  const [path] = origin === undefined ? [""] : firstServer(owners)
  return /^\/(?![/\\])[^{?#]+$/.test(path) ? origin + path + query : given
}

export interface Destination {
  readonly baseUrl: string
  /** Whether this is another origin than the API's own, so that the configured headers are not for it. */
  readonly isForeign: boolean
}

const originOf = (url: () => string): string | undefined => {
  try {
    return new URL(url()).origin
  } catch (error) {
    if (!(error instanceof Fault) || error instanceof Excess) throw error
    return undefined
  }
}

/** `routes` are all of the document's, so that no choice of operations changes who gets a key. */
export const destinationsIn = (
  root: Located,
  routes: ReadonlyArray<Route>,
  { baseUrl: given, documentUrl, hasHeaders }: Settings
): ((route: Route) => Destination) => {
  const ownersOf = ({ operation, item }: Route): Array<Located> => [operation.resolved(), item, root]
  if (given !== undefined) return (route) => ({ baseUrl: onOrigin(given, ownersOf(route)), isForeign: false })
  const urlOf = (route: Route): string => serverOf(ownersOf(route), documentUrl)
  if (!hasHeaders) return (route) => ({ baseUrl: urlOf(route), isForeign: false })

  const ownOrigin = (): string | undefined => {
    const origin = originOf(() => serverOf([root], documentUrl))
    if (root.at("servers").at("0").value !== undefined) return origin
    // With no server for the whole API, the operations may agree on one. Or some go to where the document came from.
    const used = new Set(routes.map((route) => originOf(() => urlOf(route))))
    return used.size === 1 ? [...used][0] : used.has(origin) ? origin : undefined
  }
  const own = ownOrigin()
  return (route) => {
    const baseUrl = urlOf(route)
    if (own !== undefined) return { baseUrl, isForeign: new URL(baseUrl).origin !== own }
    throw root.fault("does not say which origin the headers are for; give baseUrl, or --base-url to the command")
  }
}
