/** Options that a server accepts, though they cannot do what their author meant. Each earns one warning at start. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describe, expect, it } from "vitest"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import { listen } from "../../support/http.ts"
import { connect } from "../../support/memory.ts"
import { messagesIn, runToEnd } from "../../support/programs.ts"
import { tool } from "../../support/tools.ts"
import { request } from "../../support/wire.ts"

const handler = () => Effect.succeed("ok")
const resource = (options) => Resource.make("r://r", { name: "r", handler, ...options })
const template = (uri, options = {}) => Resource.template(uri, { name: "r", handler, ...options })
const topic = Schema.Struct({ topic: Schema.String })

it.each([
  [
    tool("t", { annotations: { readonlyHint: true } }),
    "t.annotations.readonlyHint is not known; did you mean readOnlyHint?"
  ],
  [tool("t", { annotations: { destructive: false } }), "did you mean destructiveHint?"],
  [tool("t", { annotations: { xyz: 1 } }), "the known ones are title, readOnlyHint"],
  [
    tool("t", { annotations: { readOnlyHint: "true" } }),
    "t.annotations.readOnlyHint must be of type boolean, not string"
  ],
  [tool("t", { rateLimit: { limit: 1, window: 1000, windw: 2 } }), "did you mean window?"],
  [tool("t", { icons: [{ src: "a:b", size: ["48x48"] }] }), "t.icons[0].size is not known; did you mean sizes?"],
  [resource({ cache: { ttl: 1000, scop: "public" } }), "r://r.cache.scop is not known; did you mean scope?"],
  [resource({ cache: { ttl: 1000, scope: "Public" } }), "did you mean public?"],
  [resource({ annotations: { audiance: ["user"] } }), "did you mean audience?"],
  [template("r://{name}", { complete: { nmae: handler, name: handler } }), "r://{name}.complete.nmae is not known"],
  [Prompt.make("p", { input: topic, complete: { topics: handler }, handler }), "did you mean topic?"],
  [template("r://h/{a}{b}"), '"r://h/{a}{b}" cannot always be matched: r://h/01'],
  [template("r://h{/a}{+b}"), "cannot always be matched"]
])("serves an item with a mistake, and warns of it (%#)", async (item, warning) => {
  expect((await connect({ items: [item] })).logs).toEqual([expect.stringContaining(warning)])
})

it("says nothing of options that are right", async () => {
  const items = [
    tool("t", { annotations: { readOnlyHint: true, title: undefined }, icons: [{ src: "a:b", theme: "dark" }] }),
    resource({ cache: { ttl: 1000, scope: "public" }, annotations: { priority: 1 } }),
    template("r://{name}{/path*}{?q}", { complete: { q: handler } }),
    Prompt.make("p", { input: topic, complete: { topic: handler }, handler })
  ]
  expect((await connect({ items, port: 1 })).logs).toEqual([])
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
