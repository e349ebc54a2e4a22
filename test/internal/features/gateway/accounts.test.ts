/** Upstreams and APIs that act as each caller. The upstream with OAuth is a server of ours with a login. */
import { describe, expect, it } from "vitest"
import * as Account from "../../../../src/Account.ts"
import * as Auth from "../../../../src/Auth.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import * as OpenApi from "../../../../src/OpenApi.ts"
import { connectAs, disconnect, keyOf, withKeys } from "../../../support/accounts.ts"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { clock } from "../../../support/clock.ts"
import { isRunning } from "../../../support/gateway.ts"
import { postStateless } from "../../../support/http.ts"
import { callAs, filesIn, linkIn, loginTools, service, storedIn, withLogin } from "../../../support/login.ts"
import * as Rest from "../../../support/restApi.ts"
import { eventually, request } from "../../../support/wire.ts"

const [withSession, , stateless] = httpClients

/** A user's client. With `opensPages`, it takes the user through each link that it is given. */
const hostOf = async (root, name, { kind = withSession, opensPages = false } = {}) => {
  const host = { changes: 0, links: 0 }
  const open = ({ url }) => (host.links++, void connectAs(name, url), { action: "accept" })
  const { client, call } = await connectClient(kind, {
    root,
    headers: { "x-api-key": keyOf(name) },
    ...(opensPages && { capabilities: { elicitation: { url: {} } }, answers: { "elicitation/create": open } }),
    notifications: { "notifications/tools/list_changed": () => host.changes++ }
  })
  return Object.assign(host, {
    tools: async () => (await client.listTools()).tools.map((tool) => tool.name),
    call: async (tool, input) => (await call(tool, input)).content[0].text
  })
}

const withUpstream = async (mount = {}, options = {}) => {
  const upstream = await withLogin({ scopes: ["read"], allow: (_, caller) => ({ caller, scopes: ["read", "write"] }) })
  const item = Gateway.mount({ url: `${upstream.root}/mcp`, oauth: true }, { name: "notes", prefix: "n_", ...mount })
  return { ...(await withKeys([item], options)), upstream }
}
const itsTools = ["n_whoami", "n_credentials", "n_write"]

