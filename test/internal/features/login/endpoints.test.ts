/** What clients do with codes and tokens. */
import { renameSync, statSync } from "node:fs"
import { request } from "node:http"
import { dirname } from "node:path"
import { describe, expect, it, onTestFinished } from "vitest"
import { MiB } from "../../../../src/internal/base/bounds.ts"
import { graceMillis, maxLoginsPerUser, maxWaiting } from "../../../../src/internal/features/login/logins.ts"
import { clock } from "../../../support/clock.ts"
import { postStateless } from "../../../support/http.ts"
import { callAs, filesIn, hostAt, postJson, redirectUri, storedIn, User, withLogin } from "../../../support/login.ts"
import { call, eventually } from "../../../support/wire.ts"

const invalidGrant = { status: 400, error: "invalid_grant" }
const hour = 60 * 60_000

const signedIn = async (options = {}, more = {}) => {
  const served = await withLogin(options)
  const host = await hostAt(served.root)
  return { ...served, host, tokens: await host.signIn("ada", more) }
}

describe("the metadata", () => {
  it("leads from a refusal to every endpoint", async () => {
    const { root } = await withLogin({ scopes: ["read"] })
    const challenge = (await postStateless(root, call(1, "whoami"))).headers.get("www-authenticate")
    const resource = await (await fetch(/resource_metadata="(.*?)"/.exec(challenge)[1])).json()
    expect(resource).toMatchObject({ resource: `${root}/mcp`, authorization_servers: [root] })
    expect(await (await fetch(`${root}/.well-known/oauth-authorization-server`)).json()).toMatchObject({
      issuer: root,
      authorization_endpoint: `${root}/oauth/authorize`,
      token_endpoint: `${root}/oauth/token`,
      registration_endpoint: `${root}/oauth/register`,
      revocation_endpoint: `${root}/oauth/revoke`,
      scopes_supported: ["read"],
      grant_types_supported: ["authorization_code", "refresh_token"],
      code_challenge_methods_supported: ["S256"],
      client_id_metadata_document_supported: true
    })
  })

  it("has the public URL, whatever a request's headers say", async () => {
    const { root } = await withLogin({ server: { publicUrl: "https://example.com/tools" } })
    const headers = { "x-forwarded-host": "evil.example", "x-forwarded-proto": "http" }
    for (const path of ["oauth-authorization-server/tools", "oauth-authorization-server", "openid-configuration"]) {
      const { issuer, token_endpoint } = await (await fetch(`${root}/.well-known/${path}`, { headers })).json()
      expect([issuer, token_endpoint]).toEqual(["https://example.com/tools", "https://example.com/tools/oauth/token"])
    }
  })
})

