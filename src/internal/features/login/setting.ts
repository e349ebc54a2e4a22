/** What the endpoints and the pages of one login share. */
import type { JsonObject } from "../../base/json.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import type { Vault } from "../../oauth/vault.ts"
import type { Authority } from "./authority.ts"
import type { Logins } from "./logins.ts"
import type { Provider } from "./provider.ts"

export interface Setting {
  /** The server's name, for its pages. */
  readonly site: () => string
  readonly root: string
  /** The URL of the MCP endpoint, and the other URLs by which a client may know this server. */
  readonly resource: string
  readonly aliases: ReadonlyArray<string>
  /** Those that every request needs. */
  readonly scopes: ReadonlyArray<string>
  readonly vault: Vault
  readonly logins: Logins
  readonly provider: Provider
  /** Puts a request to the authorization server. */
  readonly ask: Authority
  readonly admit: (claims: JsonObject) => Promise<Credentials | undefined>
  /** Logs a warning. `what` must be fixed words, and the reason must hold no secret. */
  readonly report: (what: string, reason: unknown) => void
}

const spelled = (url: string): string => (URL.canParse(url) ? new URL(url).href.replace(/\/$/, "") : url)

/** Gives the server its one name in the parameters of a request, however the client has spelt it. */
export const withOwnResource = ({ resource, aliases }: Setting, parameters: URLSearchParams): URLSearchParams => {
  const named = parameters.getAll("resource")
  if (named.length > 0 && named.every((url) => aliases.includes(spelled(url)))) parameters.set("resource", resource)
  return parameters
}