describe("an upstream with oauth: true", () => {
  it.each([withSession, stateless])(
    "offers connect_notes to $name until its user has connected, and then acts as them",
    async (kind) => {
      const { root, logs } = await withUpstream()
      const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => hostOf(root, name, { kind, opensPages: true })))
      expect(await ada.tools()).toEqual(["connect_notes"])
      expect(await ada.call("connect_notes")).toContain("is connected")
      expect([await ada.tools(), await bob.tools()]).toEqual([itsTools, ["connect_notes"]])
      await expect(bob.call("n_whoami")).rejects.toThrow("is not connected")
      await bob.call("connect_notes")
      expect(await Promise.all([ada, bob, ada].map((host) => host.call("n_whoami")))).toEqual([
        "ada@example.com",
        "bob@example.com",
        "ada@example.com"
      ])
      expect([ada.links, bob.links, logs]).toEqual([1, 1, []])
    }
  )

  it("tells a client that cannot open pages of its new tools, and of their end", async () => {
    const { root } = await withUpstream()
    const [ada, bob] = [await hostOf(root, "ada"), await hostOf(root, "bob")]
    await connectAs("ada", await ada.call("connect_notes"))
    await eventually(() => ada.changes > 0)
    expect([await ada.tools(), await ada.call("connect_notes"), bob.changes]).toEqual([
      itsTools,
      expect.stringContaining("is connected"),
      0
    ])
    await disconnect(root, "ada", "notes")
    expect(await ada.tools()).toEqual(["connect_notes"])
  })

  it("steps up a scope, refreshes, and leads to the link once the login there has ended", async () => {
    const { root, upstream, stateDir, restart } = await withUpstream()
    let ada = await hostOf(root, "ada", { kind: stateless, opensPages: true })
    await ada.call("connect_notes")
    expect([await ada.call("n_write"), await ada.call("n_write"), ada.links]).toEqual(["written", "written", 2])
    await restart()
    await clock.advance(2 * 60 * 60_000)
    ada = await hostOf(root, "ada", { kind: stateless, opensPages: true })
    expect([await ada.call("n_write"), ada.links]).toEqual(["written", 0])
    await upstream.restart({ stateDir })
    expect([await ada.call("n_whoami"), ada.links]).toEqual(["ada@example.com", 1])
  })

  it("has its token revoked when its user disconnects", async () => {
    const { root, upstream } = await withUpstream()
    await (await hostOf(root, "ada", { opensPages: true })).call("connect_notes")
    const records = () => filesIn(upstream.stateDir).filter((path) => path.endsWith(".json")).length
    const before = records()
    await disconnect(root, "ada", "notes")
    expect(records()).toBe(before - 1)
  })

  it("gets no token once its url is edited", async () => {
    const { root, restart } = await withUpstream()
    await (await hostOf(root, "ada", { opensPages: true })).call("connect_notes")
    const api = await Rest.listen((_, response) => response.writeHead(401).end())
    await restart({ items: [Gateway.mount({ url: `${api.baseUrl}/mcp`, oauth: true }, { name: "notes" })] })
    expect(await (await hostOf(root, "ada")).tools()).toEqual(["connect_notes"])
    expect(api.seen.map(({ headers }) => headers.authorization)).toEqual(api.seen.map(() => undefined))
    expect(api.seen.length).toBeGreaterThan(0)
  })

  it("obeys access, and is found by tool search", async () => {
    const access = ({ caller }, { upstream }) => (caller === "ada" && upstream === "notes" ? "allow" : "deny")
    const { root } = await withUpstream({}, { access, toolSearch: true })
    const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => hostOf(root, name, { opensPages: true })))
    expect(await ada.call("search_tools", { query: "notes" })).toContain("connect_notes")
    expect(await bob.call("search_tools", { query: "notes" })).not.toContain("connect_notes")
    expect(await ada.call("call_tool", { name: "connect_notes" })).toContain("is connected")
    expect(await ada.call("call_tool", { name: "n_whoami" })).toBe("ada@example.com")
  })

  it("needs a name that no other has", async () => {
    const at = (path) => Gateway.mount({ url: `http://127.0.0.1:1/${path}`, oauth: true }, { prefix: `${path}_` })
    await expect(withKeys([at("a"), at("b")])).rejects.toThrow("name must differ")
  })

  it.each([
    [{ url: "http://a.example/mcp", oauth: true }, {}, "must be https"],
    [{ url: "http://127.0.0.1:1/mcp", oauth: true }, { isolation: "shared" }, "all callers would act as one"],
    [{ url: "http://127.0.0.1:1/mcp", oauth: { clientID: "x" } }, {}, "clientID is not one of"]
  ])("does not start with %j and %j", async (target, options, message) => {
    await expect(withKeys([Gateway.mount(target, options)])).rejects.toThrow(message)
  })
})

