/** The user's way through a sign-in, and the ways that must get nobody in. */
import { describe, expect, it } from "vitest"
import { clock } from "../../../support/clock.ts"
import { callAs, filesIn, hostAt, redirectUri, User, withLogin } from "../../../support/login.ts"

const toProvider = (root: string) => (url: string) => !url.startsWith(root)
const toCallback = (url: string) => url.includes("/oauth/callback")
const queryOf = ({ url }) => Object.fromEntries(new URL(url).searchParams)

describe.each(["github", "openid"])("a sign-in through a provider of the kind %s", (kind) => {
  it("gives each user's host a token of our own", async () => {
    const { root, logs } = await withLogin({ kind })
    const host = await hostAt(root)
    const page = await new User("ada").goThrough(host.authorizationUrl())
    expect(queryOf(page)).toEqual({ code: expect.any(String), state: "host-state", iss: root })
    const [ada, bob] = [await host.exchange(queryOf(page).code), await host.signIn("bob")]
    const secret = expect.stringMatching(/^[\w-]{65}$/)
    expect(ada).toEqual({
      status: 200,
      token_type: "Bearer",
      expires_in: 3600,
      access_token: secret,
      refresh_token: secret
    })
    expect(await Promise.all([callAs(root, ada), callAs(root, bob)])).toEqual(["ada@example.com", "bob@example.com"])
    expect(logs).toEqual([])
  })

  it("asks again for a second client, and for the first one too, though the provider would not", async () => {
    const { root } = await withLogin({ kind })
    const [first, second, ada] = [await hostAt(root), await hostAt(root, { client_name: "Second" }), new User("ada")]
    await first.signIn(ada)
    for (const host of [second, first]) {
      const page = await ada.open(host.authorizationUrl())
      expect([page.status, page.url.startsWith(root), page.forms[0].buttons[0].label]).toEqual([200, true, "Allow"])
      expect(queryOf(await ada.open(host.authorizationUrl({ prompt: "none" })))).toMatchObject({
        error: "consent_required"
      })
    }
  })

  it("cannot be finished in another browser", async () => {
    const { root, stateDir } = await withLogin({ kind })
    const [host, mallory, ada] = [await hostAt(root), new User("mallory"), new User("ada")]
    // Ada has a sign-in of her own under way, and so has cookies of ours.
    await ada.press(await ada.open(host.authorizationUrl()), "Allow", {}, toProvider(root))
    const lure = await mallory.press(await mallory.open(host.authorizationUrl()), "Allow", {}, toProvider(root))
    const page = await ada.goThrough(lure.url)
    expect([page.status, page.text]).toEqual([403, expect.stringContaining("began in another browser")])
    expect(filesIn(stateDir)).toHaveLength(1)
  })

  it("takes a callback once", async () => {
    const { root } = await withLogin({ kind })
    const [host, ada] = [await hostAt(root), new User("ada")]
    const { url } = await ada.goThrough(host.authorizationUrl(), {}, toCallback)
    const cookies = new Map(ada.cookies)
    expect(queryOf(await ada.open(url))).toHaveProperty("code")
    expect((await ada.open(url)).status).toBe(403)
    ada.cookies = cookies
    expect((await ada.open(url)).status).toBe(502)
  })
})

