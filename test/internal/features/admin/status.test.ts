import { once } from "node:events"
import * as Effect from "effect/Effect"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Account from "../../../../src/Account.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { maxRefusals } from "../../../../src/internal/features/admin/refusals.ts"
import * as OpenApi from "../../../../src/OpenApi.ts"
import * as Tool from "../../../../src/Tool.ts"
import { personalServer } from "../../../fixtures/upstream-personal.mjs"
import { keyOf, keysAuth } from "../../../support/accounts.ts"
import { administered, crashing } from "../../../support/admin.ts"
import { clock } from "../../../support/clock.ts"
import { makeFolder } from "../../../support/folder.ts"
import { byHeader, older } from "../../../support/gateway.ts"
import { listen, post } from "../../../support/http.ts"
import { bind } from "../../../support/process.ts"
import * as Rest from "../../../support/restApi.ts"
import { eventually } from "../../../support/wire.ts"

const hello = Tool.make("hello", { execute: () => "Hello" })
const healthOf = async (root: string) => {
  const response = await fetch(`${root}/health`)
  return [response.status, await response.json()]
}
const [ok, degraded] = [
  [200, { status: "ok" }],
  [503, { status: "degraded" }]
]

describe("a command", () => {
  it("has a call that got no process counted as failed", async () => {
    const items = [Gateway.mount(older(), { name: "files", maxProcesses: 1 })]
    const { call, becomes } = await administered({ items, caller: byHeader })
    for (const caller of ["ada", "bob", "bob"]) await call("seen", {}, { "x-caller": caller })
    expect(await becomes("files", "up")).toMatchObject({ calls: 3, failures: 2 })
  })

  it("has the parts of its secrets hidden, on the page and in the log", async () => {
    const env = {
      PRIVATE_KEY: "BEGIN\nhidden-line-one\nhidden-line-two",
      DATABASE_URL: "pg://ada:hidden%40word@db/main"
    }
    const text =
      '[env.PRIVATE_KEY, decodeURIComponent(new URL(env.DATABASE_URL).password), argv[1].split("/")[3]].join(" ")'
    const target = crashing(text, env, ["https://example.com/hidden-0123-4567-89ab/mcp"])
    const { becomes, logs } = await administered({ items: [Gateway.mount(target, { name: "db" })] })
    const shown = [JSON.stringify(await becomes("db", "down")), logs.join("\n")]
    expect(shown.map((each) => [/Error: .*redacted/s.test(each), /hidden/.test(each)])).toEqual([
      [true, false],
      [true, false]
    ])
  })

  it("has the tools that pins keep back counted apart", async () => {
    const pins = `${makeFolder().cwd}/pins.json`
    const { call, status, metrics, url } = await administered({
      items: [Gateway.mount(older(), { name: "files", pins })]
    })
    await call("grow", { name: "extra" })
    await eventually(async () => (await status()).upstreams[0].withheld === 1)
    expect((await status()).upstreams[0].tools).toBe(14)
    expect(await (await fetch(url)).text()).toContain("1 of its definitions is withheld")
    expect(await metrics()).toContain('mcp_upstream_withheld{upstream="files"} 1')
  })

  it("has its tools, calls, failures and restarts counted", async () => {
    const { call, becomes } = await administered({ items: [Gateway.mount(older(), { name: "files" })] })
    expect(await becomes("files", "up")).not.toHaveProperty("latency")
    await call("seen")
    await call("give", { result: { content: [], isError: true } })
    await call("give", { error: { code: 7, message: "private" } })
    await call("unknown")
    const before = await becomes("files", "up")
    expect(before).toMatchObject({ kind: "command", tools: 14, calls: 3, failures: 2, restarts: 0 })
    expect([before.lastError, before.latency.p95 >= before.latency.mean]).toEqual([undefined, true])
    await call("crash")
    await call("seen")
    expect(await becomes("files", "up")).toMatchObject({
      calls: 5,
      failures: 3,
      restarts: 1,
      lastError: { message: expect.stringMatching(/^has stopped: .* exited with code 3$/) }
    })
  })

  it("that is down comes first, with its exit code and the line that says why", async () => {
    const items = [
      Gateway.mount(older(), { name: "files" }),
      Gateway.mount(crashing('"DATABASE_URL " + "is not set"'), { name: "db" }),
      Gateway.mount({ command: "sluice-no-such-program" })
    ]
    const { status, becomes } = await administered({ items })
    await becomes("files", "up")
    const { lastError } = await becomes("db", "down")
    expect(lastError.message).toMatch(/^did not start: .* exited with code 1$/)
    expect(lastError.stderr.at(-1)).toBe("Error: DATABASE_URL is not set")
    const { upstreams } = await status()
    expect(upstreams.map(({ name }) => name)).toEqual(["db", "sluice-no-such-program", "files"])
    expect(upstreams[1].lastError.message).toContain("not found")
  })

  it("shows none of its variables and no secret argument, however it prints them", async () => {
    const env = { DSN: "postgres://ada:hidden-1@db/main", REGION: "hidden/2", PIN: "93", DEBUG: "1" }
    const args = ["--token", "hidden-3", "--api-key=hidden-4", "https://a.example/?key=hidden-5", "/srv"]
    const printed = `[env.DSN, encodeURIComponent(env.REGION), env.PIN, env.DEBUG, ...argv.slice(1), "Bearer " + "6".repeat(20)].join(" ")`
    const { becomes } = await administered({ items: [Gateway.mount(crashing(printed, env, args), { name: "db" })] })
    const { lastError } = await becomes("db", "down")
    expect(lastError.stderr.at(-1).replaceAll(/.redacted./g, "#")).toBe(
      "Error: # # # 1 --token # --api-key=# https://a.example/?key=# /srv Bearer #"
    )
  })

  it("is up while one caller's process is, and shows nothing of that caller's variables", async () => {
    const program = `if (process.env.KEY.endsWith("bob")) throw process.env.KEY + " is wrong"; import(${JSON.stringify(older().args[0])})`
    const target = { ...older(), args: ["-e", program], env: (call) => ({ KEY: `hidden-of-${call.caller}` }) }
    const { call, becomes, root } = await administered({
      items: [Gateway.mount(target, { name: "mail" })],
      caller: byHeader
    })
    await becomes("mail", "idle")
    await call("seen", {}, { "x-caller": "bob" })
    expect((await becomes("mail", "down")).lastError.stderr).toContain("[redacted] is wrong")
    expect(await healthOf(root)).toEqual(ok)
    await call("seen", {}, { "x-caller": "ada" })
    expect(await becomes("mail", "up")).toMatchObject({ tools: 14, instances: { up: 1, down: 1 } })
  })
})

