/** How a call gets its caller's token. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { describe, expect, it } from "vitest"
import * as Account from "../../../../src/Account.ts"
import * as Auth from "../../../../src/Auth.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Task from "../../../../src/Task.ts"
import * as Testing from "../../../../src/Testing.ts"
import * as Tool from "../../../../src/Tool.ts"
import { connectAs, disconnect, keyOf, keysAuth, withKeys } from "../../../support/accounts.ts"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { clock } from "../../../support/clock.ts"
import { callAs, hostAt, linkIn, service, storedIn, User, withLogin } from "../../../support/login.ts"
import { eventually } from "../../../support/wire.ts"

const linear = Account.secret("linear", { label: "Your Linear API key" })
const showing = (account, options = {}) => Tool.make("token", { ...options, execute: (_, call) => call.token(account) })
const tokenAs = (root, name) => callAs(root, keyOf(name), "token")

/** A server whose tool gives the user that a service knows the caller as. */
const withService = async (options = {}, more = {}) => {
  const github = await service(options)
  const account = Account.oauth("github", github.oauth)
  const there = async (_, call) => {
    const token = await call.token(account)
    return github.tokens.get(token) ?? github.tokens.get(await call.token(account, { rejected: token }))
  }
  const served = await withKeys([Tool.make("token", { execute: there })], more)
  await connectAs("ada", await tokenAs(served.root, "ada"))
  return { ...served, github }
}

