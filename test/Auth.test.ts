import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Redacted from "effect/Redacted"
import { generateKeyPair, UnsecuredJWT } from "jose"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as outbound from "../src/internal/base/undici.ts"
import * as Auth from "../src/Auth.ts"
import * as Call from "../src/Call.ts"
import { InsufficientScope, Unauthorized } from "../src/Errors.ts"
import * as Tool from "../src/Tool.ts"
import { clock } from "./support/clock.ts"
import { listen, openSession, openSse, post, postStateless, replyIn } from "./support/http.ts"
import { audience, bearer, startIssuer } from "./support/issuer.ts"
import { makeTools, send } from "./support/site.ts"
import { call, eventually, textOf } from "./support/wire.ts"

const metadataPath = "/.well-known/oauth-protected-resource"
const whoami = call(1, "whoami")
const tools = [
  Tool.make("credentials", { handler: () => Effect.map(Call.Call, ({ auth }) => JSON.stringify(auth)) }),
  Tool.make("erase", { scopes: ["write", "erase"], handler: () => Effect.succeed("erased") }),
  Tool.make("picky", { handler: () => Effect.fail(new InsufficientScope({ scopes: ["billing"] })) }),
  Tool.make("leak", {
    handler: () => Effect.flatMap(HttpServerRequest, ({ headers }) => Effect.die(new Error(headers.authorization)))
  })
]
const open = async (auth, options = {}) => {
  const { items, ...held } = makeTools()
  const site = await listen({ items: [...items, ...tools], auth, ...options })
  const ask = (token: string, message = whoami) => postStateless(site.root, message, { headers: bearer(token) })
  return { ...site, ...held, ask }
}
const challengeIn = (response: Response) => [response.status, response.headers.get("www-authenticate")]

/** Its tokens are `caller.scope.scope`. */
const opaque = (options = {}) =>
  Auth.make({
    authorizationServers: ["https://login.example"],
    verify: (token) => {
      const [caller, ...scopes] = Redacted.value(token).split(".")
      return caller === "revoked" ? Effect.fail(new Unauthorized()) : Effect.succeed({ caller, scopes })
    },
    ...options
  })

describe("discovery", () => {
  it.each([
    ["", "/mcp"],
    ["/mcp", "/mcp"],
    ["/sse", "/sse"]
  ])("the metadata at the suffix %j needs no token, and names %s", async (suffix, endpoint) => {
    const { root } = await open(opaque({ scopes: ["read"] }), { name: "notes" })
    expect(await (await fetch(root + metadataPath + suffix)).json()).toEqual({
      resource: root + endpoint,
      resource_name: "notes",
      authorization_servers: ["https://login.example"],
      bearer_methods_supported: ["header"],
      scopes_supported: ["read"]
    })
    expect((await post(root + metadataPath + suffix, {})).status).toBe(405)
  })

  it.each([
    ["POST", "/mcp", "/mcp"],
    ["GET", "/mcp", "/mcp"],
    ["DELETE", "/mcp", "/mcp"],
    ["POST", "/mcp?access_token=one.read", "/mcp"],
    ["GET", "/sse", "/sse"],
    ["POST", "/message?sessionId=1", "/sse"]
  ])("%s %s without a token is challenged, with no error code", async (method, path, endpoint) => {
    const { root } = await open(opaque({ scopes: ["read"] }))
    const expected = `Bearer scope="read", resource_metadata="${root}${metadataPath}${endpoint}"`
    expect(challengeIn(await fetch(root + path, { method }))).toEqual([401, expected])
  })

  it("follows publicUrl, also at the path that a client works out for itself", async () => {
    const { root, ask } = await open(opaque(), { publicUrl: "https://mcp.example/tools" })
    const expected = `Bearer error="invalid_token", resource_metadata="https://mcp.example/tools${metadataPath}/mcp"`
    expect(challengeIn(await ask("revoked"))).toEqual([401, expected])
    for (const [suffix, endpoint] of [
      ["/mcp", "/mcp"],
      ["/tools/mcp", "/mcp"],
      ["/tools/sse", "/sse"]
    ]) {
      expect((await (await fetch(root + metadataPath + suffix)).json()).resource).toBe(
        `https://mcp.example/tools${endpoint}`
      )
    }
  })

  it("lets no Host add to the challenge", async () => {
    const { root } = await open(opaque(), { allowedHosts: ["*"] })
    const { headers } = await send(`${root}/mcp`, { headers: { host: 'a", scope="admin' } })
    expect(headers["www-authenticate"]).toMatch(/^Bearer resource_metadata="[^"]*"$/)
  })

  it("answers a preflight without a token, and lets the page read the challenge", async () => {
    const origin = "https://app.example"
    const { root } = await open(opaque(), { allowedOrigins: [origin] })
    const asked = { origin, "access-control-request-headers": "mcp-param-region" }
    const preflight = await send(`${root}/mcp`, { method: "OPTIONS", headers: asked })
    expect(preflight).toMatchObject({ status: 204, headers: { "access-control-allow-origin": origin } })
    expect(preflight.headers["access-control-allow-headers"].toLowerCase().split(", ")).toEqual(
      expect.arrayContaining(["authorization", "mcp-session-id", "mcp-method", "last-event-id", "mcp-param-region"])
    )
    const { status, headers } = await send(`${root}/mcp`, { headers: { origin } })
    expect(status).toBe(401)
    expect(headers["access-control-expose-headers"]).toMatch(/Mcp-Session-Id.*WWW-Authenticate/)
  })
})

