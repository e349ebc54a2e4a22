/**
 * What `oidc-provider` takes for its storage. It sees one request's login, in memory, and nothing else, so our stored format is
 * not the library's. It keeps no session and no interaction: each authorization is consented to afresh.
 */
import type { Adapter, AdapterPayload } from "oidc-provider"
import type { JsonObject } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import { clientIn } from "./clients.ts"
import { graceMillis, type Login, scopesOf, tokenIn, type TokenKind } from "./logins.ts"

/** The library refuses a request that is granted no scope at all, so each has this one. It is in no token. */
export const baseScope = "sluice:login"

const kinds: Readonly<Record<string, TokenKind | undefined>> = {
  AuthorizationCode: "code",
  AccessToken: "access",
  RefreshToken: "refresh"
}

const seconds = (millis: number): number => Math.floor(millis / 1000)

const payloadOf = (model: string, id: string, login: Login): AdapterPayload | undefined => {
  const { clientId, resource, code } = login
  const [scopes, accountId] = [scopesOf(login), login.user.claims.sub]
  const common = { jti: id, kind: model, accountId, exp: seconds(Date.now()) + 60 }
  if (model === "Session") return { ...common, uid: id, loginTs: seconds(Date.now()) }
  if (model === "Grant")
    return { ...common, clientId, openid: { scope: baseScope }, resources: { [resource]: scopes.join(" ") } }
  const kind = kinds[model]
  const token = kind && tokenIn(login, id, kind)
  if (token === undefined) return undefined
  const { expiresAt, usedAt = Infinity } = token
  return {
    ...common,
    clientId,
    resource,
    grantId: login.id,
    scope: [baseScope, ...scopes].join(" "),
    exp: seconds(expiresAt),
    consumed: Date.now() >= usedAt + (kind === "refresh" ? graceMillis : 0) || (kind === "code" && usedAt < Infinity),
    ...(kind === "code" && {
      redirectUri: code?.redirectUri,
      codeChallenge: code?.challenge,
      codeChallengeMethod: "S256"
    })
  }
}

/** `current` gives the login of the request that is being served, and `onClient` hears of each client that the library is given. */
export const adapterFor = (
  model: string,
  current: () => Login | undefined,
  onClient: (metadata: JsonObject) => void
): Adapter => {
  const kind = kinds[model]
  const end = async (): Promise<void> => {
    const login = current()
    if (login !== undefined) login.tokens = []
  }
  const nothing = async (): Promise<undefined> => undefined
  return {
    find: async (id) => {
      const login = current()
      if (model !== "Client") return login && payloadOf(model, id, login)
      const client = clientIn(id)
      if (client !== undefined) onClient(client)
      return client as AdapterPayload | undefined
    },
    upsert: async (id, { exp, redirectUri, codeChallenge }) => {
      const login = current()
      if (kind === undefined || login === undefined) return
      login.tokens = [...login.tokens, { kind, hash: digest(id), expiresAt: 1000 * exp! }]
      login.usedAt = Date.now()
      if (kind === "code") login.code = { redirectUri: redirectUri!, challenge: codeChallenge! }
    },
    consume: async (id) => {
      const token = tokenIn(current()!, id, kind)!
      token.usedAt ??= Date.now()
    },
    destroy: async (id) => {
      const login = current()
      if (model === "Grant") return end()
      if (kind !== undefined && login !== undefined)
        login.tokens = login.tokens.filter(({ hash }) => hash !== digest(id))
    },
    // The library destroys the grant too when the whole login is to end.
    revokeByGrantId: nothing,
    findByUid: nothing,
    findByUserCode: nothing
  }
}