describe("a registration", () => {
  it.each([
    [
      "claude.ai",
      {
        redirect_uris: ["https://claude.ai/api/mcp/auth_callback"],
        token_endpoint_auth_method: "client_secret_post",
        scope: "claudeai"
      }
    ],
    ["one with https on loopback", { redirect_uris: ["https://localhost:1/host-callback"] }],
    ["an editor with a scheme of its own", { redirect_uris: ["cursor://anysphere.cursor-mcp/oauth/callback"] }],
    [
      "VS Code",
      {
        redirect_uris: ["https://vscode.dev/redirect", "http://127.0.0.1/", "http://localhost:33418/"],
        grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"]
      }
    ],
    [
      "one that sends null",
      {
        client_uri: null,
        scope: null,
        client_name: null,
        token_endpoint_auth_method: null,
        redirect_uris: [redirectUri]
      }
    ],
    [
      "one that names documents to fetch",
      { jwks_uri: "https://127.0.0.1:1/", sector_identifier_uri: "https://127.0.0.1:1/", application_type: "web" }
    ]
  ])("in the manner of %s signs in", async (_, metadata) => {
    const { root } = await withLogin()
    expect(await callAs(root, await (await hostAt(root, metadata)).signIn())).toBe("ada@example.com")
  })

  it.each([
    [{ redirect_uris: ["javascript:alert(1)"] }],
    [{ redirect_uris: ["http://example.com/back"] }],
    [{ redirect_uris: [] }],
    [{ redirect_uris: [{ toString: 1 }] }],
    [{ redirect_uris: [`https://example.com/${"x".repeat(2000)}`] }],
    [{ redirect_uris: [redirectUri], token_endpoint_auth_method: "private_key_jwt" }],
    [[]]
  ])("of %j is refused", async (metadata) => {
    const { root } = await withLogin()
    const response = await postJson(`${root}/oauth/register`, metadata)
    expect([response.status, (await response.json()).error]).toEqual([400, expect.stringMatching(/^invalid_/)])
  })

  it("is refused past 16 KiB", async () => {
    const { root } = await withLogin()
    const sized = (length) => {
      const metadata = { redirect_uris: [redirectUri], padding: "" }
      return postJson(`${root}/oauth/register`, {
        ...metadata,
        padding: "x".repeat(length - JSON.stringify(metadata).length)
      })
    }
    expect([(await sized(16_384)).status, (await sized(16_385)).status]).toEqual([201, 413])
  })

  it.each([700, 8000])("with arrays %i deep is refused, and is no failure of the server", async (depth) => {
    const { root, logs } = await withLogin()
    const body = `{"redirect_uris":${"[".repeat(depth)}${"]".repeat(depth)}}`
    const response = await fetch(`${root}/oauth/register`, { method: "POST", body })
    expect([response.status, (await response.json()).error]).toEqual([400, expect.stringMatching(/^invalid_/)])
    expect(JSON.stringify(logs)).not.toContain("failed")
  })

  it("is charged to memory while the library remembers it, and still works when it has been forgotten", async () => {
    const { root, server } = await withLogin({ server: { limits: { memory: 8 * MiB } } })
    const first = await hostAt(root)
    const tokens = await first.signIn()
    const held = []
    for (let count = 0; count < 100; count++) {
      await new User("eve").open((await hostAt(root)).authorizationUrl())
      held.push(server.core.memory.heldBy(undefined))
    }
    expect(Math.max(...held)).toBeGreaterThan(MiB / 4)
    expect(Math.max(...held)).toBeLessThan(MiB / 2)
    expect(held.at(-1)).toBeLessThan(Math.max(...held))
    expect(await callAs(root, await first.refresh(tokens))).toBe("ada@example.com")
  })

  it("stores nothing, and is not forgotten", async () => {
    const { root, restart, stateDir } = await withLogin()
    const host = await hostAt(root, { token_endpoint_auth_method: "client_secret_post" })
    for (let count = 0; count < 50; count++) await new User("eve").open((await hostAt(root)).authorizationUrl())
    expect(filesIn(stateDir)).toHaveLength(1)
    await restart()
    expect(await callAs(root, await host.signIn())).toBe("ada@example.com")
  })

  it("has a secret that its id does not give away", async () => {
    const { root } = await withLogin()
    const host = await hostAt(root, { token_endpoint_auth_method: "client_secret_post" })
    const fields = JSON.parse(Buffer.from(host.client.client_id.slice(3), "base64url").toString())
    const code = await host.code()
    expect(await host.exchange(code, { client_secret: fields[3] })).toMatchObject({
      status: 401,
      error: "invalid_client"
    })
    const withoutSecret = `c1.${Buffer.from(JSON.stringify(fields.with(2, "none"))).toString("base64url")}`
    expect(await host.exchange(code, { client_id: withoutSecret, client_secret: "" })).toMatchObject(invalidGrant)
    expect(await host.exchange(code)).toMatchObject({ status: 200 })
  })
})