describe("the consent page", () => {
  it("shows the client's name as text, and where it returns to", async () => {
    const { root } = await withLogin({ scopes: ["read"] })
    const name = '<img src=x onerror=alert(1)> "Claude"\u202e\n'
    const host = await hostAt(root, { client_name: name, redirect_uris: ["https://clаude.ai/back?a=<b>"] })
    const page = await new User("ada").open(host.authorizationUrl({ scope: "<i>write</i> openid offline_access" }))
    expect(page.text).toContain('Allow <img src=x onerror=alert(1)> "Claude"?')
    expect(page.text).toContain("Returns toxn--clude-5ve.ai")
    expect(page.text).toContain("Accessread <i>write</i> ")
    expect(page.html).not.toMatch(/<img|<i>|<b>|<script|\u202e/)
    expect(Object.fromEntries(page.headers)).toMatchObject({
      "x-frame-options": "DENY",
      "cache-control": "no-store",
      "content-security-policy": expect.stringMatching(/^default-src 'none'; .*frame-ancestors 'none'$/)
    })
  })

  it("tells the client of a refusal, here or at the provider", async () => {
    const { root } = await withLogin()
    const [host, ada] = [await hostAt(root), new User("ada")]
    const here = await ada.press(await ada.open(host.authorizationUrl()), "Deny")
    expect(ada.history.every((url) => url.startsWith(root))).toBe(true)
    const there = await ada.press(await ada.press(await ada.open(host.authorizationUrl()), "Allow"), "Refuse")
    for (const page of [here, there]) {
      expect(page.url.startsWith(redirectUri)).toBe(true)
      expect(queryOf(page)).toEqual({
        error: "access_denied",
        error_description: expect.any(String),
        state: "host-state",
        iss: root
      })
    }
  })

  it("cannot be sent by another site, or for another request", async () => {
    const { root } = await withLogin()
    const [host, other] = [await hostAt(root), await hostAt(root)]
    const [mallory, ada] = [new User("mallory"), new User("ada")]
    const [hers, theirs] = [await ada.open(host.authorizationUrl()), await mallory.open(other.authorizationUrl())]
    const request = theirs.forms[0].inputs[0].value
    const refused = [
      await ada.press(theirs, "Allow"),
      await new User("nobody").press(theirs, "Allow"),
      await ada.press(hers, "Allow", { request }),
      await ada.press({ ...hers, url: "http://localhost:1" }, "Allow")
    ]
    expect(refused.map(({ status }) => status)).toEqual([403, 403, 403, 403])
    expect((await ada.press(hers, "Allow")).text).toContain("Authorize")
  })

  it("works in several tabs at once, and with a long state", async () => {
    const { root } = await withLogin()
    const [host, ada] = [await hostAt(root), new User("ada")]
    const states = ["one", "two", "x".repeat(3000)]
    const tabs = []
    for (const state of states) tabs.push(await ada.press(await ada.open(host.authorizationUrl({ state })), "Allow"))
    expect([...ada.cookies.values()].every(({ length }) => length < 4000)).toBe(true)
    for (const [at, tab] of tabs.entries()) expect(queryOf(await ada.press(tab)).state).toBe(states[at])
    expect((await ada.open(host.authorizationUrl({ state: "x".repeat(4000) }))).text).toContain(
      "longer than 4096 characters"
    )
  })

  it("leaves a browser few cookies, however many sign-ins it abandons", async () => {
    const { root } = await withLogin()
    const [host, ada] = [await hostAt(root), new User("ada")]
    for (let count = 0; count < 30; count++) await ada.press(await ada.open(host.authorizationUrl()), "Allow")
    expect([...ada.cookies.values()].join("; ").length).toBeLessThan(8000)
    expect(await callAs(root, await host.signIn(ada))).toBe("ada@example.com")
  })

  it("has 15 minutes for the provider, which a restart does not cut short", async () => {
    const { root, restart } = await withLogin()
    const [host, ada] = [await hostAt(root), new User("ada")]
    clock.stop()
    const atProvider = async () => ada.press(await ada.open(host.authorizationUrl()), "Allow")
    const [first, second] = [await atProvider(), await atProvider()]
    clock.start()
    await restart()
    await clock.advance(14 * 60_000)
    expect(queryOf(await ada.press(first))).toHaveProperty("code")
    await clock.advance(61_000)
    expect((await ada.press(second)).status).toBe(403)
  })

  it("has cookies that another subdomain cannot plant, behind https", async () => {
    const { root } = await withLogin({ server: { publicUrl: "https://notes.example.com/tools" } })
    const host = await hostAt(root)
    const page = await new User("ada").open(host.authorizationUrl({ resource: "https://NOTES.example.com/tools/mcp/" }))
    expect(page.forms[0].action).toBe("https://notes.example.com/tools/oauth/consent")
    expect(page.headers.getSetCookie()).toEqual([
      expect.stringMatching(/^__Host-[^;]+; Path=\/; HttpOnly; Secure; SameSite=Lax$/)
    ])
  })
})

describe("a request for authorization", () => {
  it.each([
    ["another host", "https://evil.example/host-callback"],
    ["another path", "http://127.0.0.1:1/other"],
    ["a longer path", `${redirectUri}/../other`],
    ["a query", `${redirectUri}?next=x`]
  ])("goes nowhere if its redirect URI has %s", async (_, redirect_uri) => {
    const { root } = await withLogin()
    const page = await new User("ada").open((await hostAt(root)).authorizationUrl({ redirect_uri }))
    expect([page.status, page.isRedirect, page.forms, page.html.includes("href")]).toEqual([400, false, [], false])
  })

  it("may use another port on loopback", async () => {
    const { root } = await withLogin()
    const code = await (await hostAt(root)).code(undefined, { redirect_uri: "http://127.0.0.1:2/host-callback" })
    expect(code).toHaveLength(65)
  })

  it.each([
    ["another audience", { resource: "https://other.example/mcp" }, "invalid_target"],
    ["no PKCE", { code_challenge: "", code_challenge_method: "" }, "invalid_request"],
    ["plain PKCE", { code_challenge_method: "plain" }, "invalid_request"],
    ["an implicit grant", { response_type: "token" }, "unsupported_response_type"]
  ])("is refused for %s", async (_, more, error) => {
    const { root } = await withLogin()
    const { url } = await new User("ada").goThrough((await hostAt(root)).authorizationUrl(more))
    expect(url).toMatch(new RegExp(`^${redirectUri}[?#]error=${error}&`))
  })

  it("does not send a user to a stranger's site unasked", async () => {
    const { root } = await withLogin()
    const host = await hostAt(root, { redirect_uris: ["https://evil.example/"] })
    const page = await new User("ada").open(host.authorizationUrl({ prompt: "none" }))
    expect([page.status, page.isRedirect, page.text]).toEqual([
      400,
      false,
      expect.stringContaining("That leads to: evil.example")
    ])
  })

  it("says so while the provider is away, and works once it is back", async () => {
    const served = await withLogin({ kind: "openid" })
    served.provider.isDown = true
    await served.restart({ auth: served.authWith() })
    const host = await hostAt(served.root)
    const page = await new User("ada").goThrough(host.authorizationUrl())
    expect([page.status, page.text]).toEqual([502, expect.stringContaining("The provider has failed")])
    served.provider.isDown = false
    expect(await callAs(served.root, await host.signIn())).toBe("ada@example.com")
  })
})

