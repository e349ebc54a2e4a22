/** What holds for each way in which the command or `Cli.run` serves. */
import { writeFileSync } from "node:fs"
import { describe, expect, it, vi } from "vitest"
import { connectClient, httpClients } from "../../support/clients.ts"
import { documentOf } from "../../support/documents.ts"
import { makeFolder } from "../../support/folder.ts"
import { post, postStateless } from "../../support/http.ts"
import { bearer } from "../../support/issuer.ts"
import { bin, startHttp, startStdio } from "../../support/process.ts"
import { runToEnd } from "../../support/programs.ts"
import { listen } from "../../support/restApi.ts"
import { call, eventually, initialize, stateless, textOf } from "../../support/wire.ts"

vi.setConfig({ testTimeout: 60_000 })

const [adaKey, bobKey] = ["a".repeat(16), "b".repeat(16)]
const env = { SLUICE_MCP_API_KEYS: `ada=${adaKey},bob=${bobKey}` }

const folderWith = (options = "", more = "") =>
  makeFolder({
    "api.json": JSON.stringify(documentOf({ "/": { get: {} } })),
    "program.mjs": `import * as Cli from "sluice-mcp/Cli"
      import * as module from "./module.mjs"
      Cli.run(module.default, module.services)`,
    "module.mjs": `import * as Effect from "effect/Effect"
      import * as Logger from "effect/Logger"
      import * as Auth from "sluice-mcp/Auth"
      import * as Tool from "sluice-mcp/Tool"
      const who = Tool.make("who", { execute: (_, { caller }) => caller ?? "anonymous" })
      const reasons = [new Error("lost\\nforged"), undefined, Object.create(null)]
      const stray = Tool.make("stray", { execute: () => (reasons.forEach((each) => Promise.reject(each)), "done") })
      export default { name: "mine", items: [who, stray], ${options} }
      ${more}`
  }).cwd

const own = [
  ["a module", [bin, "module.mjs"]],
  ["--watch", [bin, "--watch", "module.mjs"]],
  ["Cli.run", ["program.mjs"]]
]
const all = [
  ...own,
  ["the demo", [bin]],
  ["proxy", [bin, "proxy", "--config", "hosts.json"]],
  ["openapi", [bin, "openapi", "api.json"]]
]

describe.each(all)("%s over HTTP", (_, args) => {
  const folder = () => {
    const cwd = folderWith()
    writeFileSync(
      `${cwd}/hosts.json`,
      JSON.stringify({ mcpServers: { a: { command: process.execPath, args: [bin] } } })
    )
    return cwd
  }

  it("requires the keys of SLUICE_MCP_API_KEYS", async () => {
    const { root } = await startHttp(args, { cwd: folder(), env })
    const statusesWith = async (headers) => {
      const responses = [await post(`${root}/mcp`, initialize(), headers), await fetch(`${root}/sse`, { headers })]
      await responses[1].body.cancel()
      return responses.map(({ status }) => status)
    }
    expect(await statusesWith({})).toEqual([401, 401])
    expect(await statusesWith(bearer("wrong"))).toEqual([401, 401])
    expect(await statusesWith(bearer(bobKey))).toEqual([200, 200])
  })

  // The port is taken on loopback, so on Linux a server that passes the check fails to bind, and nothing is exposed.
  it.runIf(process.platform === "linux").each([
    [[], {}, "--no-auth"],
    [["--no-auth"], {}, "is already in use"],
    [["--no-auth"], env, "--no-auth cannot go with SLUICE_MCP_API_KEYS"],
    [[], { SLUICE_MCP_API_KEYS: " " }, "SLUICE_MCP_API_KEYS holds no key"]
  ])("does not start beyond loopback with %j and %j", async (flags, variables, message) => {
    const address = `0.0.0.0:${new URL((await listen()).baseUrl).port}`
    const line = [args, "-t", "sse", "--address", address, flags].flat()
    const { code, stderr } = await runToEnd(line, [], { cwd: folder(), env: variables })
    expect([code > 0, stderr]).toEqual([true, expect.stringContaining(message)])
  })
})