describe("Auth.jwt", () => {
  const openJwt = async () => {
    const issuer = await startIssuer()
    return { issuer, ...(await open(Auth.jwt(issuer.options))) }
  }
  const now = Math.floor(Date.now() / 1000)

  it.each([
    [{ scope: "a  b" }, { caller: "user-1", scopes: ["a", "b"] }],
    [{ scp: ["a", "b"] }, { scopes: ["a", "b"] }],
    [
      { aud: ["other", audience], tenant: 7 },
      { scopes: [], claims: { tenant: 7 } }
    ],
    [{ sub: undefined, client_id: "service" }, { caller: "service" }]
  ])("reads the claims %j as %j", async (claims, expected) => {
    const { issuer, ask } = await openJwt()
    const response = await ask(await issuer.sign(claims), call(1, "credentials"))
    expect(JSON.parse(textOf(await response.json()))).toMatchObject(expected)
  })

  it("tries each key for a token that names none, and fetches the keys once", async () => {
    const { issuer, ask } = await openJwt()
    const statusWith = async (key, claims = {}) =>
      (await ask(await issuer.sign(claims, { kid: undefined }, key))).status
    for (const key of issuer.privateKeys) {
      expect([await statusWith(key), await statusWith(key, { aud: "other" })]).toEqual([200, 401])
    }
    expect(await statusWith((await generateKeyPair("ES256")).privateKey)).toBe(401)
    expect(issuer.requests).toEqual(["/jwks"])
  })

  it.each([
    ["another issuer", ({ sign }) => sign({ iss: "https://other.example" })],
    ["no issuer", ({ sign }) => sign({ iss: undefined })],
    ["another audience", ({ sign }) => sign({ aud: `${audience}/other` })],
    ["no audience", ({ sign }) => sign({ aud: undefined })],
    ["an expiry in the past", ({ sign }) => sign({ exp: now - 6 })],
    ["no expiry", ({ sign }) => sign({ exp: undefined })],
    ["a start in the future", ({ sign }) => sign({ nbf: now + 3600 })],
    ["no subject", ({ sign }) => sign({ sub: undefined })],
    ["an unknown key id", ({ sign }) => sign({}, { kid: "other" })],
    ["the wrong key", ({ sign, privateKeys }) => sign({}, {}, privateKeys[1])],
    ["a shared secret", ({ sign }) => sign({}, { alg: "HS256" }, new Uint8Array(32))],
    [
      "alg none",
      ({ options }) => new UnsecuredJWT({ iss: options.issuer, aud: audience, sub: "a", exp: now + 600 }).encode()
    ],
    ["no structure", () => "a.b.c"]
  ])("refuses a token with %s, and logs the refusal", async (_, make) => {
    const { issuer, ask, logs } = await openJwt()
    expect(challengeIn(await ask(await make(issuer)))).toEqual([401, expect.stringContaining('error="invalid_token"')])
    expect(logs).toEqual([expect.stringContaining("TokenRefused")])
  })

  it.each([
    ["drops every connection", ({ server }) => server.on("connection", (socket) => socket.destroy())],
    ["fails", (issuer) => (issuer.fault = [500])],
    ["sends no JSON", (issuer) => (issuer.fault = [200, "<html>"])],
    ["sends no key set", (issuer) => (issuer.fault = [200, "{}"])]
  ])("lets nobody in while the key server %s, and does not blame the token", async (_, breakDown) => {
    const { issuer, ask, logs } = await openJwt()
    breakDown(issuer)
    const token = await issuer.sign()
    expect(challengeIn(await ask(token))).toEqual([503, null])
    expect(logs).toEqual([
      expect.stringContaining("Verifying an access token failed"),
      expect.stringContaining("cannot be checked")
    ])
    expect(logs[0]).not.toContain(token.split(".")[2])
  })

  it("lets callers in again once the key server is back", async () => {
    const { issuer, ask } = await openJwt()
    issuer.fault = [500]
    expect((await ask(await issuer.sign())).status).toBe(503)
    issuer.fault = undefined
    await clock.advance(1000)
    expect((await ask(await issuer.sign())).status).toBe(200)
  })

  it("asks a failing key server, and logs it, once a second", async () => {
    const { issuer, ask, logs } = await openJwt()
    issuer.fault = [500]
    const token = await issuer.sign()
    clock.stop()
    for (let count = 0; count < 20; count++) expect((await ask(token)).status).toBe(503)
    expect(logs.filter((line) => line.startsWith("Verifying"))).toHaveLength(1)
  })

  it.each([
    [{ jwksUrl: "http://login.example/jwks" }, "auth.jwksUrl"],
    [{ jwksUrl: "http://localhost.login.example/jwks" }, "auth.jwksUrl"],
    [{ jwksUrl: "" }, "auth.jwksUrl"],
    [{ audience: "" }, "auth.audience"],
    [{ audience: [] }, "auth.audience"],
    [{ issuer: "" }, "auth.authorizationServers"],
    [{ scopes: ["two words"] }, "auth.scopes"],
    [{ scopes: "read" }, "auth.scopes"],
    [{ scope: ["read"] }, "auth.scope"]
  ])("refuses to start with %j, before any request is made", async (options, field) => {
    const fetch = vi.spyOn(outbound, "request").mockRejectedValue(new Error("No request is expected"))
    onTestFinished(() => fetch.mockRestore())
    const good = { issuer: "https://login.example", audience, jwksUrl: "https://login.example/jwks" }
    await expect(open(Auth.jwt({ ...good, ...options }))).rejects.toMatchObject({ _tag: "InvalidConfig", field })
    expect(fetch).not.toHaveBeenCalled()
  })
})