describe("who is let in", () => {
  it.each([
    ["an unverified address", { email_verified: false }],
    ["an address that nothing vouches for", { email_verified: undefined }],
    ["a look-alike domain", { email: "ada@notexample.com" }],
    ["a domain below another", { email: "ada@example.com.evil.test" }],
    ["an account that another domain manages", { hd: "evil.test" }]
  ])("leaves out %s", async (_, claims) => {
    const { root, provider, stateDir } = await withLogin({ kind: "openid" })
    provider.claims.ada = claims
    const page = await new User("ada").goThrough((await hostAt(root)).authorizationUrl())
    expect([page.status, page.text]).toEqual([403, expect.stringContaining("You may not use this server")])
    expect(page.html).toContain("error=access_denied")
    expect(filesIn(stateDir)).toHaveLength(1)
  })

  it("goes by any of a GitHub user's addresses that is verified", async () => {
    const { root, provider } = await withLogin()
    const emails = (verified) => [
      { email: "a@home.test", primary: true, verified: true },
      { email: "Ada@Example.com", verified }
    ]
    Object.assign(provider.emails, { ada: emails(true), mallory: emails(false) })
    const host = await hostAt(root)
    expect(await callAs(root, await host.signIn("ada"))).toBe("ada@example.com")
    expect((await new User("mallory").goThrough(host.authorizationUrl())).status).toBe(403)
  })

  it("gives handlers the provider's claims, with the end of our own token", async () => {
    const { root, provider } = await withLogin({ kind: "openid" })
    provider.claims.ada = { groups: ["eng"] }
    const { claims, ...rest } = JSON.parse(await callAs(root, await (await hostAt(root)).signIn(), "credentials"))
    expect(rest).toEqual({ caller: "ada@example.com", scopes: [] })
    expect(claims).toEqual({
      sub: "ada",
      iss: provider.options.issuer,
      email: "ada@example.com",
      email_verified: true,
      groups: ["eng"],
      exp: expect.any(Number)
    })
    expect(claims.exp - Date.now() / 1000).toBeGreaterThan(3500)
  })

  it("is for a function to say, which gets only an address that is proved", async () => {
    const seen = []
    const allow = async ({ sub }, address) => (
      seen.push(address),
      sub === "eve" ? undefined : { caller: `user:${sub}`, claims: { own: 1 } }
    )
    const { root, provider } = await withLogin({ kind: "openid", allow })
    provider.claims.bob = { email_verified: false }
    const host = await hostAt(root)
    expect([await callAs(root, await host.signIn("ada")), await callAs(root, await host.signIn("bob"))]).toEqual([
      "user:ada",
      "user:bob"
    ])
    expect((await new User("eve").goThrough(host.authorizationUrl())).status).toBe(403)
    expect(seen).toEqual(["ada@example.com", undefined, "eve@example.com"])
  })

  it.each([
    ["fails", () => Promise.reject(new Error("a private detail")), "a private detail"],
    ["says true", () => true, "must name the `caller`"],
    ["gives the name of a key", () => ({ caller: "reports" }), "also the name of a key"]
  ])("is nobody if the function %s", async (_, allow, logged) => {
    const { root, logs } = await withLogin({ allow, keys: { "a-key-for-reports": { caller: "reports" } } })
    const page = await new User("ada").goThrough((await hostAt(root)).authorizationUrl())
    expect([page.status, page.text.includes(logged), logs.join().includes(logged)]).toEqual([502, false, true])
  })
})

it.each([
  [503, 502],
  [429, 502],
  [401, 303],
  [405, 303],
  [200, 303]
])("goes by the ID token alone only if userinfo will not tell, and not in an outage (%i)", async (answer, status) => {
  const { root, provider } = await withLogin({ kind: "openid", provider: { hasFullIdTokens: true } })
  Object.assign(provider, { downAt: "/me", downWith: answer })
  const end = await new User("ada").goThrough((await hostAt(root)).authorizationUrl())
  expect([end.status, new URL(end.url).origin === root]).toEqual([status, status === 502])
})