describe("SLUICE_MCP_API_KEYS", () => {
  it("names two callers at once for each client, and overrides Auth.none", async () => {
    const { root } = await startHttp(["program.mjs"], { cwd: folderWith("auth: Auth.none"), env })
    for (const kind of httpClients) {
      const as = async (key) => (await (await connectClient(kind, { root, headers: bearer(key) })).call("who")).content
      expect(await Promise.all([as(adaKey), as(bobKey)])).toMatchObject([[{ text: "ada" }], [{ text: "bob" }]])
    }
    expect((await postStateless(root, call(1, "who"))).status).toBe(401)
  })

  it("is checked before the server's own caller", async () => {
    const { root } = await startHttp([bin, "module.mjs"], { cwd: folderWith('caller: Effect.succeed("eve")'), env })
    expect((await postStateless(root, call(1, "who"))).status).toBe(401)
    expect(textOf(await (await postStateless(root, call(1, "who"), { headers: bearer(adaKey) })).json())).toBe("eve")
  })

  it.each([
    [[], env, "unset the variable"],
    [["--no-auth"], {}, "remove the flag"]
  ])("and --no-auth never replace the server's own auth: %j", async (flags, variables, mend) => {
    const cwd = folderWith('auth: Auth.apiKeys({ keys: { k: { caller: "eve" } } })')
    const line = ["program.mjs", "-t", "http", "--address", "127.0.0.1:0", ...flags]
    expect(await runToEnd(line, [], { cwd, env: variables })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(mend)
    })
  })

  it("is ignored on stdio", async () => {
    const server = startStdio(["program.mjs"], { cwd: folderWith(), env: { SLUICE_MCP_API_KEYS: "" } })
    expect(textOf(await server.ask(stateless(call(1, "who"))))).toBe("anonymous")
  })
})

it("keeps a host from the environment on loopback too, when the flag gives only a port", async () => {
  const options = { cwd: folderWith("host: process.env.HOST"), env: { HOST: "0.0.0.0" } }
  const { port } = new URL((await listen()).baseUrl)
  const { code, stderr } = await runToEnd(["program.mjs", "-t", "http", "--address", port], [], options)
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^mine: The address 0\.0\.0\.0:\d+ is not loopback.*\n$/)])
})

describe.each(own)("an unhandled rejection under %s", (_, args) => {
  const entriesIn = ({ stderr }) => stderr.split("\n").filter((line) => line.includes("rejected with no handler"))

  it("is logged once on one line, also while the module loads, and stdio goes on", async () => {
    const server = startStdio(args, { cwd: folderWith("", 'Promise.reject(new Error("early"))') })
    expect(textOf(await server.ask(stateless(call(1, "stray"))))).toBe("done")
    await eventually(() => entriesIn(server).length >= 4)
    expect(textOf(await server.ask(stateless(call(2, "who"))))).toBe("anonymous")
    expect(entriesIn(server)).toHaveLength(4)
    expect(entriesIn(server).slice(0, 2)).toEqual([
      expect.stringContaining("early"),
      expect.stringContaining(String.raw`lost\nforged`)
    ])
    server.child.stdin.end()
    expect(await server.exited).toBe(0)
  })

  it("goes to the application's logger, and HTTP goes on", async () => {
    const services =
      "export const services = Logger.layer([Logger.make(({ message }) => console.error(`own ${message}`))])"
    const server = await startHttp(args, { cwd: folderWith("", services) })
    await postStateless(server.root, call(1, "stray"))
    await eventually(() => entriesIn(server).length === 3)
    expect(entriesIn(server)[0]).toMatch(/^own .*lost/)
    expect(textOf(await (await postStateless(server.root, call(2, "who"))).json())).toBe("anonymous")
  })
})

it.each([...own, ["openapi", [bin, "openapi", "api.json"]], ["proxy", [bin, "proxy", "--url", "http://127.0.0.1:1"]]])(
  "--memory sets limits.memory under %s",
  async (_, args) => {
    const program = startStdio(args.concat("--memory", "1MiB"), { cwd: folderWith("limits: { memory: 2 ** 30 }") })
    await eventually(() => /limits\.memory.*must be at least 8388608/.test(program.stderr))
  }
)