describe("Auth.make", () => {
  it.each(["authorizationServers", "verify"])("refuses to start without %s", async (name) => {
    const refusal = { _tag: "InvalidConfig", field: `auth.${name}`, problem: "is required" }
    await expect(open(opaque({ [name]: undefined }))).rejects.toMatchObject(refusal)
  })

  it.each([
    ["Bearer one", 200],
    ["bearer  one", 200],
    ["Bearer revoked", 401],
    ["Bearer", 401],
    ["Basic b25l", 401]
  ])("gives Authorization: %s a %i", async (authorization, status) => {
    expect((await postStateless((await open(opaque())).root, whoami, { headers: { authorization } })).status).toBe(
      status
    )
  })

  it.each([
    ["fails", (token) => Effect.fail(new Error(`no answer for ${String(Redacted.value(token))}`))],
    ["throws", (token) => JSON.parse(Redacted.value(token))],
    ["names no caller", () => Effect.succeed({ caller: "", scopes: [] })]
  ])("gives 503 when the verifier %s, and keeps the token out of the log", async (_, verify) => {
    const { ask, logs } = await open(opaque({ verify }))
    const response = await ask("hunter2")
    expect([response.status, logs.length]).toEqual([503, 2])
    expect(logs.join() + (await response.text())).not.toContain("hunter2")
  })

  it("keeps the token out of the log when a handler's failure quotes it", async () => {
    const { ask, logs } = await open(opaque())
    await ask("hunter2", call(1, "leak"))
    expect(logs).toEqual([expect.stringContaining("Bearer <redacted>")])
  })
})

