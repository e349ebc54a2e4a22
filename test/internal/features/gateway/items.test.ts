import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import { clients, connectClient } from "../../../support/clients.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { maxInstructionsLength } from "../../../../src/internal/features/gateway/mounts.ts"
import * as Limits from "../../../../src/Limits.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Server from "../../../../src/Server.ts"
import * as Auth from "../../../../src/Auth.ts"
import { newer, older, serving, through } from "../../../support/gateway.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { eras } from "../../../support/peer.ts"
import { call, request, textOf } from "../../../support/wire.ts"

const extra = { future: { a: [1] }, _meta: { ui: { resourceUri: "ui://page" } }, title: "T", icons: [{ src: "x:y" }] }
const inputSchema = { type: "object", properties: { n: { type: "integer", pattern: "(" } }, $ref: "#/nowhere" }
const defines = {
  tools: [{ name: "odd name/1", inputSchema, outputSchema: { type: "object", required: ["z"] }, ...extra }],
  prompts: [{ name: "review", arguments: [{ name: "code", future: 1 }], ...extra }],
  resources: [
    { uri: "notes://one", name: "one", ...extra },
    { uri: "relative/path", name: "two" }
  ],
  resourceTemplates: [
    { uriTemplate: "notes://by/{id}", name: "by", ...extra },
    { uriTemplate: "bad://{", name: "bad" }
  ]
}
const readText = async (peer, uri) => {
  const { result, error } = await peer.request("resources/read", { uri })
  return result?.contents[0].text ?? error.code
}

describe.each(eras)("for a client of %s", (revision) => {
  const notFound = revision === "2026-07-28" ? -32602 : -32002

  test("definitions, arguments, results and errors pass as they are", async () => {
    const peer = await through(revision, older(defines))
    expect((await peer.list("tools")).at(-1)).toEqual(defines.tools[0])
    for (const kind of ["prompts", "resources", "resourceTemplates"])
      expect(await peer.list(kind)).toEqual(defines[kind])
    expect(peer.offers.extensions).toBeUndefined()

    const args = { n: "5", blank: "", nothing: null }
    const sent = await peer.call("odd name/1", args, { future: 1, _meta: { "x/y": 1 } })
    expect(JSON.parse(textOf(sent))).toEqual({ name: "odd name/1", arguments: args, future: 1, _meta: { "x/y": 1 } })
    const result = { content: [{ type: "future" }], structuredContent: { a: 1 }, isError: true, _meta: { a: 1 }, b: 2 }
    expect((await peer.call("give", { result })).result).toMatchObject(result)
    const error = { code: 7, message: "No", data: [1] }
    expect((await peer.call("give", { error })).error).toEqual(error)
    const got = await peer.request("prompts/get", { name: "review", arguments: { code: "" } })
    expect(JSON.parse(got.result.messages[0].content.text)).toEqual({ name: "review", arguments: { code: "" } })
  })

  test("any resource of a lone upstream can be read, after the server's own", async () => {
    const own = Resource.template("own://{id}", { name: "own", execute: () => "own" })
    const peer = await serving(revision, [Gateway.mount(older(defines))], { listChanged: true })
    await peer.list("resources")
    await Effect.runPromise(peer.server.registry.register(own))
    const uris = ["notes://one", "relative/path", "notes://by/7", "other://x", "own://1", "notes://missing"]
    const texts = await Promise.all(uris.map((uri) => readText(peer, uri)))
    expect(texts).toEqual(["older", "older", "older", "older", "own", notFound])
  })

  test("with several upstreams, a URI goes only to the one whose result has named it", async () => {
    const items = ["a", "b"].map((NAME) => Gateway.mount(older({}, { NAME }), { prefix: `${NAME}_` }))
    const peer = await serving(revision, items)
    expect(await readText(peer, "made://1")).toBe(notFound)
    await peer.call("b_give", { result: { content: [{ type: "resource_link", uri: "made://1", name: "n" }] } })
    expect(await readText(peer, "made://1")).toBe("b")
    expect((await peer.request("server/discover")).result.instructions).toMatch(
      /a_:\nUse a well\.\n\n.*b_:\nUse b well\.$/
    )
  })

  test("completion is the upstream's, under its own names", async () => {
    const peer = await through(revision, older(defines), { prefix: "up_" })
    const params = { argument: { name: "code", value: "a" }, context: { arguments: { b: "c" } } }
    const complete = async (ref) => (await peer.request("completion/complete", { ref, ...params })).result.completion
    const { values, ...rest } = await complete({ type: "ref/prompt", name: "up_review" })
    expect(JSON.parse(values[0])).toEqual({ ref: { type: "ref/prompt", name: "review" }, ...params })
    expect(rest).toEqual({ total: 500, hasMore: true })
    expect((await complete({ type: "ref/resource", uri: "notes://by/{id}" })).values[0]).toContain("notes://by/{id}")
  })
})

