import { generateKeyPair, UnsecuredJWT } from "jose"
import { describe, expect, it } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { audience, bearer, startIssuer } from "../../../support/issuer.ts"
import { makeTools } from "../../../support/site.ts"
import { call } from "../../../support/wire.ts"

const now = Math.floor(Date.now() / 1000)
const logout = { "http://schemas.openid.net/event/backchannel-logout": {} }

const open = async (options = {}) => {
  const issuer = await startIssuer()
  const { root, logs } = await listen({ items: makeTools().items, auth: Auth.jwt({ ...issuer.options, ...options }) })
  const ask = (token) => postStateless(root, call(1, "whoami"), { headers: bearer(token) })
  return { issuer, logs, ask }
}
const descriptionIn = (response) =>
  /, error_description="([ !#-[\]-~]+)"$/.exec(response.headers.get("www-authenticate"))?.[1]

describe("the kind of a token", () => {
  it.each([
    [{}, {}],
    [{ typ: "JWT" }, {}],
    [{ typ: "jwt" }, {}],
    [{ typ: "JOSE" }, {}],
    [{ typ: "at+jwt" }, {}],
    [{ typ: "application/AT+JWT" }, {}],
    [{ typ: "at+jwt" }, { nonce: "n", at_hash: "h" }],
    [{ typ: "JWT" }, { typ: "Bearer", nonce: "n" }],
    [{}, { token_use: "access" }],
    [{}, { nonce: "n", scp: "read" }],
    [{}, { events: ["concert"], typ: "employee", auth_time: now, sid: "s" }],
    [{}, { events: { concert: true } }]
  ])("is an access token with the header %j and the claims %j", async (header, claims) => {
    const { issuer, ask } = await open()
    expect((await ask(await issuer.sign(claims, header))).status).toBe(200)
  })

  it("may have an ID token's claims under allowIdTokenClaims, but may not say that it is another kind", async () => {
    const { issuer, ask } = await open({ allowIdTokenClaims: true })
    const statusOf = async (claims) => (await ask(await issuer.sign(claims))).status
    expect([await statusOf({ at_hash: "h", nonce: "n" }), await statusOf({ token_use: "id" })]).toEqual([200, 401])
  })

  it.each([
    [{ typ: "logout+jwt" }, {}, "logout token"],
    [{ typ: "application/Logout+JWT" }, {}, "logout token"],
    [{ typ: "secevent+jwt" }, {}, "security event"],
    [{}, { events: logout }, "logout token"],
    [{ typ: "at+jwt" }, { events: logout, scope: "read" }, "logout token"],
    [{ typ: "JWT" }, { events: { "urn:example:account-disabled": {} } }, "security event"],
    [{ typ: "JWT" }, { typ: "Logout" }, "logout token"],
    [{ typ: "id_token+jwt" }, {}, "ID token"],
    [{ typ: "JWT" }, { nonce: "n" }, "ID token"],
    [{ typ: "JWT" }, { nonce: "n", roles: ["admin"] }, "ID token"],
    [{}, { at_hash: "h", scope: "read" }, "ID token"],
    [{}, { c_hash: "h" }, "ID token"],
    [{}, { s_hash: "h" }, "ID token"],
    [{}, { token_use: "id" }, "ID token"],
    [{}, { tokenName: "id_token", token_type: "Bearer" }, "ID token"],
    [{ typ: "JWT" }, { typ: "ID" }, "ID token"],
    [{ typ: "JWT" }, { typ: "Refresh", scope: "read" }, "refresh token"],
    [{ typ: "JWT" }, { typ: "Offline" }, "refresh token"],
    [{ typ: "dpop+jwt" }, {}, "(typ)"],
    [{ typ: "token-introspection+jwt" }, {}, "(typ)"],
    [{ typ: ["JWT"] }, {}, "(typ)"]
  ])("is refused with the header %j and the claims %j", async (header, claims, words) => {
    const { issuer, ask } = await open()
    const response = await ask(await issuer.sign(claims, header))
    expect([response.status, descriptionIn(response)]).toEqual([401, expect.stringContaining(words)])
  })
})