describe("a URL", () => {
  it.each(["2025-11-25", "2026-07-28"])("of %s is seen to go and to return, with no call", async (revision) => {
    const upstream = personalServer(revision)
    const port = await bind(upstream)
    const stop = () => upstream.close().closeAllConnections()
    onTestFinished(stop)
    const url = `http://127.0.0.1:${port}/mcp`
    const { becomes, root } = await administered({ items: [Gateway.mount({ url }, { name: "crm" })] })
    await becomes("crm", "up")
    stop()
    await clock.advance(5000)
    expect((await becomes("crm", "down")).lastError.message).toContain(`connection to http://127.0.0.1:${port} failed`)
    expect(await healthOf(root)).toEqual(degraded)
    await once(upstream.listen(port, "127.0.0.1"), "listening")
    await clock.advance(5000)
    await eventually(async () => (await healthOf(root))[0] === 200)
  })

  it("is down once it refuses every request", async () => {
    const upstream = personalServer("2026-07-28")
    const url = `http://127.0.0.1:${await bind(upstream)}/mcp`
    onTestFinished(() => upstream.close().closeAllConnections())
    const { becomes } = await administered({ items: [Gateway.mount({ url }, { name: "crm" })] })
    await becomes("crm", "up")
    upstream.removeAllListeners("request").on("request", (_, response) => response.writeHead(403).end())
    await clock.advance(5000)
    expect((await becomes("crm", "down")).lastError.message).toContain("403")
  })

  it("is asked once in five seconds, however often the status is read", async () => {
    const upstream = personalServer("2026-07-28")
    const url = `http://127.0.0.1:${await bind(upstream)}/mcp`
    onTestFinished(() => upstream.close().closeAllConnections())
    const { call, root, status } = await administered({ items: [Gateway.mount({ url })] })
    clock.stop()
    await call("peek")
    let asked = 0
    upstream.on("request", ({ headers }) => (asked += Number(headers["mcp-method"] === "server/discover")))
    await clock.advance(5000)
    for (let round = 0; round < 3; round++) await Promise.all([status(), healthOf(root), status()])
    expect(asked).toBe(1)
  })

  it("shows no header, path or query that it repeats", async () => {
    const { baseUrl } = await Rest.listen(({ url, headers }, response) => {
      const message = `${url} ${headers.authorization.slice(7)}`
      response.writeHead(500).end(JSON.stringify({ jsonrpc: "2.0", id: null, error: { code: 1, message } }))
    })
    const target = { url: `${baseUrl}/hidden-in-the-path?t=hidden-2`, headers: { authorization: "Bearer hidden-3" } }
    const { becomes } = await administered({ items: [Gateway.mount(target, { name: "crm" })] })
    expect((await becomes("crm", "down")).lastError.message).toMatch(/"\/.redacted.\?t=.redacted. .redacted."/)
  })
})