describe("scopes", () => {
  const erase = call(1, "erase")
  const needs = (scopes: string) => [
    403,
    expect.stringContaining(`error="insufficient_scope", scope="${scopes}", resource`)
  ]

  it("that every request needs are asked for with 403", async () => {
    const { ask } = await open(opaque({ scopes: ["read"] }))
    expect(challengeIn(await ask("one.write"))).toEqual(needs("read"))
  })

  it("of a tool are all asked for at once, on every transport, by the token of each request", async () => {
    const { root, ask } = await open(opaque({ scopes: ["read"] }))
    const [weak, strong] = ["one.read.write", "one.read.write.erase"]
    const [session, sse] = [await openSession(root, { headers: bearer(weak) }), await openSse(root, bearer(strong))]
    for (const response of [
      await ask(weak, erase),
      await session.post(erase),
      await post(sse.endpoint, erase, bearer(weak))
    ]) {
      expect(challengeIn(response)).toEqual(needs("read write erase"))
    }
    const steppedUp = await post(`${root}/mcp`, erase, { ...session.headers, ...bearer(strong) })
    expect(textOf(await replyIn(steppedUp))).toBe("erased")
  })

  it("can be asked for by a handler", async () => {
    expect(challengeIn(await (await open(opaque())).ask("one", call(1, "picky")))).toEqual(needs("billing"))
  })

  it("follow from broader ones, through any number of steps and never back", async () => {
    const { ask } = await open(opaque({ implies: { owner: ["admin"], admin: ["write", "erase", "owner"] } }))
    const statuses = ["one.owner", "one.write", "one.constructor"].map(
      async (token) => (await ask(token, erase)).status
    )
    expect(await Promise.all(statuses)).toEqual([200, 403, 403])
  })

  it("shut a tool to everyone on a server without auth", async () => {
    expect((await (await open(undefined)).ask("one.write.erase", erase)).status).toBe(403)
  })
})

it("hides a session from every caller but the one who opened it", async () => {
  const { root, seen, release } = await open(opaque())
  const [session, sse] = [await openSession(root, { headers: bearer("one") }), await openSse(root, bearer("one"))]
  const held = session.ask(call(1, "hold"))
  await eventually(() => seen.running === 1)
  const headers = { ...session.headers, ...bearer("two") }
  const attempts = [
    await post(`${root}/mcp`, whoami, headers),
    await fetch(`${root}/mcp`, { headers }),
    await fetch(`${root}/mcp`, { method: "DELETE", headers }),
    await post(sse.endpoint, whoami, bearer("two"))
  ]
  expect(attempts.map(({ status }) => status)).toEqual([404, 404, 404, 404])
  release()
  expect(textOf(await held)).toBe("released")
})