describe("a refusal", () => {
  const hostile = 'x", scope="admin\r\nforged'
  const stranger = async () => (await generateKeyPair("ES256")).privateKey

  it.each([
    ["an opaque token", () => "2YotnFZFEjr1zCsicMWpAA", /opaque/],
    ["an opaque token with dots", () => "segment1.segment2.segment3", /opaque/],
    ["an encrypted token", () => "eyJhbGciOiJkaXIifQ..AAAA.BBBB.CCCC", /encrypted/],
    ["a broken header", async ({ sign }) => `AAAA${await sign()}`, /malformed JWT/],
    ["another issuer", ({ sign }) => sign({ iss: hostile }), /issuer \(iss\) is/],
    ["another issuer's key", async ({ sign }) => sign({ iss: "other" }, { kid: "x" }, await stranger()), /\(iss\)/],
    ["no issuer", ({ sign }) => sign({ iss: undefined }), /\(iss\) is missing/],
    ["an issuer with a slash", ({ sign, options }) => sign({ iss: `${options.issuer}/` }), /issuer.*slash/],
    ["another audience", ({ sign }) => sign({ aud: [hostile, 7] }), /audience \(aud\) is not/],
    ["an empty audience", ({ sign }) => sign({ aud: [] }), /audience \(aud\) is not/],
    ["an audience with a slash", ({ sign }) => sign({ aud: `${audience}/` }), /audience.*slash/],
    ["no audience", ({ sign }) => sign({ aud: undefined, client_id: audience }), /no audience/],
    ["an expiry in the past", ({ sign }) => sign({ exp: now - 60 }), /expired/],
    [
      "an expiry in the past and no key id",
      ({ sign, privateKeys }) => sign({ exp: now - 60 }, { kid: undefined }, privateKeys[1]),
      /expired/
    ],
    ["no expiry", ({ sign }) => sign({ exp: undefined }), /no valid expiry/],
    ["a start in the future", ({ sign }) => sign({ nbf: now + 3600 }), /not valid yet/],
    ["no subject", ({ sign }) => sign({ sub: undefined }), /subject/],
    ["an unknown key id", ({ sign }) => sign({}, { kid: hostile }), /signing key/],
    ["the wrong key", ({ sign, privateKeys }) => sign({}, {}, privateKeys[1]), /signature/],
    ["the wrong key and no key id", async ({ sign }) => sign({}, { kid: undefined }, await stranger()), /signature/],
    ["a shared secret", ({ sign }) => sign({}, { alg: "HS256" }, new Uint8Array(32)), /algorithm/],
    ["alg none", ({ options }) => new UnsecuredJWT({ iss: options.issuer }).encode(), /algorithm/]
  ])("of %s names the check, and repeats nothing of the token", async (_, make, words) => {
    const { issuer, ask, logs } = await open()
    const token = await make(issuer)
    const response = await ask(token)
    const description = descriptionIn(response)
    expect([response.status, description]).toEqual([401, expect.stringMatching(words)])
    expect((await response.json()).error).toEqual({ code: -31003, message: description })
    expect(logs).toEqual([`Refused a request with TokenRefused: ${description}`])
    const said = response.headers.get("www-authenticate")
    for (const part of [...token.split(".").filter(Boolean), "forged"]) expect(said).not.toContain(part)
  })

  it("for one check is not folded into the log line of another", async () => {
    const { issuer, ask, logs } = await open()
    for (const claims of [{ exp: 1 }, { aud: "other" }, { iss: "other" }]) await ask(await issuer.sign(claims))
    expect(logs.map((line) => /\((\w+)\)/.exec(line)[1])).toEqual(["exp", "aud", "iss"])
  })

  it("of another issuer's token fetches no keys", async () => {
    const { issuer, ask } = await open()
    await ask(await issuer.sign({ iss: "https://other.example" }))
    expect(issuer.requests).toEqual([])
  })
})

it.each([
  { issuerAliases: "https://other.example" },
  { issuerAliases: [undefined] },
  { clientsWithoutAudience: "client" },
  { clientsWithoutAudience: [undefined] },
  { clientsWithoutAudience: [""] },
  { scopeClaims: "roles" },
  { scopeClaims: [] },
  { scopePrefix: "two words" },
  { scopePrefix: null }
])("refuses to start with %j", async (options) => {
  await expect(open(options)).rejects.toMatchObject({ _tag: "InvalidConfig", field: `auth.${Object.keys(options)[0]}` })
})