test("a definition is mended only where a client would refuse the whole list", async () => {
  const tools = [
    { name: "bare", description: null, annotations: { readOnlyHint: "true", title: "Bare" }, icons: [{}] },
    { name: "loose", inputSchema: { properties: { b: true } }, icons: [{ src: "a.png", sizes: "48x48" }] },
    { title: "no name" }
  ]
  const peer = await through("2026-07-28", older({ tools }))
  expect((await peer.list("tools")).slice(-2)).toEqual([
    { name: "bare", inputSchema: { type: "object" }, annotations: { title: "Bare" } },
    { name: "loose", inputSchema: { type: "object", properties: { b: {} } }, icons: [{ src: "a.png" }] }
  ])
})

test.each([clients[3], clients[5]])("$name takes the list, whatever an outputSchema is", async (kind) => {
  const schemas = {
    dangling: { properties: { a: { $ref: "#/$defs/Gone" } } },
    remote: { properties: { a: { $ref: "https://example.invalid/a.json" } } },
    type: { properties: { a: { type: "int" } } },
    pattern: { properties: { a: { pattern: "(?P<name>a)" } } },
    sound: { properties: { a: { $ref: "#/$defs/A" } }, $defs: { A: { type: "string" } } }
  }
  const tools = Object.entries(schemas).map(([name, schema]) => ({ name, outputSchema: { type: "object", ...schema } }))
  const { root, logs } = await listen({ items: [Gateway.mount(older({ tools }))] })
  const { client, call } = await connectClient(kind, { root })
  const listed = (await client.listTools()).tools.slice(-tools.length)
  expect(listed.map(({ name, outputSchema }) => [name, outputSchema !== undefined])).toEqual(
    tools.map(({ name }) => [name, name === "sound"])
  )
  expect((await call("dangling")).isError).toBeFalsy()
  expect(logs.filter((line) => line.includes("The outputSchema of"))).toHaveLength(4)
})

test.each([
  [{ execution: { taskSupport: "required" } }, "runs only as a task"],
  [{ inputSchema: { properties: { a: { type: "array", "x-mcp-header": "A" } } } }, "x-mcp-header"],
  [{ inputSchema: { properties: { a: { type: "string", "x-mcp-header": "A B" } } } }, "x-mcp-header"]
])("a tool with %j is left out, and named in the log", async (definition, why) => {
  const tools = [
    { name: "odd", ...definition },
    { name: "fine", execution: { taskSupport: "optional" } }
  ]
  const peer = await through("2026-07-28", older({ tools }))
  expect((await peer.names()).slice(-2)).toEqual(["impatient", "fine"])
  expect((await peer.call("odd")).error.message).toContain("Unknown tool")
  expect(peer.logs.filter((line) => line.includes('"odd"') && line.includes(why))).toHaveLength(1)
})

test("an output that is no object is wrapped for an older client, and left out for the oldest", async () => {
  const listed = async (peer) => (await peer.list("tools")).find(({ name }) => name === "numbers").outputSchema
  const peer = await through("2025-06-18", newer())
  expect(await listed(peer)).toMatchObject({ type: "object", properties: { result: { type: "array" } } })
  expect((await peer.call("numbers")).result.structuredContent).toEqual({ result: [1] })
  expect(await listed(await through("2024-11-05", newer()))).toBeUndefined()
})

test("with a prefix, every name is one that hosts take, and none takes another's place", async () => {
  const given = ["a b", "a/b", "a_b", "tea 🍵", "x".repeat(61), "x".repeat(73), "x".repeat(74), "x".repeat(200)]
  const peer = await through("2025-11-25", older({ tools: given.map((name) => ({ name })) }), { prefix: "up_" })
  const names = (await peer.names()).slice(-given.length)
  expect(names.slice(2, 4)).toEqual(["up_a_b", "up_tea__"])
  for (const name of names) expect(name).toMatch(/^up_\w{1,61}$/)
  expect(names[4]).toBe(`up_${given[4]}`)
  const reversed = older({ tools: given.toReversed().map((name) => ({ name })) })
  expect((await (await through("2025-11-25", reversed, { prefix: "up_" })).names()).slice(-given.length)).toEqual(
    names.toReversed()
  )
  expect(await Promise.all(names.map(async (name) => (await peer.value(name)).name))).toEqual(given)
})

