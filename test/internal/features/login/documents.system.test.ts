/** Metadata documents on a real https server, which the server under test has been told to trust. */
import { exportJWK, generateKeyPair, SignJWT } from "jose"
import { expect, it } from "vitest"
import { callAs, hostAt, redirectUri, User } from "../../../support/login.ts"
import { startClientSite, startLogin } from "../../../support/loginNodes.ts"
import { eventually } from "../../../support/wire.ts"

it("refuses a document on loopback unless its host is allowed", async () => {
  const site = await startClientSite()
  const { root } = await startLogin({ env: { ...site.env, CLIENT_HOST: "" } })
  const page = await new User("ada").open((await hostAt(root, { client_id: site.url })).authorizationUrl())
  expect([page.status, site.requests]).toEqual([400, []])
})

it("shows where a document is from, and refuses one that is redirected, too long, too complex, or another client's", async () => {
  const site = await startClientSite()
  const { root } = await startLogin({ env: site.env })
  const padded = (document, length) => JSON.stringify(document).padEnd(length)
  const others = Array.from({ length: 100 }, (_, at) => `https://example.com/${at}`.padEnd(150, "x"))
  site.respond = (url, response, document) =>
    ({
      "/moved": () => response.writeHead(302, { location: "/target" }).end(),
      "/full": () => response.end(padded(document, 16_384)),
      "/long": () => response.end(padded(document, 16_385)),
      "/many": () => response.end(JSON.stringify({ ...document, redirect_uris: [redirectUri, ...others] })),
      "/nested": () => response.end(JSON.stringify({ ...document, x: Array.from({ length: 1000 }, () => []) })),
      "/other": () => response.end(JSON.stringify({ ...document, client_id: site.url })),
      "/secret": () => response.end(JSON.stringify({ ...document, token_endpoint_auth_method: "client_secret_post" }))
    })[url]?.()
  const open = async (path, more = {}) =>
    new User("ada").open((await hostAt(root, { client_id: site.origin + path })).authorizationUrl(more))
  expect((await open("/full")).text).toContain(`Described by ${new URL(site.origin).host}`)
  expect((await open("/many")).status).toBe(200)
  const refused = [
    ...(await Promise.all(["/moved", "/long", "/nested", "/other", "/secret"].map((path) => open(path)))),
    await open("/full", { redirect_uri: "https://evil.example/" })
  ]
  expect(refused.map(({ status, isRedirect }) => [status, isRedirect])).toEqual(refused.map(() => [400, false]))
  expect(site.requests).not.toContain("/target")
})

it("keeps no connection open to a host's site", async () => {
  const site = await startClientSite()
  const { root } = await startLogin({ env: site.env })
  const page = await new User("ada").open((await hostAt(root, { client_id: site.url })).authorizationUrl())
  expect([page.status, site.requests]).toEqual([200, ["/client.json"]])
  await eventually(() => site.connections === 0)
})

it("takes a client that signs with its own key, and signs nobody out while its site is away", async () => {
  const site = await startClientSite()
  const { root, restart } = await startLogin({ env: site.env })
  const { publicKey, privateKey } = await generateKeyPair("RS256")
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] })
  site.metadata = { token_endpoint_auth_method: "private_key_jwt", jwks_uri: `${site.origin}/keys` }
  const serveKeys = (url, response) => url === "/keys" && response.end(keys)
  site.respond = serveKeys
  const signed = async () => ({
    client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    client_assertion: await new SignJWT({ iss: site.url, sub: site.url, aud: root, jti: crypto.randomUUID() })
      .setProtectedHeader({ alg: "RS256" })
      .setExpirationTime("1m")
      .sign(privateKey)
  })
  const host = await hostAt(root, { client_id: site.url })
  const code = await host.code()
  expect(await host.exchange(code)).toMatchObject({ error: "invalid_client" })
  const tokens = await host.exchange(code, await signed())
  await restart()
  for (const status of [503, 403]) {
    site.respond = (_, response) => response.writeHead(status).end()
    expect(await host.refresh(tokens, await signed())).toMatchObject({ status: 503, error: "temporarily_unavailable" })
  }
  site.respond = serveKeys
  expect(await callAs(root, await host.refresh(tokens, await signed()))).toBe("ada@example.com")
})

it("fetches the document of a host that has a login while strangers' documents hang", async () => {
  const site = await startClientSite()
  const { root, restart } = await startLogin({ env: site.env })
  const host = await hostAt(root, { client_id: site.url })
  const tokens = await host.signIn()
  await restart()
  const hanging = []
  site.respond = (url, response) => url.startsWith("/slow") && hanging.push(response)
  const strangers = Array.from({ length: 32 }, async (_, at) =>
    new User("eve").open((await hostAt(root, { client_id: `${site.origin}/slow${at}` })).authorizationUrl())
  )
  await eventually(() => hanging.length === 32)
  expect(await host.refresh(tokens)).toMatchObject({ status: 200 })
  for (const response of hanging) response.end()
  await Promise.all(strangers)
})
