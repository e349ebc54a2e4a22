import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Limits from "../../../src/Limits.ts"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import * as Server from "../../../src/Server.ts"
import * as Tool from "../../../src/Tool.ts"
import { connect } from "../../support/memory.ts"
import { setupError, tool } from "../../support/tools.ts"
import { initialize, request, stateless } from "../../support/wire.ts"

const handler = () => Effect.succeed("")
const configOf = async (options) => (await Effect.runPromise(Server.make(options))).config

describe("a server's config", () => {
  it.each([{}, { name: "", version: " \t" }])("has the defaults for %j", async (options) => {
    expect(await configOf(options)).toEqual({
      name: "carbon-collab-mcp",
      version: "0.1.0",
      limits: Limits.defaults,
      listChanged: false,
      logging: false
    })
  })

  it("holds the identity to 320 bytes of JSON", async () => {
    const name = "n".repeat(320 - '{"name":"","version":"1"}'.length)
    expect((await configOf({ name, version: "1" })).name).toBe(name)
    expect((await setupError({ name, version: "10" })).field).toBe("name")
    expect((await setupError({ name: `é${name.slice(1)}`, version: "1" })).field).toBe("name")
  })

  it.each([
    ["instructions", { instructions: "x".repeat(266_240) }],
    ["limits.maxDepth", { limits: { maxDepth: -1 } }],
    ["stateKeys[0]", { stateKeys: ["c2hvcnQ="] }],
    ["version", { version: 1 }],
    ["limits", { limits: null }],
    ["items", { items: tool("t") }],
    ["items", { items: [undefined] }],
    ["middleware", { middleware: [] }],
    ["tools", { tools: [] }],
    ["authentication", { authentication: {} }],
    ["caller", { caller: () => "anyone" }],
    ["t.inputSchema", { items: [tool("t", { inputSchema: {} })] }],
    ["t.visibile", { items: [tool("t", { visibile: Effect.succeed(false) })] }],
    ["t.visible", { items: [tool("t", { visible: false })] }],
    ["t.scopes", { items: [tool("t", { scopes: "admin" })] }],
    ["t.description", { items: [tool("t", { description: 5 })] }],
    ["t", { items: [Tool.make("t")] }],
    ["t", { items: [Tool.make("t", {})] }],
    ["An item", { items: [Tool.make({ name: "t", handler })] }],
    ["An item", { items: [Resource.make({ uri: "r://r", handler })] }],
    ["p.arguments", { items: [Prompt.make("p", { handler, arguments: [] })] }],
    ["r://r.changes", { items: [Resource.make("r://r", { name: "r", handler, changes: handler })] }],
    ["r://{id}.list", { items: [Resource.template("r://{id}", { name: "r", handler, list: [] })] }]
  ])("names a wrong %s", async (field, options) => {
    expect(await setupError(options)).toMatchObject({ _tag: "InvalidConfig", field })
  })
})

describe("capabilities", () => {
  const prompt = Prompt.make("p", { handler: () => Effect.succeed("hello") })

  it.each([
    ["tools alone", { items: [tool("t")] }, { tools: {} }],
    ["prompts alone", { items: [prompt] }, { prompts: {} }],
    ["a list that may change", { listChanged: true }, { tools: { listChanged: true } }],
    ["logging", { items: [tool("t")], logging: true }, { tools: {}, logging: {} }]
  ])("follow what is offered: %s", async (_, options, capabilities) => {
    const { ask } = await connect(options)
    expect((await ask(stateless(request(1, "server/discover")))).result.capabilities).toEqual(capabilities)
    expect((await ask(initialize())).result.capabilities).toEqual(capabilities)
  })
})
