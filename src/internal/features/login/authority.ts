/**
 * Our authorization server, which is `oidc-provider`. It is called as a function from a request to a response, so it needs no
 * socket, and works behind every kind of handler.
 */
import { generateKeyPairSync, randomBytes } from "node:crypto"
import { IncomingMessage, ServerResponse } from "node:http"
import { Socket } from "node:net"
import type * as Oidc from "oidc-provider"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import type { PageResponse } from "../../oauth/page.ts"
import { adapterFor, baseScope } from "./adapter.ts"
import { clientIdFor, maxClientIdLength, usable } from "./clients.ts"
import type { FetchDocument } from "./documents.ts"
import { accessSeconds, codeSeconds, type Login, refreshSeconds, scopesOf } from "./logins.ts"
import { paths } from "./options.ts"

export type Library = typeof Oidc

export interface Question {
  readonly method: "GET" | "POST"
  /** From the server's root, with the query. */
  readonly url: string
  readonly headers?: Readonly<Record<string, string | undefined>>
  readonly body?: string
  /** The login that it is about. The library changes it in place. */
  readonly login?: Login | undefined
  /** For an authorization: has the client told that it is refused, for this reason. */
  readonly denial?: string | undefined
}

/** A valid request for authorization, which the user has yet to allow. */
export interface Asking {
  readonly clientId: string
  readonly clientName: string | undefined
  readonly redirectUri: string
}

export interface Answer extends Omit<PageResponse, "body"> {
  readonly body: unknown
  readonly asking?: Asking | undefined
  /** Why a request was refused, in words for a person. */
  readonly problem?: string | undefined
  /** Why something that its client publishes could not be had. */
  readonly unfetched?: unknown
}

interface Exchange {
  readonly question: Question
  readonly found: { asking?: Asking; problem?: string; unfetched?: unknown }
  readonly resolve: (answer: Answer) => void
  readonly reject: (error: unknown) => void
  secret?: string
}

export interface AuthorityOptions {
  /** The URL of the server's root, which is also its name as an issuer. */
  readonly root: string
  readonly resource: string
  readonly fetchDocument: FetchDocument
  /** Hears of each client that the library is given, and so may remember. */
  readonly onClient: (metadata: JsonObject) => void
}

export type Authority = (question: Question) => Promise<Answer>

/** No token is signed, but the library wants a key. */
const unusedKeys = (): Oidc.JWKS => ({
  keys: [generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ format: "jwk" })]
})

/** A client's own signed assertion may be used twice until it expires. It gets nothing without a code or a refresh token. */
const configurationOf = (
  { errors, interactionPolicy }: Library,
  { resource, fetchDocument, onClient }: AuthorityOptions,
  current: () => Exchange
): Oidc.Configuration => {
  const needsConsent = (): boolean => {
    const { login, denial } = current().question
    if (denial !== undefined) throw new errors.AccessDenied(denial)
    return login === undefined
  }
  const off = { enabled: false }
  return {
    adapter: (model) => adapterFor(model, () => current().question.login, onClient),
    jwks: unusedKeys(),
    routes: paths,
    scopes: [baseScope],
    responseTypes: ["code"],
    clientAuthMethods: ["none", "client_secret_post", "client_secret_basic", "private_key_jwt"],
    clientDefaults: { id_token_signed_response_alg: "ES256" },
    // The routes have checked the origin, and add the headers for it.
    clientBasedCORS: () => true,
    pkce: { required: () => true },
    ttl: {
      AccessToken: accessSeconds,
      AuthorizationCode: codeSeconds,
      RefreshToken: refreshSeconds,
      Grant: refreshSeconds,
      Interaction: codeSeconds,
      Session: codeSeconds
    },
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    expiresWithSession: () => false,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    loadExistingGrant: ({ oidc }) => oidc.provider.Grant.find(current().question.login!.id),
    interactions: {
      policy: [
        new interactionPolicy.Prompt(
          { name: "consent" },
          new interactionPolicy.Check("consent", "consent", needsConsent)
        )
      ],
      url: ({ oidc: { client, params } }) => {
        const { clientId, clientName } = client!
        current().found.asking = { clientId, clientName, redirectUri: params!.redirect_uri as string }
        return paths.consent
      }
    },
    renderError: (context) => void (context.body = ""),
    // `fetchDocument` has bounded it.
    fetchResponseBodyLimits: { "client_id metadata document": Infinity },
    fetch: async (url) => {
      try {
        const { status, header, json } = await fetchDocument(url as string, current().question.login !== undefined)
        const { client_id, jwks, jwks_uri, keys, token_endpoint_auth_signing_alg } = objectOrEmpty(json)
        const metadata = { token_endpoint_auth_signing_alg, client_id, jwks, jwks_uri, ...usable(objectOrEmpty(json)) }
        const method = objectOrEmpty(json).token_endpoint_auth_method ?? "none"
        if (![200, 404, 410].includes(status))
          current().found.unfetched = new Error(`its server answered with status ${status}`)
        if (status !== 200 || !isObject(json)) return new Response(null, { status: 404 })
        const headers = { "cache-control": header("cache-control") ?? "" }
        if (client_id === undefined) return Response.json({ keys }, { headers })
        const client = { ...metadata, token_endpoint_auth_method: method }
        onClient(client)
        return Response.json(client, { headers })
      } catch (error) {
        throw (current().found.unfetched = error)
      }
    },
    features: {
      devInteractions: off,
      dPoP: off,
      pushedAuthorizationRequests: off,
      rpInitiatedLogout: off,
      userinfo: off,
      revocation: { enabled: true, allowedPolicy: (_, { clientId }, token) => token.clientId === clientId },
      clientIdMetadataDocument: { enabled: true, ack: "draft-03", cacheDuration: { min: 60, max: 60 * 60 } },
      registration: {
        enabled: true,
        issueRegistrationAccessToken: false,
        idFactory: ({ oidc }) => {
          const secret = (current().secret = randomBytes(32).toString("base64url"))
          const id = clientIdFor(oidc.body as JsonObject, digest(secret))
          if (id.length <= maxClientIdLength) return id
          throw new errors.InvalidClientMetadata("redirect_uris are too many, or too long")
        },
        secretFactory: () => current().secret!
      },
      resourceIndicators: {
        enabled: true,
        defaultResource: () => resource,
        useGrantedResource: () => true,
        getResourceServerInfo: (_, wanted) => {
          const { login } = current().question
          if (wanted !== resource) throw new errors.InvalidTarget(`this server issues tokens only for ${resource}`)
          return { scope: login === undefined ? "" : scopesOf(login).join(" "), accessTokenFormat: "opaque" }
        }
      }
    }
  }
}