describe("a caller who has not connected", () => {
  const cancel = async (url, ada = new User("ada")) =>
    ada.press(await ada.press(await ada.open(url), "Continue", { key: keyOf("ada") }), "Cancel")
  const clientOf = (kind, root, answer) =>
    connectClient(kind, {
      root,
      headers: { "x-api-key": keyOf("ada") },
      capabilities: { elicitation: { url: {} } },
      answers: { "elicitation/create": answer }
    })

  it.each(httpClients)("is sent to our page by $name, and the handler waits, and runs once", async (kind) => {
    let [runs, visit] = [0, Promise.resolve({ status: 0 })]
    const { root } = await withKeys([Tool.make("token", { execute: (_, call) => (runs++, call.token(linear)) })])
    const { call } = await clientOf(kind, root, ({ url }) => ((visit = connectAs("ada", url)), { action: "accept" }))
    expect((await call("token")).content[0].text).toBe("secret-of-ada")
    expect([runs, (await visit).status]).toEqual([1, 200])
  })

  it.each([
    ["under replay", { replay: true }],
    ["in a task", { task: true }]
  ])("is waited for %s too", async (_, options) => {
    const { root } = await withKeys([showing(linear, options)], {}, Task.layer({ url: "memory:" }))
    const { call } = await clientOf(
      httpClients[2],
      root,
      ({ url }) => (void connectAs("ada", url), { action: "accept" })
    )
    expect((await call("token")).content[0].text).toBe("secret-of-ada")
  })

  describe.each([httpClients[0], httpClients[2]])("and is on the page, sent by $name,", (kind) => {
    const waiting = async (options, answers) => {
      const links = []
      const execute = async (_, call) => await call.token(linear)
      const items = [Tool.make("token", { ...options, execute }), Tool.make("ping", { execute: () => "pong" })]
      const { root } = await withKeys(items)
      await connectAs("bob", await tokenAs(root, "bob"))
      const { call } = await clientOf(kind, root, async ({ url }) => {
        links.push(url)
        await answers
        return { action: "accept" }
      })
      return { root, call, links }
    }

    it.each([false, true])("keeps nobody from the tool (answers only at the end: %s)", async (isLate) => {
      let answer
      const answers = isLate ? new Promise((resolve) => (answer = resolve)) : undefined
      const { root, call, links } = await waiting({ concurrency: 1 }, answers)
      const hers = call("token")
      await eventually(() => links.length > 0)
      for (let count = 0; count < 5; count++) expect(await tokenAs(root, "bob")).toBe("secret-of-bob")
      await connectAs("ada", links[0])
      answer?.()
      expect((await hers).content[0].text).toBe("secret-of-ada")
    })

    it("can still call other tools, and is not hurried by the tool's timeout", async () => {
      const { call, links } = await waiting({ timeout: "20 seconds" })
      const hers = Array.from({ length: 12 }, () => call("token"))
      await eventually(() => links.length === 12)
      for (let count = 0; count < 5; count++) expect((await call("ping")).content[0].text).toBe("pong")
      await clock.advance(30_000)
      await connectAs("ada", links[0])
      expect(new Set((await Promise.all(hers)).map(({ content }) => content[0].text))).toEqual(
        new Set(["secret-of-ada"])
      )
    })
  })

  it.each([false, true])("is still waited for once the first to want it has given up (replay: %s)", async (replay) => {
    const [givesUp, links] = [Latch.makeUnsafe(), []]
    let hasGivenUp = false
    const first = Effect.raceFirst(Account.token(linear), givesUp.await).pipe(Effect.map(() => (hasGivenUp = true)))
    const handler = () =>
      Effect.zipWith(first, Effect.delay(Account.token(linear), 20), (_, key) => key, { concurrent: true })
    const { root } = await withKeys([Tool.make("token", { replay, handler })])
    const { call } = await clientOf(httpClients[2], root, ({ url }) => (links.push(url), { action: "accept" }))
    const hers = call("token")
    await eventually(() => links.length > 0 && clock.timers().includes(250) && !clock.timers().includes(20))
    await clock.advance(1000)
    givesUp.openUnsafe()
    await eventually(() => hasGivenUp)
    await connectAs("ada", links[0])
    expect([(await hers).content[0].text, links.length]).toEqual(["secret-of-ada", 1])
  })

  it("is waited for while they disconnect a key that was refused, and connect another", async () => {
    const execute = async (_, call) => call.token(linear, { rejected: await call.token(linear) })
    const { root } = await withKeys([Tool.make("token", { execute })])
    await connectAs("ada", await tokenAs(root, "ada"), "refused")
    let link
    const { call } = await clientOf(httpClients[2], root, ({ url }) => ((link = url), { action: "accept" }))
    const hers = call("token")
    await eventually(() => link)
    await disconnect(root, "ada", "linear")
    await clock.advance(1000)
    await connectAs("ada", link, "another")
    expect((await hers).content[0].text).toBe("another")
  })

  it("ends the call by declining, in the client or on the page", async () => {
    const { root } = await withKeys([showing(linear)])
    for (const answer of [() => ({ action: "decline" }), ({ url }) => (void cancel(url), { action: "accept" })]) {
      const { call } = await clientOf(httpClients[2], root, answer)
      expect(await call("token")).toMatchObject({ isError: true, content: [{ text: "The user declined the request" }] })
    }
  })

  it("ends a call under replay by declining on the page before the client has answered", async () => {
    const { root } = await withKeys([showing(linear, { replay: true })])
    const { call } = await clientOf(httpClients[2], root, async ({ url }) => (await cancel(url), { action: "accept" }))
    expect(await call("token")).toMatchObject({ isError: true, content: [{ text: "The user declined the request" }] })
  })

  it.each([false, true])("is sent there once by a call whose token is always refused (replay: %s)", async (replay) => {
    let tabs = 0
    const execute = async (_, call) => {
      const [rejected] = await Promise.all([call.token(linear), call.token(linear)])
      return call.token(linear, { rejected })
    }
    const { root } = await withKeys([Tool.make("token", { replay, execute })])
    const open = async ({ url }) => (await connectAs("ada", url, `key-${++tabs}`), { action: "accept" })
    const { content } = await (await clientOf(httpClients[2], root, open)).call("token")
    expect([content[0].text, tabs]).toEqual([expect.stringContaining("has to be connected again"), 1])
  })

  it.each([
    ["the client cannot open a page", showing(linear), {}, {}],
    ["no call can be held", showing(linear), { sessions: false }, { elicitation: { url: {} } }],
    [
      "a step wants the token",
      Tool.make("token", { execute: (_, call) => call.step("get", () => call.token(linear)) }),
      {},
      { elicitation: { url: {} } }
    ]
  ])("gets the link in an error if %s", async (_, tool, options, capabilities) => {
    const { root, logs } = await withKeys([tool], options)
    const { call } = await connectClient(httpClients[2], { root, headers: { "x-api-key": keyOf("ada") }, capabilities })
    const { isError, content } = await call("token")
    expect([isError, content[0].text]).toEqual([true, expect.stringContaining(`open ${root}/mcp/accounts?connect=`)])
    await connectAs("ada", content[0].text)
    expect([(await call("token")).content[0].text, logs]).toEqual(["secret-of-ada", []])
  })

  it("gets a link on loopback without publicUrl, from Effect and from a resource too", async () => {
    const items = [
      Tool.make("token", { handler: () => Account.token(linear) }),
      Resource.make("a://b", { name: "b", execute: (call) => call.token(linear) })
    ]
    const { root } = await withKeys(items, { publicUrl: undefined })
    const { client } = await connectClient(httpClients[0], { root, headers: { "x-api-key": keyOf("ada") } })
    const link = linkIn(await tokenAs(root, "ada"))
    await expect(client.readResource({ uri: "a://b" })).rejects.toThrow(link)
    await connectAs("ada", await tokenAs(root, "ada"))
    expect(await tokenAs(root, "ada")).toBe("secret-of-ada")
  })
})

