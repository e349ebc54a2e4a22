import * as V2 from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import { decodeJwt } from "jose"
import { expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { audience, bearer } from "../../../support/issuer.ts"
import { secret, startProvider } from "../../../support/provider.ts"
import { makeTools } from "../../../support/site.ts"
import { call, textOf } from "../../../support/wire.ts"

const items = [...makeTools().items, Tool.make("erase", { scopes: ["write"], handler: () => Effect.succeed("erased") })]

const open = async (provider, options = {}) => {
  const { root } = await listen({ items, auth: Auth.jwt({ ...provider.options, audience, ...options }) })
  return (token, tool = "whoami") => postStateless(root, call(1, tool), { headers: bearer(token) })
}
const challengeIn = (response) => [response.status, response.headers.get("www-authenticate")]

it("lets in a user who has signed in, and lets the user step up to a tool's scope", async () => {
  const provider = await startProvider()
  const ask = await open(provider, { scopes: ["read"] })
  const weak = await provider.signIn("ada", { resource: audience, scope: "read" })
  expect(textOf(await (await ask(weak.access_token)).json())).toBe("ada")

  const [status, challenge] = challengeIn(await ask(weak.access_token, "erase"))
  expect(status).toBe(403)
  const strong = await provider.signIn("ada", { resource: audience, scope: /scope="(.*?)"/.exec(challenge)[1] })
  expect(textOf(await (await ask(strong.access_token, "erase")).json())).toBe("erased")
})

it("refuses the ID token and the logout token of a client whose id is the audience", async () => {
  const provider = await startProvider(audience)
  const ask = await open(provider)
  const tokens = await provider.signIn("ada", { resource: audience, scope: "openid read", nonce: "n" })
  const logout = await provider.logoutToken("ada")
  expect([tokens.id_token, logout].map((token) => decodeJwt(token).aud)).toEqual([audience, audience])

  expect((await ask(tokens.access_token)).status).toBe(200)
  expect(challengeIn(await ask(tokens.id_token))).toEqual([401, expect.stringContaining("ID token")])
  expect(challengeIn(await ask(logout))).toEqual([401, expect.stringContaining("logout token")])
})

it.each([
  ["another resource", "https://other.example/mcp", () => ({}), "audience"],
  ["a resource with opaque tokens", "https://tools.example/opaque", () => ({}), "opaque"],
  ["a server whose issuer has a slash too many", audience, ({ issuer }) => ({ issuer: `${issuer}/` }), "slash"]
])("says what is wrong with a token for %s", async (_, resource, optionsFor, words) => {
  const provider = await startProvider()
  const ask = await open(provider, optionsFor(provider.options))
  const { access_token: token } = await provider.grant({ grant_type: "client_credentials", resource, scope: "read" })
  expect(challengeIn(await ask(token))).toEqual([401, expect.stringMatching(`error_description=".*${words}`)])
})

it("leads the official client from a challenge to the provider, and takes the token that it gets", async () => {
  const provider = await startProvider()
  const { issuer } = provider.options
  // The audience is the server's URL, which is known only once it listens.
  let jwt
  const auth = Auth.make({ authorizationServers: [issuer], scopes: ["read"], verify: (token) => jwt.verify(token) })
  const url = `${(await listen({ items, auth })).root}/mcp`
  jwt = Auth.jwt({ ...provider.options, audience: url })

  const authProvider = new V2.ClientCredentialsProvider({
    clientId: "app",
    clientSecret: secret,
    expectedIssuer: issuer
  })
  const client = new V2.Client({ name: "test", version: "1" })
  await client.connect(new V2.StreamableHTTPClientTransport(new URL(url), { authProvider }))
  onTestFinished(() => client.close())
  expect((await client.callTool({ name: "whoami" })).content[0].text).toBe("app")
})