describe("a code", () => {
  it("that is used again ends the login that it gave", async () => {
    const { root } = await withLogin()
    const host = await hostAt(root)
    const code = await host.code()
    const tokens = await host.exchange(code)
    expect(await callAs(root, tokens)).toBe("ada@example.com")
    expect(await host.exchange(code)).toMatchObject(invalidGrant)
    expect([await callAs(root, tokens), await host.refresh(tokens)]).toMatchObject([401, invalidGrant])
  })

  it("that is used five times at once works once at most", async () => {
    const { root } = await withLogin()
    const host = await hostAt(root)
    const code = await host.code()
    const all = await Promise.all(Array.from({ length: 5 }, () => host.exchange(code)))
    expect(all.map(({ status }) => status).sort((a, b) => a - b)).toEqual([200, 400, 400, 400, 400])
  })

  it.each([
    ["another verifier", { code_verifier: "x".repeat(43) }, "invalid_grant"],
    ["another redirect URI", { redirect_uri: "http://127.0.0.1:2/host-callback" }, "invalid_grant"],
    ["another audience", { resource: "https://other.example/mcp" }, "invalid_target"]
  ])("gets nothing with %s", async (_, more, error) => {
    const { root } = await withLogin()
    const host = await hostAt(root)
    expect(await host.exchange(await host.code(), more)).toEqual({
      status: 400,
      error,
      error_description: expect.any(String)
    })
  })

  it("gets nothing for another client, or after a minute", async () => {
    const { root } = await withLogin()
    const [host, other] = [await hostAt(root), await hostAt(root)]
    const code = await host.code()
    expect(await host.exchange(code, { client_id: other.client.client_id })).toMatchObject(invalidGrant)
    await clock.advance(61_000)
    expect(await host.exchange(code)).toMatchObject(invalidGrant)
  })
})

describe("an access token", () => {
  it("lasts an hour, also through a restart", async () => {
    const { root, tokens, restart } = await signedIn()
    await restart()
    await clock.advance(hour - 20_000)
    expect(await callAs(root, tokens)).toBe("ada@example.com")
    await clock.advance(20_000)
    expect(await callAs(root, tokens)).toBe(401)
  })

  it("is the only kind that opens the server", async () => {
    const { root, host, tokens, provider } = await signedIn()
    expect(await callAs(root, tokens)).toBe("ada@example.com")
    const others = [
      tokens.refresh_token,
      await host.code(),
      provider.issued[0],
      `${tokens.access_token.slice(0, 22)}${"A".repeat(43)}`
    ]
    expect(await Promise.all(others.map((token) => callAs(root, token)))).toEqual([401, 401, 401, 401])
    expect(await host.refresh({ refresh_token: tokens.access_token })).toMatchObject(invalidGrant)
  })

  it("is no good at another audience that shares the state folder", async () => {
    const { tokens, host, stateDir, root, restart } = await signedIn()
    const other = await withLogin({ server: { stateDir } })
    expect([await callAs(other.root, tokens), await host.refresh(tokens, {}, other.root)]).toMatchObject([
      401,
      invalidGrant
    ])
    await restart({ path: "/other" })
    expect(await host.refresh(tokens)).toMatchObject(invalidGrant)
    await restart()
    expect(await callAs(root, tokens)).toBe("ada@example.com")
  })

  it("ends at once when its client revokes it, and a refresh token ends the login", async () => {
    const { root, host, tokens } = await signedIn()
    const revoke = (token, { client } = host) =>
      fetch(`${root}/oauth/revoke`, {
        method: "POST",
        body: new URLSearchParams({ token, client_id: client.client_id })
      })
    await revoke(tokens.access_token, await hostAt(root))
    expect(await callAs(root, tokens)).toBe("ada@example.com")
    expect((await revoke(tokens.access_token)).status).toBe(200)
    expect(await callAs(root, tokens)).toBe(401)
    const next = await host.refresh(tokens)
    await revoke(next.refresh_token)
    expect([await callAs(root, next), await host.refresh(next)]).toMatchObject([401, invalidGrant])
  })

  it("may stand beside API keys", async () => {
    const { root, tokens } = await signedIn({ keys: { "a-key-for-reports": { caller: "reports", scopes: ["write"] } } })
    const inHeader = await postStateless(root, call(1, "whoami"), { headers: { "x-api-key": "a-key-for-reports" } })
    const callers = [
      await callAs(root, tokens),
      await callAs(root, "a-key-for-reports", "write"),
      inHeader.status,
      await callAs(root, "other")
    ]
    expect(callers).toEqual(["ada@example.com", "written", 200, 401])
  })
})

