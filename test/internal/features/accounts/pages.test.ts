/** The pages on which accounts are connected, and the ways that must connect nothing. */
import { describe, expect, it } from "vitest"
import * as Account from "../../../../src/Account.ts"
import * as Tool from "../../../../src/Tool.ts"
import { connectAs, keyOf, keysAuth, withKeys } from "../../../support/accounts.ts"
import { clock } from "../../../support/clock.ts"
import { callAs, hostAt, linkIn, openIdProvider, serveAt, service, User, withLogin } from "../../../support/login.ts"
import { freePort } from "../../../support/process.ts"

const toolFor = (account) => Tool.make(account.name, { execute: (_, call) => call.token(account) })
const linear = toolFor(Account.secret("linear", { label: "Your <b>key</b>" }))
const isUnconnected = expect.stringContaining("is not connected")

const started = async () => {
  const [github, other] = [await service(), await service()]
  const served = await withKeys([
    linear,
    toolFor(Account.oauth("github", github.oauth)),
    toolFor(Account.oauth("other", other.oauth))
  ])
  const use = (name, tool) => callAs(served.root, keyOf(name), tool)
  /** The page of a user's link, once they have shown their key. */
  const visit = async (user, tool, key = keyOf(user.name)) =>
    user.press(await user.open(linkIn(await use(user.name, tool))), "Continue", { key })
  return { ...served, github, other, use, visit }
}

describe("a link that another user opens", () => {
  it("connects nothing, with keys", async () => {
    const { use } = await started()
    await use("bob", "linear")
    const page = await connectAs("bob", await use("ada", "linear"))
    expect([page.status, page.text]).toEqual([403, expect.stringContaining("This link is not for you")])
    expect([await use("ada", "linear"), await use("bob", "linear")]).toEqual([isUnconnected, isUnconnected])
  })

  it("connects nothing, with a login, until they sign in as its user", async () => {
    const { root } = await withLogin({ server: { items: [linear] } })
    const host = await hostAt(root)
    const [ada, browser] = [await host.signIn("ada"), new User("bob")]
    const page = await browser.goThrough(linkIn(await callAs(root, ada, "linear")), { secret: "his" })
    expect([page.status, page.text]).toEqual([403, expect.stringContaining("signed in as bob@example.com")])
    expect(await callAs(root, ada, "linear")).toEqual(isUnconnected)
    const asAda = await browser.press(await browser.press(page, "Switch user"), "Authorize", { login: "ada" })
    await browser.press(asAda, "Connect", { secret: "hers" })
    expect(await callAs(root, ada, "linear")).toBe("hers")
  })

  it("shows nothing to one whom allow keeps out", async () => {
    const { root } = await withLogin({ allow: ["ada@example.com"] })
    const page = await new User("eve").goThrough(`${root}/mcp/accounts`)
    expect([page.status, page.text]).toEqual([403, expect.stringContaining("You may not use this server")])
  })
})

describe("a visitor", () => {
  it("is not taken for anybody with a wrong key, and is asked again after 15 minutes", async () => {
    const { visit, root } = await started()
    const ada = new User("ada")
    expect((await visit(ada, "linear", "guess")).text).toContain("That key is not valid")
    expect((await visit(ada, "linear", ` "Bearer ${keyOf("ada")}"\n`)).text).toContain("Your <b>key</b>")
    await clock.advance(15 * 60_000)
    expect((await ada.open(`${root}/mcp/accounts`)).text).toContain("Who are you?")
  })

  it("may show a key beside a login, but not a host's access token", async () => {
    const { root } = await withLogin({
      keys: { [keyOf("reports")]: { caller: "reports" } },
      server: { items: [linear] }
    })
    const [tokens, user] = [await (await hostAt(root)).signIn(), new User("ada")]
    const page = await user.open(`${root}/mcp/accounts`)
    expect((await user.press(page, "Continue", { key: tokens.access_token })).status).toBe(403)
    expect((await user.press(page, "Continue", { key: keyOf("reports") })).text).toContain("signed in as reports")
    const again = await user.press(await user.open(`${root}/mcp/accounts`), "Switch user")
    expect((await user.press(await user.press(again, "Sign in"))).text).toContain("signed in as ada@example.com")
  })

  it("cannot be made to send a form by another site", async () => {
    const { visit, use } = await started()
    const [ada, bob] = [new User("ada"), new User("bob")]
    const [hers, his] = [await visit(ada, "linear"), await visit(bob, "linear")]
    const forged = await ada.press(hers, "Connect", { secret: "planted", proof: his.forms[0].inputs[0].value })
    expect([forged.status, await use("ada", "linear")]).toEqual([403, isUnconnected])
  })

  it("sees their own accounts, and disconnects one", async () => {
    const { use, root, github } = await started()
    for (const [name, tool] of [
      ["ada", "linear"],
      ["ada", "github"],
      ["bob", "linear"]
    ])
      await connectAs(name, await use(name, tool))
    const ada = new User("ada")
    const page = await ada.press(await ada.open(`${root}/mcp/accounts`), "Continue", { key: keyOf("ada") })
    expect(page.text).toMatch(/github Connected since .*linear Connected since/)
    expect([...github.issued, "secret-of"].filter((secret) => page.html.includes(secret))).toEqual([])
    expect((await ada.press(page, "Disconnect linear")).text).toMatch(/github Connected since .*linearNot connected/)
    expect([await use("ada", "linear"), await use("ada", "github"), await use("bob", "linear")]).toEqual([
      isUnconnected,
      github.issued[0],
      "secret-of-bob"
    ])
  })
})