describe("a stored token", () => {
  it("is each caller's own, however their calls interleave, and outlives a restart", async () => {
    const { root, restart, stateDir } = await withKeys([showing(linear)])
    await connectAs("ada", await tokenAs(root, "ada"))
    await connectAs("bob", await tokenAs(root, "bob"))
    await restart()
    const names = Array.from({ length: 16 }, (_, at) => (at % 3 === 0 ? "ada" : "bob"))
    expect(await Promise.all(names.map((name) => tokenAs(root, name)))).toEqual(
      names.map((name) => `secret-of-${name}`)
    )
    expect(storedIn(stateDir)).not.toMatch(/secret-of|api-key|linear/)
  })

  it("belongs to the key, and not to its caller's name", async () => {
    const { root, restart } = await withKeys([showing(linear)])
    await connectAs("ada", await tokenAs(root, "ada"))
    await restart({
      auth: Auth.apiKeys({ keys: { [keyOf("ada")]: { caller: "renamed" }, [keyOf("eve")]: { caller: "ada" } } })
    })
    expect([await tokenAs(root, "ada"), await tokenAs(root, "eve")]).toEqual([
      "secret-of-ada",
      expect.stringContaining("is not connected")
    ])
  })

  it("belongs to the provider's user, and not to their address", async () => {
    const { root, provider } = await withLogin({ kind: "openid", server: { items: [showing(linear)] } })
    const [host, ada] = [await hostAt(root), new User("ada")]
    await ada.goThrough(linkIn(await callAs(root, await host.signIn(ada), "token")), { secret: "hers" })
    Object.assign(provider.claims, { ada: { email: "moved@example.com" }, newcomer: { email: "ada@example.com" } })
    expect(await callAs(root, await host.signIn("ada"), "token")).toBe("hers")
    expect(await callAs(root, await host.signIn("newcomer"), "token")).toContain("is not connected")
  })

  it.each([
    ["tokenUrl", () => ({ tokenUrl: "http://127.0.0.1:1/token" })],
    ["clientId", () => ({ clientId: "other" })],
    ["scopes", () => ({ scopes: ["more"] })]
  ])("is not used once the account has another %s", async (_, change) => {
    const { root, restart, github } = await withService()
    await restart({ items: [showing(Account.oauth("github", { ...github.oauth, ...change() }))] })
    expect(linkIn(await tokenAs(root, "ada"))).toBeDefined()
  })

  it("is left out of the log and the audit trail", async () => {
    const records = []
    const failing = Tool.make("fail", {
      execute: async (_, call) => Promise.reject(new Error(`Bad key ${await call.token(linear)}`))
    })
    const { root, logs } = await withKeys([showing(linear), failing], { audit: (record) => records.push(record) })
    await connectAs("ada", await tokenAs(root, "ada"))
    expect(await callAs(root, keyOf("ada"), "fail")).toMatch(/^Internal error/)
    expect([logs.join(), records.length]).toEqual([expect.stringContaining("Bad key <redacted>"), 2])
    expect(JSON.stringify([logs, records])).not.toContain("secret-of")
  })

  it.each([
    ["nobody is known", { auth: undefined }],
    [
      "tokens are another issuer's",
      {
        auth: Auth.make({
          authorizationServers: ["https://a.example"],
          verify: () => ({ caller: "ada", accountOwner: "local" })
        })
      }
    ],
    ["the application tells a key's users apart", { auth: keysAuth(), caller: Effect.succeed("somebody") }]
  ])("is nobody's over HTTP if %s", async (_, options) => {
    const { root, logs } = await withKeys([showing(linear)], options)
    expect(await tokenAs(root, "ada")).toMatch(/^Internal error/)
    expect(logs.join()).toContain("an account needs the caller that Auth.login or Auth.apiKeys has found")
  })
})