describe("a refresh", () => {
  it("may be made ten times at once, and asks the provider once", async () => {
    const { root, host, tokens, provider } = await signedIn({ kind: "openid" })
    clock.stop()
    const all = await Promise.all(Array.from({ length: 10 }, () => host.refresh(tokens)))
    expect(new Set(all.map(({ refresh_token }) => refresh_token)).size).toBe(10)
    expect(provider.refreshes).toBe(1)
    await clock.advance(2 * graceMillis)
    expect(await Promise.all(all.map((each) => callAs(root, each)))).toEqual(all.map(() => "ada@example.com"))
    expect(await host.refresh(all[3])).toMatchObject({ status: 200 })
  })

  it("with an old token after its grace ends the login", async () => {
    const { root, host, tokens } = await signedIn()
    clock.stop()
    const next = await host.refresh(tokens)
    await clock.advance(graceMillis - 1)
    expect(await host.refresh(tokens)).toMatchObject({ status: 200 })
    await clock.advance(1)
    expect(await host.refresh(tokens)).toMatchObject(invalidGrant)
    expect([await callAs(root, next), await host.refresh(next)]).toMatchObject([401, invalidGrant])
  })

  it("works for 30 days after the last one", async () => {
    const { host, tokens } = await signedIn()
    const leap = async (days) => {
      const { now } = Date
      Date.now = () => now() + days * 24 * hour
      try {
        return await host.refresh(tokens)
      } finally {
        Date.now = now
      }
    }
    expect(await leap(30.01)).toMatchObject(invalidGrant)
    expect(await leap(29.99)).toMatchObject({ status: 200 })
  })

  it("applies allow again", async () => {
    const { root, host, tokens, restart, authWith } = await signedIn()
    const bob = await host.signIn("bob")
    await restart({ auth: authWith({ allow: ["bob@example.com"] }) })
    expect([await host.refresh(tokens), await callAs(root, tokens)]).toMatchObject([invalidGrant, 401])
    expect(await callAs(root, await host.refresh(bob))).toBe("bob@example.com")
  })

  it("is put off while allow fails, and loses nothing", async () => {
    let fails = false
    const allow = (_, caller) => (fails ? Promise.reject(new Error("no database")) : { caller })
    const { root, host, tokens } = await signedIn({ kind: "openid", allow })
    fails = true
    expect(await host.refresh(tokens)).toMatchObject({ status: 503, error: "temporarily_unavailable" })
    fails = false
    expect(await callAs(root, await host.refresh(tokens))).toBe("ada@example.com")
  })

  it.each([
    ["an OpenID provider has deleted the user", { kind: "openid" }, (provider) => (provider.claims.ada = null)],
    [
      "the address is no longer verified",
      { kind: "openid" },
      (provider) => (provider.claims.ada = { email_verified: false })
    ],
    ["GitHub has revoked its token", {}, (provider) => provider.revoke("ada")],
    ["GitHub has revoked its refresh token", { provider: { expiresIn: 600 } }, (provider) => provider.revoke("ada")],
    [
      "a policy wants the user to sign in again",
      { provider: { expiresIn: 600 } },
      (provider) => (provider.refusal = "interaction_required")
    ]
  ])("ends the login if %s, but not while the provider is away", async (_, options, end) => {
    const { root, host, tokens, provider } = await signedIn(options)
    const checked = await host.refresh(tokens)
    provider.isDown = true
    const unchecked = await host.refresh(checked)
    expect(await callAs(root, unchecked)).toBe("ada@example.com")
    provider.isDown = false
    const again = await host.refresh(unchecked)
    end(provider)
    expect([again.status, await host.refresh(again), await callAs(root, again)]).toMatchObject([200, invalidGrant, 401])
  })

  it("is put off once the provider has failed for a day, and works when it is back", async () => {
    const { host, tokens, provider } = await signedIn({ provider: { expiresIn: 600 } })
    provider.refusal = "unauthorized_client"
    const unchecked = await host.refresh(tokens)
    const { now } = Date
    onTestFinished(() => void (Date.now = now))
    Date.now = () => now() + 24 * hour
    expect([unchecked.status, (await host.refresh(unchecked)).status]).toEqual([200, 503])
    provider.refusal = undefined
    expect(await host.refresh(unchecked)).toMatchObject({ status: 200 })
  })

  it.each([
    ["goes by a new ID token", true, 400],
    ["keeps what only userinfo has said", false, 200]
  ])("%s while userinfo fails", async (_, hasFullIdTokens, status) => {
    const allow = ({ groups }, caller) => (caller && groups?.includes("staff") ? { caller } : undefined)
    const { root, provider } = await withLogin({ kind: "openid", provider: { hasFullIdTokens }, allow })
    const host = await hostAt(root)
    provider.claims.ada = { groups: ["staff"] }
    const tokens = await host.signIn("ada")
    provider.downAt = "/me"
    const next = await host.refresh(tokens)
    provider.claims.ada = {}
    expect([next.status, (await host.refresh(next)).status]).toEqual([200, status])
  })

  it("keeps the claims of a user who is in 500 groups", async () => {
    const allow = ({ groups }, caller) => (groups?.length === 500 ? { caller } : undefined)
    const { root, provider } = await withLogin({ kind: "openid", allow })
    provider.claims.ada = { groups: Array.from({ length: 500 }, (_, id) => ({ id, name: `g${id}`, path: `/g${id}` })) }
    const host = await hostAt(root)
    expect(await callAs(root, await host.refresh(await host.signIn("ada")))).toBe("ada@example.com")
  })

  describe("that waits for the provider", () => {
    const held = async () => {
      const served = await signedIn({ provider: { expiresIn: 600 } })
      const gate = { arrivals: 0, open: () => {} }
      const opened = new Promise((resolve) => (gate.open = resolve))
      served.provider.before = () => (gate.arrivals++ === 0 ? opened : undefined)
      return { ...served, gate, arrived: () => eventually(() => gate.arrivals > 0) }
    }

    it("does not use up its token if its client gives up", async () => {
      const { root, host, tokens, gate, arrived, provider } = await held()
      const form = {
        grant_type: "refresh_token",
        refresh_token: tokens.refresh_token,
        client_id: host.client.client_id
      }
      const headers = { "content-type": "application/x-www-form-urlencoded" }
      const sent = request(`${root}/oauth/token`, { method: "POST", headers }).on("error", () => {})
      sent.end(new URLSearchParams(form).toString())
      await arrived()
      sent.destroy()
      await fetch(`${root}/health`)
      gate.open()
      await eventually(() => provider.refreshes === 1)
      // This waits its turn behind the refresh, and changes nothing.
      await host.refresh({ refresh_token: tokens.access_token })
      await clock.advance(2 * graceMillis)
      expect(await callAs(root, await host.refresh(tokens))).toBe("ada@example.com")
    })

    it("is answered before the server stops", async () => {
      const { root, host, tokens, gate, arrived, restart } = await held()
      const next = host.refresh(tokens)
      await arrived()
      const restarted = restart()
      for (let second = 0; second < 4; second++) await clock.advance(1000)
      gate.open()
      await restarted
      expect(await callAs(root, await next)).toBe("ada@example.com")
    })

    it("keeps the provider's new token through a short outage of the store", async () => {
      const { root, host, tokens, gate, arrived, stateDir } = await held()
      const next = host.refresh(tokens)
      await arrived()
      renameSync(stateDir, `${stateDir}.away`)
      gate.open()
      await eventually(() => gate.arrivals === 3)
      await new Promise((resolve) => setTimeout(resolve, 100))
      renameSync(`${stateDir}.away`, stateDir)
      expect(await callAs(root, await host.refresh(await next))).toBe("ada@example.com")
    })

    it("is charged to limits.memory, and one past that is refused in OAuth's words", async () => {
      const { root, provider } = await withLogin({ server: { limits: { memory: 16 * MiB } } })
      const host = await hostAt(root)
      const logins = []
      for (let count = 0; count < 5; count++) logins.push(await host.signIn())
      let open
      const opened = new Promise((resolve) => (open = resolve))
      provider.before = () => opened
      // These are within the bound for each login and within that for all, but 128 KiB each is more than the memory.
      const all = logins.flatMap((tokens) => Array.from({ length: 30 }, () => host.refresh(tokens)))
      expect(await Promise.race(all)).toEqual({
        status: 503,
        error: "temporarily_unavailable",
        error_description: expect.stringContaining("too many requests to sign in")
      })
      open()
      await Promise.all(all)
      expect(await callAs(root, await host.signIn())).toBe("ada@example.com")
    })

    it("leaves room for other logins, however often it is repeated", async () => {
      const { root, host, tokens, gate, arrived, provider } = await held()
      const { before } = provider
      provider.before = undefined
      const bob = await host.signIn("bob")
      provider.before = before
      const refused = []
      const all = Array.from({ length: maxWaiting + 5 }, async () => {
        const answer = await host.refresh(tokens)
        if (answer.status !== 200) refused.push(answer.error)
      })
      await Promise.all([arrived(), eventually(() => refused.length === 5)])
      expect(await callAs(root, await host.refresh(bob))).toBe("bob@example.com")
      gate.open()
      await Promise.all(all)
      expect(refused).toEqual(Array.from({ length: 5 }, () => "temporarily_unavailable"))
    })
  })

  it("goes on if the provider gives no refresh token", async () => {
    const { root, host, tokens } = await signedIn({ kind: "openid", provider: { givesRefreshTokens: false } })
    await clock.advance(2 * hour)
    expect(await callAs(root, await host.refresh(tokens))).toBe("ada@example.com")
  })
})