describe("a pasted key", () => {
  it.each([" lin_123\n", '"lin_123"', "“lin_123”", "\ufefflin_123\u200b", "Bearer lin_123", "lin_123\u00a0"])(
    "is the same if it comes as %j",
    async (secret) => {
      const { use } = await started()
      await connectAs("ada", await use("ada", "linear"), secret)
      expect(await use("ada", "linear")).toBe("lin_123")
    }
  )

  it.each([" ", "lin\r\nX-Evil: 1", "lin_•••", "x".repeat(8193)])(
    "is refused, and not shown again, if it is unusable (%#)",
    async (secret) => {
      const { use } = await started()
      const page = await connectAs("ada", await use("ada", "linear"), secret)
      expect([page.status, page.text, /lin[_\r]|xxx/.test(page.html)]).toEqual([
        400,
        expect.stringContaining("Paste the key alone"),
        false
      ])
      expect(await use("ada", "linear")).toEqual(isUnconnected)
    }
  )
})

describe("a service's callback", () => {
  it("connects nothing in another browser", async () => {
    const { visit, use, github } = await started()
    const [ada, bob] = [new User("ada"), new User("bob")]
    await ada.press(await visit(ada, "github"), "Connect")
    const lure = await bob.press(await visit(bob, "github"), "Connect", {}, () => true)
    expect((await ada.goThrough(lure.url)).text).toContain("began in another browser")
    expect([await use("ada", "github"), await use("bob", "github"), github.issued]).toEqual([
      isUnconnected,
      isUnconnected,
      []
    ])
  })

  it("does not take the code of another account's service", async () => {
    const { visit, use, root } = await started()
    const ada = new User("ada")
    const { url } = await ada.press(await ada.press(await visit(ada, "other"), "Connect"), "Authorize", {}, () => true)
    expect(url.startsWith(`${root}/mcp/accounts/other/callback?`)).toBe(true)
    expect((await ada.open(url.replace("/other/", "/github/"))).status).toBe(400)
    expect([await use("ada", "github"), await use("ada", "other")]).toEqual([isUnconnected, isUnconnected])
  })

  it("says when the user has refused there, or the service has failed", async () => {
    const { visit, github, logs } = await started()
    const ada = new User("ada")
    const page = await visit(ada, "github")
    expect((await ada.press(await ada.press(page, "Connect"), "Refuse")).text).toContain("Nothing was connected")
    const { url } = await ada.press(await ada.press(page, "Connect"), "Authorize", {}, () => true)
    github.isDown = true
    expect([(await ada.open(url)).text, logs.join()]).toEqual([
      expect.stringContaining("status 502"),
      expect.stringContaining("status 502")
    ])
  })
})

it("connects an account whose service is found by its issuer", async () => {
  const port = await freePort()
  const { options } = await openIdProvider(`http://127.0.0.1:${port}`)
  const items = [toolFor(Account.oauth("work", { ...options, scopes: ["openid"] }))]
  const { root } = await serveAt(port, { items, auth: keysAuth() })
  await connectAs("ada", await callAs(root, keyOf("ada"), "work"))
  const headers = { authorization: `Bearer ${await callAs(root, keyOf("ada"), "work")}` }
  expect(await (await fetch(`${options.issuer}/me`, { headers })).json()).toEqual({ sub: "ada" })
})

it("describes the gateway as a client at its public URL", async () => {
  const { root } = await withKeys([linear], { publicUrl: "https://gateway.example.com" })
  const folder = "https://gateway.example.com/mcp/accounts/notes"
  expect(await (await fetch(`${root}/mcp/accounts/notes/client.json`)).json()).toMatchObject({
    client_id: `${folder}/client.json`,
    redirect_uris: [`${folder}/callback`],
    token_endpoint_auth_method: "none"
  })
})
