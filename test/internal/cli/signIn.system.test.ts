/** The command signs in by itself, and a server on stdio lets its user connect accounts. */
import { execFile } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { describe, expect, it } from "vitest"
import { Unauthorized } from "../../../src/Errors.ts"
import * as Tool from "../../../src/Tool.ts"
import { keysAuth, withKeys } from "../../support/accounts.ts"
import { connectClient, stdioClients } from "../../support/clients.ts"
import { clock } from "../../support/clock.ts"
import { isRunning } from "../../support/gateway.ts"
import { filesIn, linkIn, loginTools, service, stateFolder, storedIn, User, withLogin } from "../../support/login.ts"
import { loginProgram } from "../../support/loginNodes.ts"
import { bin, fromRoot, start, startHttp, startStdio } from "../../support/process.ts"
import { call, eventually, request, stateless, textOf } from "../../support/wire.ts"

/** A machine with a state folder of its own, and a browser whose user says yes. */
const machine = (more = {}) => {
  const [state, BROWSER_LOG] = [stateFolder(), join(stateFolder(), "tabs")]
  const BROWSER = `"${process.execPath}" "${fromRoot("test/fixtures/user.mjs")}" %s`
  const env = { ...process.env, SLUICE_MCP_STATE_DIR: state, BROWSER, BROWSER_LOG, ...more }
  const run = (...args) =>
    new Promise((resolve) =>
      execFile(process.execPath, [bin, ...args], { env }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout: stdout.trim(), stderr })
      )
    )
  const tabs = () => (existsSync(BROWSER_LOG) ? readFileSync(BROWSER_LOG, "utf8").trim().split("\n").length : 0)
  return { state, env, run, tabs }
}

const server = async () => {
  const served = await withLogin({ scopes: ["read"], allow: (_, caller) => ({ caller, scopes: ["read", "write"] }) })
  return { ...served, url: `${served.root}/mcp` }
}

describe("list and call", () => {
  it("sign in once, step up a scope, and sign out", async () => {
    const [{ url }, { run, tabs, state }] = [await server(), machine()]
    expect(await run("list", "--url", url)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("whoami"),
      stderr: expect.stringContaining("Sign in to")
    })
    expect([await run("call", "whoami", "--url", url), tabs()]).toEqual([
      { code: 0, stdout: "ada@example.com", stderr: "" },
      1
    ])
    for (let count = 0; count < 2; count++)
      expect([(await run("call", "write", "--url", url)).stdout, tabs()]).toEqual(["written", 2])
    expect(storedIn(state)).not.toContain("127.0.0.1")
    expect((await run("logout", "--url", url)).stdout).toContain("Signed out of")
    expect([(await run("logout", "--url", url)).stdout, (await run("list", "--url", url)).code, tabs()]).toEqual([
      "Nothing was stored.",
      0,
      3
    ])
  })

  it("sign in again if the server has forgotten them, and never send one server's token to another", async () => {
    const [first, second, { run, tabs }] = [await server(), await server(), machine()]
    await run("list", "--url", first.url)
    await first.restart({ stateDir: stateFolder() })
    expect([
      (await run("list", "--url", first.url)).code,
      (await run("list", "--url", second.url)).code,
      tabs()
    ]).toEqual([0, 0, 3])
    expect(second.logs).toEqual([])
  })

  it("fail once if the user says no", async () => {
    const [{ url }, { run, tabs }] = [await server(), machine({ BROWSER_BUTTON: "Deny" })]
    expect([await run("list", "--url", url), tabs()]).toMatchObject([
      { code: 1, stderr: expect.stringMatching(/Signing in to .* failed: .*access_denied/) },
      1
    ])
  })

  it("open no browser with --no-sign-in, with a header of the user's, or for a server that wants a key", async () => {
    const [{ url }, keyed, { run, tabs }] = [
      await server(),
      await withKeys(loginTools, { auth: keysAuth() }),
      machine()
    ]
    expect(await run("list", "--url", url, "--no-sign-in")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Run the command once without --no-sign-in")
    })
    for (const args of [
      [url, "--header", "Authorization: Bearer wrong"],
      [`${keyed.root}/mcp`],
      [`${keyed.root}/mcp`, "--no-sign-in"]
    ]) {
      expect(await run("list", "--url", ...args)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("HTTP 401")
      })
    }
    expect(tabs()).toBe(0)
  })

  it("use and refresh a stored token with --no-sign-in", async () => {
    const [{ url }, { run, tabs }] = [await server(), machine()]
    await run("list", "--url", url)
    await clock.advance(2 * 60 * 60_000)
    const whoami = await run("call", "whoami", "--url", url, "--no-sign-in")
    const write = await run("call", "write", "--url", url, "--no-sign-in")
    expect([whoami.stdout, write.code, tabs()]).toEqual(["ada@example.com", 1, 1])
  })

  it("show a stored token to a server that would also answer a stranger", async () => {
    const [{ url, restart }, { run }] = [await server(), machine()]
    await run("list", "--url", url)
    const caller = Effect.map(HttpServerRequest, ({ headers }) => (headers.authorization ? "a user" : "a stranger"))
    await restart({ auth: undefined, caller })
    expect((await run("call", "whoami", "--url", url)).stdout).toBe("a user")
  })

  it("touch no state for a server that is open", async () => {
    const [{ root }, { run, state }] = [await withKeys(loginTools, { auth: undefined }), machine()]
    await run("logout", "mistyped")
    expect([(await run("list", "--url", `${root}/mcp`)).code, filesIn(state)]).toEqual([0, []])
  })

  it("print the link where there is no browser, and ignore a callback with another state", async () => {
    const [{ url }, { env }] = [await server(), machine({ BROWSER: "/no/such/browser; touch never" })]
    const program = start([bin, "list", "--url", url], { env })
    const link = await eventually(() => /go to (\S+)/.exec(program.stderr)?.[1])
    const back = new URL(link).searchParams.get("redirect_uri")
    expect((await fetch(`${back}?code=planted&state=other`)).status).toBe(404)
    expect((await new User("ada").goThrough(link)).text).toContain("You are signed in")
    expect(await program.exited).toBe(0)
  })
})