describe("scopes", () => {
  const allow = ({ login }, caller) => ({ caller, scopes: login === "ada" ? ["admin"] : ["read"] })
  const options = { allow, scopes: ["read"], implies: { admin: ["read", "write"] } }

  it("are those that the client has asked for and the user may have", async () => {
    const { root, host, tokens } = await signedIn(options, { scope: "read" })
    const [more, all, bob] = [
      await host.signIn("ada", { scope: "write other" }),
      await host.signIn("ada"),
      await host.signIn("bob", { scope: "write admin" })
    ]
    expect([tokens, more, all, bob].map(({ scope }) => scope)).toEqual([
      "read",
      "read write",
      "admin read write",
      "read"
    ])
    expect(await Promise.all([tokens, more, all, bob].map((each) => callAs(root, each, "write")))).toEqual([
      403,
      "written",
      "written",
      403
    ])
  })

  it.each(["claudeai", "openid profile email"])(
    "are all that the user may have if a host asks for %s",
    async (scope) => {
      expect((await signedIn(options, { scope })).tokens.scope).toBe("admin read write")
    }
  )

  it("do not grow in a refresh", async () => {
    const { root, host, tokens } = await signedIn(options, { scope: "read" })
    const next = await host.refresh(tokens, { scope: "read write offline_access" })
    expect([next.scope, await callAs(root, next, "write")]).toEqual(["read", 403])
  })

  it("of tools are not given by patterns, and the log says so", async () => {
    const { root, tokens, logs } = await signedIn({}, { scope: "write" })
    expect(await callAs(root, tokens, "write")).toBe(403)
    await eventually(() => logs.join().includes("allow must be a function"))
  })
})