it("knows a REST API by its calls, and shows no response", async () => {
  let status = 200
  const api = await Rest.listen((_, response) => response.writeHead(status).end("private"))
  const items = [OpenApi.tools(Rest.documentOf({ make: {}, drop: {} }), { baseUrl: api.baseUrl, name: "git" })]
  const { call, becomes } = await administered({ items })
  expect(await becomes("git", "idle")).toMatchObject({ kind: "api", tools: 2, calls: 0 })
  status = 404
  await call("make")
  expect(await becomes("git", "up")).not.toHaveProperty("lastError")
  status = 503
  await call("make")
  expect((await becomes("git", "down")).lastError.message).toBe("The API answered with HTTP 503")
  status = 200
  await call("drop")
  expect(await becomes("git", "up")).toMatchObject({ calls: 3, failures: 2 })
  await api.close()
  await call("make")
  expect((await becomes("git", "down")).lastError.message).toMatch(/^The (?:API refused|connection to the API)/)
})

describe("the latest refusals", () => {
  it("name the caller of one that never reached a handler", async () => {
    const { root, status } = await administered({ items: [hello], auth: keysAuth() })
    await post(`${root}/mcp`, "{", { "x-api-key": keyOf("ada") })
    expect((await status()).refusals).toMatchObject([{ caller: "ada" }])
  })

  it("say who was denied what, with no key and no argument", async () => {
    const access = ({ caller }) => (caller === "ada" ? "allow" : "deny")
    const { call, status } = await administered({ items: [hello], auth: keysAuth(), access })
    await call("hello", {}, { "x-api-key": keyOf("ada") })
    await call("hello")
    await call("hello", {}, { "x-api-key": "a-private-key" })
    await call("private", {}, { "x-api-key": keyOf("ada") })
    for (const _ of [1, 2]) await call("hello", { text: "private" }, { "x-api-key": keyOf("bob") })
    const { refusals } = await status()
    expect(refusals).toMatchObject([
      { error: "Denied", request: "tools/call hello", caller: "bob", count: 2 },
      { error: "InvalidParams", request: "tools/call", caller: "ada", count: 1 },
      { error: "TokenRefused", reason: expect.stringContaining("is not valid") }
    ])
    expect(JSON.stringify(refusals)).not.toContain("private")
  })

  it("are bounded", async () => {
    const { call, status } = await administered({ items: [hello], caller: byHeader })
    for (let caller = 0; caller <= maxRefusals; caller++) await call("no", {}, { "x-caller": `user ${caller}` })
    const callers = (await status()).refusals.map(({ caller }) => caller)
    expect([callers.length, callers[0], callers.at(-1)]).toEqual([maxRefusals, `user ${maxRefusals}`, "user 1"])
  })
})

describe("/health", () => {
  const missing = () => Gateway.mount({ command: "sluice-no-such-program" })
  const mail = { ...older(), env: async (call) => ({ KEY: await call.token(Account.secret("mail")) }) }

  it.each([
    ["only the tools of extensions", () => [], degraded],
    ["a tool of its own", () => [hello], ok],
    ["an API", () => [OpenApi.tools(Rest.documentOf({ make: {} }), { baseUrl: "https://api.example" })], ok],
    ["an upstream that waits for a user's account", () => [Gateway.mount(mail)], ok]
  ])("with a dead upstream and %s", async (_, more, health) => {
    const { root } = await listen({ items: [missing(), ...more()], paging: true, toolSearch: true, auth: keysAuth() })
    expect(await healthOf(root)).toEqual(health)
  })

  it("is degraded until one upstream is up, and once that is removed", async () => {
    const files = Gateway.mount(older())
    const { root, server } = await listen({ items: [missing()], listChanged: true })
    expect(await healthOf(root)).toEqual(degraded)
    await Effect.runPromise(server.registry.register(files))
    await eventually(async () => (await healthOf(root))[0] === 200)
    await Effect.runPromise(server.registry.remove(files))
    expect(await healthOf(root)).toEqual(degraded)
  })
})