describe("proxy", () => {
  it("signs in on stdio, and two of them share the tokens", async () => {
    const [{ url }, { env, tabs }] = [await server(), machine()]
    for (const kind of [stdioClients[0], stdioClients[2]]) {
      const { call } = await connectClient(kind, { args: [bin, "proxy", "--url", url], env })
      expect((await call("whoami")).content[0].text).toBe("ada@example.com")
    }
    expect(tabs()).toBe(1)
  })

  it("opens one tab, however often it tries again after a no", async () => {
    const [{ url }, { env, tabs }] = [await server(), machine({ BROWSER_BUTTON: "Deny" })]
    const proxy = startStdio([bin, "proxy", "--url", url], { env })
    await eventually(() => proxy.stderr.split("It is tried again").length > 3)
    expect(tabs()).toBe(1)
  })

  it("opens no more tabs for a tool that refuses every token", async () => {
    const [{ url, restart }, { env, tabs }] = [await server(), machine()]
    await restart({ items: [...loginTools, Tool.make("never", { handler: () => Effect.fail(new Unauthorized({})) })] })
    const { call } = await connectClient(stdioClients[0], { args: [bin, "proxy", "--url", url], env })
    for (let count = 0; count < 3; count++) {
      await call("never").catch(() => {})
      expect((await call("whoami")).content[0].text).toBe("ada@example.com")
    }
    expect(tabs()).toBe(2)
  })

  it("lends nobody the user's tokens over HTTP", async () => {
    const [{ url }, { env, run, tabs }] = [await server(), machine()]
    await run("list", "--url", url)
    const proxy = await startHttp([bin, "proxy", "--url", url], { env })
    await eventually(() => proxy.stderr.includes("HTTP 401"))
    expect(tabs()).toBe(1)
  })
})

describe("a server on stdio", () => {
  const programOf = (options) => [
    "--input-type=module",
    "-e",
    `import * as Account from "sluice-mcp/Account"
     import * as Cli from "sluice-mcp/Cli"
     import * as Gateway from "sluice-mcp/Gateway"
     const env = async (call) => ({ KEY: await call.token(Account.secret("api")) })
     const args = ["-e", "console.error('pid', process.pid); import(process.argv[1])", ${JSON.stringify(fromRoot("test/fixtures/paged.mjs"))}]
     Cli.run({ ...${JSON.stringify(options)}, items: [Gateway.mount({ command: process.execPath, args, env })] })`
  ]

  it("keeps no key unless it has a name", async () => {
    const { env, state } = machine()
    const program = startStdio(programOf({}), { env })
    await program.ask(stateless(request(1, "tools/list")))
    await eventually(() => program.stderr.includes("needs the server's name"))
    expect(filesIn(state)).toEqual([])
  })

  it("stops the process that has a key when its user disconnects, or logs out", async () => {
    const { env, run } = machine()
    const program = startStdio(programOf({ name: "keyed" }), { env })
    const [ada, ask] = [new User("ada"), (message) => program.ask(stateless(message))]
    const link = linkIn(textOf(await ask(call(1, "connect_api"))))
    await ada.goThrough(link, { secret: "a-key" })
    expect((await ask(request(2, "tools/list"))).result.tools).toContainEqual(
      expect.objectContaining({ name: "repeat" })
    )
    const pid = Number(/pid (\d+)/.exec(program.stderr)[1])
    await ada.press(await ada.open(link.replace(/\?.*/, "")), "Disconnect api")
    await eventually(() => !isRunning(pid))
    await ada.goThrough(link, { secret: "another" })
    expect((await ask(request(3, "tools/list"))).result.tools).toContainEqual(
      expect.objectContaining({ name: "repeat" })
    )
    const second = Number([...program.stderr.matchAll(/pid (\d+)/g)][1][1])
    await run("logout", "keyed")
    await ask(request(4, "tools/list"))
    await eventually(() => !isRunning(second))
  })

  it("serves its pages on loopback, keeps what its user connects, and still ends with its input", async () => {
    const github = await service()
    const { env, run } = machine({ SERVICE: JSON.stringify(github.oauth) })
    const first = startStdio([loginProgram], { env })
    const use = async (program, tool) => textOf(await program.ask(stateless(call(crypto.randomUUID(), tool))))
    const link = linkIn(await use(first, "linear"))
    expect((await new User("eve").open(link.replace(/\?.*/, ""))).status).toBe(403)
    await new User("ada").goThrough(link, { secret: "lin_123" })
    await new User("ada").goThrough(linkIn(await use(first, "github")))
    await first.ask(stateless(request(1, "tools/list")))
    first.child.stdin.end()
    expect(await first.exited).toBe(0)
    const second = startStdio([loginProgram], { env })
    expect([await use(second, "linear"), github.tokens.get(await use(second, "github"))]).toEqual(["lin_123", "ada"])
    expect((await run("logout", "notes")).stdout).toContain("Signed out of")
    expect(await use(second, "linear")).toContain("is not connected")
  })
})
