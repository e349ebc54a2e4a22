/** How an author names an authorization server, and the client that is registered there. */
import { InvalidConfig } from "../../Errors.ts"
import type { Types } from "../base/options.ts"
import { isSafe } from "../base/uri.ts"
import { isScope } from "../server/catalog/tools.ts"

export interface ClientOptions {
  /** The id of the client that you have registered at the service. */
  readonly clientId: string
  /** That client's secret, unless it is a public client. */
  readonly clientSecret?: string | undefined
  /** The scopes to ask the service for. */
  readonly scopes?: ReadonlyArray<string> | undefined
}

export interface ServiceOptions extends ClientOptions {
  /** The URL of a service that publishes its endpoints, as every OpenID provider does. */
  readonly issuer?: string | undefined
  /** Where users are sent, for a service without an `issuer`. */
  readonly authorizationUrl?: string | undefined
  /** Where codes are exchanged for tokens, for a service without an `issuer`. */
  readonly tokenUrl?: string | undefined
  /** Sends the secret in the `Authorization` header. By default it goes in the body, unless the issuer does not take it there. */
  readonly basicAuth?: boolean | undefined
  /** More parameters for the page that users are sent to, such as `{ access_type: "offline" }`. */
  readonly parameters?: Readonly<Record<string, string>> | undefined
}

export const clientTypes: Types<ClientOptions> = { clientId: "string", clientSecret: "string", scopes: "array" }

export const serviceTypes: Types<ServiceOptions> = {
  ...clientTypes,
  issuer: "string",
  authorizationUrl: "string",
  tokenUrl: "string",
  basicAuth: "boolean",
  parameters: "object"
}

/** A member that is there without a value is most often a variable that is not set. */
export const objectionToClient = (options: Partial<ClientOptions>, owner: string): InvalidConfig | undefined => {
  for (const field of ["clientId", "clientSecret"] as const) {
    if (field in options && !/^\S+$/.test(options[field] ?? ""))
      return new InvalidConfig({
        field: `${owner}.${field}`,
        problem: "is empty, or has white space; is its variable set?"
      })
  }
  if (options.scopes?.every(isScope) !== false) return undefined
  return new InvalidConfig({
    field: `${owner}.scopes`,
    problem: 'must have one scope in each string, such as ["read"]'
  })
}

/** For options whose types have been checked. */
export const objectionToService = (options: ServiceOptions, owner: string): InvalidConfig | undefined => {
  const { issuer, authorizationUrl, tokenUrl, clientId } = options
  const invalid = (field: string, problem: string): InvalidConfig =>
    new InvalidConfig({ field: `${owner}.${field}`, problem })
  if ((issuer === undefined) === ((authorizationUrl ?? tokenUrl) === undefined))
    return invalid("issuer", "is needed, or else authorizationUrl and tokenUrl, but not both")
  for (const [field, url] of Object.entries(issuer === undefined ? { authorizationUrl, tokenUrl } : { issuer })) {
    if (!isSafe(url)) return invalid(field, "must be an https URL, or http on loopback")
  }
  if (issuer !== undefined && /[?#]|\/\.well-known\//.test(issuer))
    return invalid("issuer", "must have no query, and must end before /.well-known")
  return objectionToClient({ ...options, clientId }, owner)
}