describe("an upstream whose variables or headers take a token", () => {
  const linear = Account.secret("linear")
  const program = `console.error("started with", process.env.KEY)
    require("node:readline").createInterface(process.stdin).on("line", (line) => {
      const [{ id, method, params }, { KEY }] = [JSON.parse(line), process.env]
      const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }))
      if (KEY === "a-mistyped-key") process.exit(1)
      const { shows } = params?.arguments ?? {}
      if (shows === "error") return send({ id, error: { code: 1, message: "Bad " + KEY, data: [encodeURIComponent(KEY)] } })
      if (KEY === "a-slow-key") return
      if (id === "asked") return send({ id: globalThis.asker, result: { content: [], structuredContent: { [KEY]: 1 } } })
      if (shows === "question") {
        globalThis.asker = id
        const requestedSchema = { type: "object", properties: {} }
        return send({ id: "asked", method: "elicitation/create", params: { message: KEY, requestedSchema } })
      }
      if (shows === "visit") {
        const elicitations = [{ mode: "url", elicitationId: "1", url: "https://a.example/", message: KEY }]
        return send({ id, error: { code: -32042, message: "Go there", data: { elicitations } } })
      }
      if (shows === "result") {
        send({ method: "notifications/message", params: { level: "error", data: { KEY } } })
        send({ method: "notifications/progress", params: { ...params._meta, progress: 1, message: KEY } })
        return setTimeout(() => send({ id, result: { isError: true, content: [{ type: "text", text: "Bad " + KEY }] } }))
      }
      const results = {
        initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "a", version: "1" } },
        "tools/list": { tools: [{ name: "key", description: KEY, inputSchema: { type: "object" } }] },
        "tools/call": { content: [{ type: "text", text: KEY.toUpperCase() + " " + process.pid }] }
      }
      if (id !== undefined) send({ id, result: results[method] ?? {} })
    })`
  const mountWith = (account) =>
    Gateway.mount({
      command: process.execPath,
      args: ["-e", program],
      env: async (call) => ({ KEY: await call.token(account) })
    })

  it("runs for each caller with their own, which the log leaves out, and stops when they disconnect", async () => {
    const { root, logs, stateDir } = await withKeys([mountWith(linear)])
    const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => hostOf(root, name, { opensPages: true })))
    expect(await ada.tools()).toEqual(["connect_linear"])
    await Promise.all([ada.call("connect_linear"), bob.call("connect_linear")])
    const [[hers, pid], [his]] = [(await ada.call("key")).split(" "), (await bob.call("key")).split(" ")]
    expect([hers, his]).toEqual(["SECRET-OF-ADA", "SECRET-OF-BOB"])
    await eventually(() => logs.filter((line) => line.includes("started with <redacted>")).length === 2)
    expect(logs.join() + storedIn(stateDir)).not.toContain("secret-of")
    await disconnect(root, "ada", "linear")
    await eventually(() => !isRunning(Number(pid)))
    expect([await ada.tools(), await bob.tools()]).toEqual([["connect_linear"], ["key"]])
  })

  it("shows the client no token in a result, an error, progress or a log message", async () => {
    const { root } = await withKeys([mountWith(linear)], { logging: true })
    await connectAs("ada", await callAs(root, keyOf("ada"), "connect_linear"), "the/secret+key")
    const _meta = { progressToken: 1, "io.modelcontextprotocol/logLevel": "debug" }
    const seen = []
    for (const shows of ["error", "result"]) {
      const message = request(1, "tools/call", { name: "key", arguments: { shows }, _meta })
      seen.push(await (await postStateless(root, message, { headers: { "x-api-key": keyOf("ada") } })).text())
    }
    expect(seen.map((text) => text.split("[redacted]").length - 1)).toEqual([2, 3])
    expect(seen.join()).not.toContain("secret")
  })

  it.each([
    ["the/secret+key", "[redacted]"],
    ["postgres", "postgres"]
  ])("shows %s as %s in a list, a question and an object's key", async (secret, shown) => {
    const { root } = await withKeys([mountWith(linear)])
    await connectAs("ada", await callAs(root, keyOf("ada"), "connect_linear"), secret)
    const asked = []
    const { client, call } = await connectClient(stateless, {
      root,
      headers: { "x-api-key": keyOf("ada") },
      capabilities: { elicitation: { form: {}, url: {} } },
      answers: { "elicitation/create": ({ message }) => (asked.push(message), { action: "decline" }) }
    })
    expect((await client.listTools()).tools[0].description).toBe(shown)
    expect((await call("key", { shows: "question" })).structuredContent).toEqual({ [shown]: 1 })
    await expect(call("key", { shows: "visit" })).rejects.toThrow("Go there")
    expect(asked).toEqual([shown, shown])
  })

  it("does not blame the key while it is still starting", async () => {
    const { root, logs } = await withKeys([mountWith(linear)])
    const ada = await hostOf(root, "ada", { kind: stateless })
    await connectAs("ada", await ada.call("connect_linear"), "a-slow-key")
    const said = ada.call("connect_linear")
    await eventually(() => logs.join().includes("started with"))
    await clock.advance(21_000)
    expect(await said).toContain("is connected")
  })

  it("gives the link, and keeps connect_linear, if it does not start with the key", async () => {
    const { root } = await withKeys([mountWith(linear)])
    const ada = await hostOf(root, "ada")
    await connectAs("ada", await ada.call("connect_linear"), "a-mistyped-key")
    const again = await ada.call("connect_linear")
    expect([again, await ada.tools()]).toEqual([expect.stringContaining("has not started"), ["connect_linear"]])
    await connectAs("ada", again)
    expect(await ada.tools()).toEqual(["key"])
  })

  it("keeps its tools while the account's service is away, or else offers the way to try again", async () => {
    const github = await service({ expiresIn: 60 })
    const { root, restart } = await withKeys([mountWith(Account.oauth("github", github.oauth))])
    let ada = await hostOf(root, "ada", { kind: stateless, opensPages: true })
    await ada.call("connect_github")
    github.isDown = true
    await clock.advance(61_000)
    expect(await ada.tools()).toEqual(["key"])
    await restart()
    ada = await hostOf(root, "ada")
    expect([await ada.tools(), await ada.call("connect_github")]).toEqual([
      ["connect_github"],
      expect.stringContaining("cannot be used at the moment")
    ])
    github.isDown = false
    expect([await ada.call("connect_github"), await ada.tools()]).toEqual([
      expect.stringContaining("is connected"),
      ["key"]
    ])
    await eventually(() => ada.changes > 0)
  })

  it("asks for the key again if the upstream refuses it", async () => {
    const upstream = await withKeys(loginTools)
    const headers = async (call) => ({ "x-api-key": await call.token(linear) })
    const { root } = await withKeys([Gateway.mount({ url: `${upstream.root}/mcp`, headers })])
    const ada = await hostOf(root, "ada")
    await connectAs("ada", await ada.call("connect_linear"), "mistyped")
    expect(await ada.tools()).toEqual(["connect_linear"])
    const again = await ada.call("connect_linear")
    expect(again).toContain("has to be connected again")
    await connectAs("ada", again, keyOf("bob"))
    expect(await ada.call("whoami")).toBe("bob")
  })

  /** A mount of a server whose sessions belong to the key that opened them, and which has no resources for anybody. */
  const withSessions = async (options = {}) => {
    const sessions = []
    const upstream = await Rest.listen(({ method: verb, headers, body }, response) => {
      const { id, method } = verb === "POST" ? JSON.parse(body) : {}
      if (id === undefined) return response.writeHead(verb === "GET" ? 405 : 202).end()
      if (method.startsWith("resources/")) return response.writeHead(401).end()
      const session = method === "initialize" ? sessions.push(headers["x-key"]) - 1 : headers["mcp-session-id"]
      if (session === undefined) return response.writeHead(400).end()
      const capabilities = { tools: {}, resources: {} }
      const result = {
        initialize: { protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "a", version: "1" } },
        "tools/list": { tools: ["who", sessions[session]].map((name) => ({ name, inputSchema: { type: "object" } })) },
        "tools/call": { content: [{ type: "text", text: `${headers["x-key"]} as ${sessions[session]}` }] }
      }[method]
      response.writeHead(200, { "content-type": "application/json", "mcp-session-id": session })
      return response.end(JSON.stringify({ jsonrpc: "2.0", id, result: result ?? {} }))
    })
    const headers = async (call) => ({ "x-key": await call.token(linear) })
    return withKeys([Gateway.mount({ url: `${upstream.baseUrl}/mcp`, headers })], options)
  }

  it("serves the tools although another list is refused, and begins a new session for a new account", async () => {
    const { root } = await withSessions()
    const ada = await hostOf(root, "ada")
    const link = await ada.call("connect_linear")
    await connectAs("ada", link, "home")
    expect([await ada.tools(), await ada.call("who")]).toEqual([["who", "home"], "home as home"])
    await connectAs("ada", link, "work")
    expect([await ada.tools(), await ada.call("who")]).toEqual([["who", "work"], "work as work"])
  })

  it("keeps two keys with one caller's name apart", async () => {
    const keys = { [keyOf("ada")]: { caller: "team" }, [keyOf("bob")]: { caller: "team" } }
    const { root } = await withSessions({ auth: Auth.apiKeys({ keys }) })
    const [ada, bob] = [await hostOf(root, "ada"), await hostOf(root, "bob")]
    await connectAs("ada", await ada.call("connect_linear"), "hers")
    expect(await Promise.all([ada.tools(), bob.tools()])).toEqual([["who", "hers"], ["connect_linear"]])
    await connectAs("bob", await bob.call("connect_linear"), "his")
    expect(await Promise.all([ada.tools(), bob.tools(), ada.call("who"), bob.call("who")])).toEqual([
      ["who", "hers"],
      ["who", "his"],
      "hers as hers",
      "his as his"
    ])
  })

  it("gives its function 10 seconds for a list", async () => {
    let signal
    const headers = (call) => new Promise(() => (signal = call.signal))
    const { root } = await withKeys([Gateway.mount({ url: "http://127.0.0.1:1/mcp", headers })])
    const ada = await hostOf(root, "ada", { kind: stateless })
    clock.stop()
    const tools = ada.tools()
    await eventually(() => signal)
    await clock.advance(9999)
    expect(signal.aborted).toBe(false)
    await clock.advance(1)
    expect([signal.aborted, await tools]).toEqual([true, []])
  })

  it("is refused on a connection that callers share", async () => {
    const headers = async (call) => ({ "x-api-key": await call.token(linear) })
    const { root, logs } = await withKeys([
      Gateway.mount({ url: "http://127.0.0.1:1/mcp", headers }, { isolation: "shared" })
    ])
    expect(await (await hostOf(root, "ada")).tools()).toEqual([])
    expect(logs.join()).toContain("all callers would act as one")
  })
})