test("include and exclude choose by name and URI, and what is left out cannot be reached", async () => {
  const chosen = await through("2025-11-25", older(defines), {
    include: ["s*n", "give", "notes://by/*"],
    exclude: ["g*"]
  })
  expect([await chosen.names(), await chosen.list("prompts"), await chosen.list("resources")]).toEqual([
    ["seen"],
    [],
    []
  ])
  expect((await chosen.call("give")).error.message).toContain("Unknown tool")
  expect([await readText(chosen, "notes://by/1"), await readText(chosen, "notes://one")]).toEqual(["older", -32002])

  const rest = await through("2025-11-25", older(defines), { exclude: ["notes://one", "notes://by/{id}"] })
  for (const uri of ["notes://one", "NOTES://%6Fne", "notes://by/1"]) expect(await readText(rest, uri)).toBe(-32002)
  expect(await readText(rest, "notes://two")).toBe("older")
})

test("a URI with a dot segment reaches the upstream by no way, and other dots do", async () => {
  const resourceTemplates = ["notes://{id}", "notes://by/x-{id}", "notes://q/all{?path}"].map((uriTemplate) => ({
    name: "n",
    uriTemplate
  }))
  const climbing = [
    "notes://..%2Fa",
    "notes://by/x-..%5Ca",
    "notes://q/all?path=../a",
    "notes://a/../b",
    "other://a/%2e%2e"
  ]
  const all = await through("2025-11-25", older({ resourceTemplates }))
  const rest = await through("2025-11-25", older({ resourceTemplates }), { exclude: ["notes://by/x-{id}"] })
  for (const peer of [all, rest]) {
    for (const uri of climbing) expect(await readText(peer, uri), uri).toBe(-32002)
    for (const uri of ["notes://v1..2", "notes://.env"]) expect(await readText(peer, uri)).toBe("older")
  }
})

test("the policy applies to each tool, and visible and scopes to everything", async () => {
  const limited = await through("2025-11-25", older(), {
    timeout: "300 millis",
    rateLimit: { limit: 1, window: "1 hour" }
  })
  expect([(await limited.call("hold")).error.code, (await limited.call("hold")).error.code]).toEqual([-31002, -31001])

  const hidden = await through("2025-11-25", older(defines), { visible: () => false })
  expect([await hidden.names(), await hidden.list("prompts"), await readText(hidden, "x://y")]).toEqual([
    [],
    [],
    -32002
  ])
  expect((await hidden.request("server/discover")).result.instructions).toBeUndefined()

  const key = "k".repeat(32)
  const auth = Auth.apiKeys({ keys: { [key]: { caller: "one" } } })
  const { root } = await listen({ auth, items: [Gateway.mount(older(defines), { scopes: ["up"] })] })
  for (const message of [call(1, "seen"), request(1, "resources/read", { uri: "notes://one" })]) {
    expect((await postStateless(root, message, { headers: { authorization: `Bearer ${key}` } })).status).toBe(403)
  }
})

test("a result may be as long as the mount's limits say, or be paged", async () => {
  const maxOutputBytes = 4 * 1024 * 1024
  const bytes = maxOutputBytes - '{"content":[{"type":"text","text":""}]}'.length
  const peer = await through("2026-07-28", older(), { limits: Limits.raised({ maxOutputBytes }) })
  expect(textOf(await peer.call("big", { bytes }))).toHaveLength(bytes)
  expect((await peer.call("big", { bytes: bytes + 1 })).error.message).toContain("maxOutputBytes")

  const paged = await through("2025-11-25", older(), { paging: true })
  expect((await paged.call("big", { bytes })).result._meta["sluice-mcp/nextCursor"]).toEqual(expect.any(String))
})

test("an upstream's instructions follow the server's own, within a bound", async () => {
  const instructionsOf = async (length) => {
    const NAME = "n".repeat(length - "Use  well.".length)
    const peer = await through("2026-07-28", older({}, { NAME }), {}, { instructions: "Ours." })
    await peer.names()
    return (await peer.request("server/discover")).result.instructions
  }
  expect(await instructionsOf(maxInstructionsLength)).toMatch(/^Ours\.\n\nUse n+ well\.$/)
  expect(await instructionsOf(maxInstructionsLength + 1)).toMatch(/ wel…$/)
})

test.each([
  [undefined, {}, "takes { command }, { url } or { server } first"],
  [{}, {}, "command is needed"],
  [{ url: "file:///x" }, {}, "url must be an http or https URL"],
  [{ command: "x", env: { A: 1 } }, {}, "env must hold only strings"],
  [{ command: "x" }, { exlude: [] }, "exlude is not one of"],
  [{ command: "x" }, { prefix: "a b" }, "prefix must be"],
  [{ command: "x" }, { isolation: "session" }, "isolation must be"],
  [{ command: "x" }, { timeout: "soon" }, "timeout must be"],
  [{ command: "x" }, { limits: { maxOutputBytes: 1e7 } }, "ceiling"]
])("%j with %j stops the start", async (target, options, problem) => {
  await expect(Effect.runPromise(Server.make({ items: [Gateway.mount(target, options)] }))).rejects.toThrow(problem)
})
