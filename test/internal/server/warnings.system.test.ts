/** Options that a server accepts, though they cannot do what their author meant. Each earns one warning at start. */
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import { listen } from "../../support/http.ts"
import { connect } from "../../support/memory.ts"
import { messagesIn, runToEnd } from "../../support/programs.ts"
import { tool } from "../../support/tools.ts"
import { request } from "../../support/wire.ts"

const handler = () => Effect.succeed("ok")
const template = (uri) => Resource.template(uri, { name: "r", handler })

it.each([
  [template("r://h/{a}{b}"), '"r://h/{a}{b}" cannot always be matched: r://h/01'],
  [template("r://h{/a}{+b}"), "cannot always be matched"]
])("serves an item with a mistake, and warns of it (%#)", async (item, warning) => {
  expect((await connect({ items: [item] })).logs).toEqual([expect.stringContaining(warning)])
})

it.each([
  ["tools", "tools/list", (name, options) => tool(name, options)],
  ["prompts", "prompts/list", (name, options) => Prompt.make(name, { handler, ...options })],
  ["resources", "resources/list", (name, options) => Resource.make(`r://${name}`, { name, handler, ...options })]
])("warns once when the list of %s pages, and not when it just fits", async (kind, method, make) => {
  const items = Array.from({ length: 700 }, (_, index) => make(`n${index}`, { description: "x".repeat(450) }))
  const paged = await connect({ items })
  const { length } = (await paged.ask(request(1, method))).result[kind]
  expect(paged.logs).toEqual([expect.stringContaining(`Only the first ${length} ${kind} fit one reply`)])
  expect((await connect({ items: items.slice(0, length) })).logs).toEqual([])
})

it.each([
  [{ onEnd: "exit" }, "Http.run ignores onEnd, which is an option of Server.runStdio"],
  [{ allowedHosts: ["*example.com"] }, 'allowedHosts has "*example.com", which matches nothing'],
  [{ allowedHosts: [".example.com"] }, "which matches nothing"],
  [{ allowedHosts: ["a.com, b.com"] }, "which matches nothing"],
  [{ allowedOrigins: ["https://app-*.example.com"] }, "which matches nothing"]
])("listens with %j, and warns", async (options, warning) => {
  expect((await listen(options)).logs).toEqual([expect.stringContaining(warning)])
})

describe("a program", () => {
  const run = (code, messages = []) => {
    const imports = `import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
      import { Server } from "sluice-mcp"; import * as Cli from "sluice-mcp/Cli"; import * as Http from "sluice-mcp/Http"`
    return runToEnd(["--input-type=module", "-e", `${imports}\n${code}`], messages)
  }

  it("serves stdio with an option of HTTP, and warns on stderr", async () => {
    const code = "Server.runStdio({ port: 80 }).pipe(Server.launch, NodeRuntime.runMain)"
    const { stdout, stderr } = await run(code, [request(1, "ping")])
    expect(messagesIn(stdout)).toEqual([{ jsonrpc: "2.0", id: 1, result: {} }])
    expect(stderr).toContain("Server.runStdio ignores port, which is an option of Http.run")
  })

  it.each([
    "Cli.run({ port: 80, allowedHosts: ['a'] })",
    "Http.run({}); Server.runStdio({}).pipe(Server.launch, NodeRuntime.runMain)"
  ])("that may use either transport gets no warning: %s", async (code) => {
    expect(await run(code)).toEqual({ code: 0, stdout: "", stderr: "" })
  })

  it.each([
    ["Server.runStdio", "Server.runStdio({})"],
    ["Server.runStdio", "Server.launch(Server.runStdio({}))"],
    ["Http.run", "Http.run({})"]
  ])("that never starts its server is told how to (%#)", async (runner, code) => {
    const { stdout, stderr } = await run(code)
    expect(stdout).toBe("")
    expect(stderr).toContain(`${runner}(options).pipe(Server.launch, NodeRuntime.runMain)`)
  })
})