describe("what is stored", () => {
  it("has no token, secret or address in the clear, and is its owner's alone", async () => {
    const { root, stateDir, provider, logs } = await withLogin({ provider: { expiresIn: 600 } })
    const host = await hostAt(root, { token_endpoint_auth_method: "client_secret_post" })
    const code = await host.code()
    const tokens = await host.exchange(code)
    const next = await host.refresh(tokens)
    await callAs(root, tokens.refresh_token)
    const secrets = [code, host.client.client_secret, provider.client.clientSecret, "ada@", ...provider.issued]
    secrets.push(...[tokens, next].flatMap(({ access_token, refresh_token }) => [access_token, refresh_token]))
    expect(secrets.filter((secret) => (storedIn(stateDir) + logs.join()).includes(secret))).toEqual([])
    const modes = filesIn(stateDir).map((path) => [statSync(path).mode & 0o777, statSync(dirname(path)).mode & 0o777])
    expect(modes).toEqual(Array.from({ length: 3 }, () => [0o600, 0o700]))
  })

  it("does not grow with refreshes", async () => {
    const { host, tokens, stateDir } = await signedIn()
    let latest = tokens
    const sizeAfter = async (count) => {
      for (let each = 0; each < count; each++) latest = await host.refresh(latest)
      return storedIn(stateDir).length
    }
    const size = await sizeAfter(70)
    expect([await sizeAfter(10), size < 25_000]).toEqual([size, true])
  })

  it("has at most 100 logins of a user, of which those that were never used go first", async () => {
    const { root, host, tokens, stateDir } = await signedIn()
    clock.stop()
    for (let count = 0; count < maxLoginsPerUser + 2; count++) await host.code()
    expect(filesIn(stateDir)).toHaveLength(2 + maxLoginsPerUser)
    expect(await callAs(root, await host.refresh(tokens))).toBe("ada@example.com")
  })
})