describe("an API with an account", () => {
  const document = {
    openapi: "3.1.0",
    info: { title: "Git", version: "1" },
    paths: {
      "/api/v3/user": { get: { operationId: "me", responses: {} } },
      "/make": { post: { operationId: "make", responses: {} } }
    }
  }

  it("sends each caller's token, refreshes one that is refused, and then leads to the link", async () => {
    const github = await service({ expiresIn: 600 })
    const { root } = await withKeys([
      OpenApi.tools(document, { baseUrl: github.url, account: Account.oauth("github", github.oauth) })
    ])
    const me = (name) => callAs(root, keyOf(name), "me")
    for (const name of ["ada", "bob"]) await connectAs(name, await me(name))
    github.tokens.clear()
    expect((await Promise.all([me("ada"), me("bob")])).map((text) => JSON.parse(text).login)).toEqual(["ada", "bob"])
    github.revoke("ada")
    expect([linkIn(await me("ada")), JSON.parse(await me("bob")).login]).toEqual([expect.any(String), "bob"])
  })

  it("hides the token in a response, and does not repeat a request that was redirected to a refusal", async () => {
    const api = await Rest.listen(({ url, headers }, response) =>
      url === "/make"
        ? response.writeHead(303, { location: "/made" }).end()
        : response.writeHead(401).end(`Bad: ${headers.authorization}`)
    )
    const { root } = await withKeys([OpenApi.tools(document, { baseUrl: api.baseUrl, account: Account.secret("api") })])
    await connectAs("ada", await callAs(root, keyOf("ada"), "make"))
    const text = await callAs(root, keyOf("ada"), "make")
    expect([text.includes("HTTP 401"), text.includes("secret-of"), api.seen.map(({ url }) => url)]).toEqual([
      true,
      false,
      ["/make", "/made"]
    ])
  })
})