/** The library's own cookies and CORS headers are not passed on. */
const answerHeaders = ["location", "www-authenticate"]

export const makeAuthority = (library: Library, options: AuthorityOptions): Authority => {
  const exchanges = new WeakMap<object, Exchange>()
  const current = (): Exchange => exchanges.get(library.Provider.ctx!.req)!
  const provider = new library.Provider(options.root, configurationOf(library, options, current))
  provider.proxy = true
  for (const { prototype } of [provider.AuthorizationCode, provider.AccessToken, provider.RefreshToken]) {
    const usual = Reflect.get(prototype, "generateTokenId") as () => string
    // The library's own also notes the token's format.
    Reflect.set(prototype, "generateTokenId", function (this: object) {
      return current().question.login!.id + usual.call(this)
    })
  }
  provider.Client.prototype.compareClientSecret = function (given) {
    return digest(given) === this.clientSecret
  }
  provider.on("authorization.error", ({ req }, { error_description: description, message }) => {
    exchanges.get(req)!.found.problem = description ?? message
  })
  provider.on("server_error", ({ req }, error) => exchanges.get(req)!.reject(error))
  provider.use(async (context, next) => {
    const { found, resolve, reject } = exchanges.get(context.req)!
    context.respond = false
    await next().catch(reject)
    const headers = answerHeaders.flatMap((name) =>
      context.response.get(name) ? [[name, context.response.get(name)]] : []
    )
    resolve({ ...found, status: context.status, headers: Object.fromEntries(headers), body: context.body })
  })

  const serve = provider.callback()
  const { host, protocol, pathname } = new URL(options.root)
  // It is never connected. The library reads only that it is not encrypted.
  const socket = new Socket()
  return (question) =>
    new Promise((resolve, reject) => {
      const { method, url, body = "", login } = question
      const headers = {
        ...question.headers,
        host,
        accept: "application/json",
        "x-forwarded-proto": protocol.slice(0, -1),
        "content-length": `${Buffer.byteLength(body)}`,
        // The adapter answers for any session with the login's user.
        cookie: login && `${provider.cookieName("session")}=${login.id}`
      }
      const request = Object.assign(new IncomingMessage(socket), { method, url, headers, complete: true })
      Object.assign(request, { baseUrl: pathname.replace(/\/$/, "") })
      request.push(body)
      request.push(null)
      exchanges.set(request, { question, found: {}, resolve, reject })
      void serve(request, new ServerResponse(request))
    })
}