describe("a token that expires", () => {
  const many = (root) => Promise.all(Array.from({ length: 8 }, () => tokenAs(root, "ada")))

  it("is refreshed once, however many calls and processes want it", async () => {
    const { root, github, stateDir } = await withService({ expiresIn: 600 })
    const other = await withKeys([showing(Account.oauth("github", github.oauth))], { stateDir, publicUrl: root })
    for (const count of [1, 2]) {
      await clock.advance(550_000)
      const [here, there] = await Promise.all([many(root), many(other.root)])
      expect([new Set(here), new Set(there), github.refreshes]).toEqual([
        new Set(["ada"]),
        new Set([github.issued.at(-2)]),
        count
      ])
    }
  })

  it("is used to its end while the service is away, and is not forgotten for that", async () => {
    const { root, github } = await withService({ expiresIn: 600 })
    github.isDown = true
    await clock.advance(550_000)
    expect(await tokenAs(root, "ada")).toBe("ada")
    await clock.advance(60_000)
    expect(await tokenAs(root, "ada")).toContain("cannot be used at the moment")
    github.isDown = false
    expect(await tokenAs(root, "ada")).toBe("ada")
  })

  it("is refreshed early if the service has rejected it", async () => {
    const { root, github } = await withService({ expiresIn: 600 })
    github.tokens.clear()
    expect([new Set(await many(root)), github.refreshes]).toEqual([new Set(["ada"]), 1])
  })

  it.each([600, undefined])("leads to the link again once it is revoked (lifetime %s)", async (expiresIn) => {
    const { root, github } = await withService({ expiresIn })
    github.revoke("ada")
    await connectAs("ada", await tokenAs(root, "ada"))
    expect(await tokenAs(root, "ada")).toBe("ada")
  })
})

it("gives the test client's tokens, and stores nothing", async () => {
  const [withToken, without] = await Promise.all(
    [{ linear: "given" }, undefined].map((tokens) => Testing.start({ items: [showing(linear)], tokens }))
  )
  expect([await withToken.call("token"), await without.call("token")]).toMatchObject([
    { text: "given" },
    { isError: true }
  ])
  await Promise.all([withToken.close(), without.close()])
})

it.each([
  ["needs a name", () => Account.secret("my key")],
  ["lable is not one of", () => Account.secret("a", { lable: "x" })],
  ["issuer is needed", () => Account.oauth("a", { clientId: "id" })],
  [
    "tokenUrl must be an https URL",
    () => Account.oauth("a", { clientId: "id", authorizationUrl: "https://a.example", tokenUrl: "http://a.example" })
  ],
  ["clientId is empty", () => Account.oauth("a", { issuer: "https://a.example", clientId: undefined })]
])("refuses an account whose definition %s", (message, define) => expect(define).toThrow(message))
