/** A real OpenID provider on loopback, and a user who signs in to it through its development forms. */
import { createHash, randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { exportJWK, generateKeyPair } from "jose"
import Provider from "oidc-provider"
import { onTestFinished } from "vitest"

export const secret = "a-secret-of-the-test"
const { privateKey } = await generateKeyPair("RS256", { extractable: true })
const jwks = { keys: [await exportJWK(privateKey)] }

/** Its one client is `clientId`. A resource that ends in `/opaque` gets opaque tokens, and any other gets JWTs. */
export const startProvider = async (clientId = "app") => {
  const server = createServer()
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const issuer = `http://127.0.0.1:${server.address().port}`
  const redirect = `${issuer}/callback`
  const provider = new Provider(issuer, {
    jwks,
    cookies: { keys: [secret] },
    // Its own `dispatcher` keeps it from posting a logout to loopback.
    fetch: (url, init) => fetch(url, { ...init, dispatcher: undefined }),
    clients: [
      {
        client_id: clientId,
        client_secret: secret,
        grant_types: ["authorization_code", "client_credentials"],
        redirect_uris: [redirect],
        backchannel_logout_uri: `${issuer}/logged-out`
      }
    ],
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: 600, ClientCredentials: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    features: {
      backchannelLogout: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, resource) => ({
          scope: "read write",
          accessTokenFormat: resource.endsWith("/opaque") ? "opaque" : "jwt"
        })
      }
    }
  })
  const serve = provider.callback()
  const loggedOut = []
  server.on("request", async (request, response) => {
    if (request.url !== "/logged-out") return serve(request, response)
    loggedOut.push(new URLSearchParams(await text(request)).get("logout_token"))
    return response.end()
  })

  const grant = async (form) => {
    const authorization = `Basic ${btoa(`${encodeURIComponent(clientId)}:${secret}`)}`
    const init = { method: "POST", headers: { authorization }, body: new URLSearchParams(form) }
    return (await fetch(`${issuer}/token`, init)).json()
  }

  /** The authorization code flow with PKCE, which gives an access token and an ID token. */
  const signIn = async (login, parameters) => {
    const cookies = new Map()
    const follow = async (url, form) => {
      const headers = { cookie: [...cookies.values()].join("; ") }
      const submission = form && { method: "POST", body: new URLSearchParams(form) }
      const response = await fetch(url, { redirect: "manual", headers, ...submission })
      for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0])
      return new URL(response.headers.get("location"), issuer)
    }
    const verifier = randomUUID() + randomUUID()
    const query = new URLSearchParams({
      client_id: clientId,
      response_type: "code",
      redirect_uri: redirect,
      code_challenge: createHash("sha256").update(verifier).digest("base64url"),
      code_challenge_method: "S256",
      ...parameters
    })
    let url = await follow(`${issuer}/auth?${query.toString()}`)
    for (const prompt of ["login", "consent"]) url = await follow(await follow(url, { prompt, login }))
    const code = url.searchParams.get("code")
    const { resource } = parameters
    return grant({ grant_type: "authorization_code", code, code_verifier: verifier, redirect_uri: redirect, resource })
  }

  /** The token that the provider posts to its client when a user signs out. */
  const logoutToken = async (login) => {
    await (await provider.Client.find(clientId)).backchannelLogout(login, "a-session")
    return loggedOut.pop()
  }

  return { options: { issuer, jwksUrl: `${issuer}/jwks` }, grant, signIn, logoutToken }
}
