/** An authorization server on loopback: its keys, its metadata, and tokens for client credentials. */
import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { exportJWK, generateKeyPair, SignJWT } from "jose"
import { onTestFinished } from "vitest"

export const audience = "https://tools.example/mcp"

export const startIssuer = async () => {
  const pairs = [await generateKeyPair("ES256"), await generateKeyPair("ES256")]
  const keys = await Promise.all(
    pairs.map(async (pair, at) => ({ ...(await exportJWK(pair.publicKey)), kid: `${at}` }))
  )
  const documents = {
    "/jwks": () => ({ keys }),
    "/.well-known/oauth-authorization-server": () => ({
      issuer: url,
      authorization_endpoint: `${url}/authorize`,
      token_endpoint: `${url}/token`,
      response_types_supported: ["code"],
      grant_types_supported: ["client_credentials"]
    }),
    "/token": async (form: URLSearchParams) => {
      issuer.grants.push(Object.fromEntries(form))
      const claims = { sub: "service", aud: form.get("resource"), scope: form.get("scope") ?? "" }
      return { access_token: await issuer.sign(claims), token_type: "Bearer", expires_in: 600 }
    }
  }
  const server = createServer(async (request, response) => {
    issuer.requests.push(request.url)
    const form = new URLSearchParams(await text(request))
    const [status, body] = issuer.fault ?? [request.url in documents ? 200 : 404]
    const document = body ?? JSON.stringify((await documents[request.url]?.(form)) ?? {})
    response.writeHead(status, { "content-type": "application/json" }).end(document)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const url = `http://127.0.0.1:${server.address().port}`
  const issuer = {
    server,
    requests: [],
    grants: [],
    /** A status and a body to answer everything with. */
    fault: undefined,
    options: { issuer: url, audience, jwksUrl: `${url}/jwks` },
    privateKeys: pairs.map(({ privateKey }) => privateKey),
    sign: (claims = {}, header = {}, key = pairs[0].privateKey) =>
      new SignJWT({ iss: url, aud: audience, sub: "user-1", exp: Math.floor(Date.now() / 1000) + 600, ...claims })
        .setProtectedHeader({ alg: "ES256", kid: "0", ...header })
        .sign(key)
  }
  return issuer
}

export const bearer = (token: string) => ({ authorization: `Bearer ${token}` })
