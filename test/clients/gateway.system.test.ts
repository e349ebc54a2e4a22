/** Servers that others wrote, behind a gateway, with the official clients. Python and Chromium are skipped where absent. */
import { spawn } from "node:child_process"
import { existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { describe, expect, onTestFinished, test } from "vitest"
import * as Auth from "../../src/Auth.ts"
import * as Gateway from "../../src/Gateway.ts"
import * as Limits from "../../src/Limits.ts"
import { clients, connectClient } from "../support/clients.ts"
import { listen } from "../support/http.ts"
import { accept } from "../support/peer.ts"
import { fromRoot } from "../support/process.ts"
import { fixture } from "../support/programs.ts"
import { bind } from "../support/redis.ts"
import { eventually } from "../support/wire.ts"

const python = process.env.MCP_PYTHON
const chromium = [process.env.CHROMIUM, "/usr/bin/chromium"].find((path) => path && existsSync(path))

const official = (name, args = [], env = {}) => ({
  command: process.execPath,
  args: [fromRoot(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
  env
})
const folder = () => {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "sluice-gateway-")))
  onTestFinished(() => rmSync(path, { recursive: true, force: true }))
  return path
}
const textIn = ({ content }) => content.map(({ text }) => text).join("\n")

const capabilities = { elicitation: { form: {}, url: {} }, sampling: { tools: {} } }
const [olderOnStdio, , newerOnStdio, olderOnHttp, , newerOnHttp] = clients

const directly = async (target, declared = capabilities) => {
  const client = new Client({ name: "test", version: "1" }, { capabilities: declared })
  await client.connect(new StdioClientTransport({ ...target, stderr: "ignore" }))
  onTestFinished(() => client.close())
  return client
}

const behindGateway = async (kind, target, options = {}) => {
  const place =
    kind.transport === "stdio"
      ? { args: [fixture("gateway")], env: { TARGET: JSON.stringify(target) } }
      : await listen({ logging: true, items: [Gateway.mount(target)] })
  return connectClient(kind, { ...place, capabilities, ...options })
}

/** Without what 2026-07-28 adds to a result, and `execution`, which that revision's client drops. */
const bare = ({ _meta, ttlMs: _ttl, cacheScope: _scope, resultType: _type, ...result }) =>
  result.tools
    ? {
        tools: result.tools
          .map(({ execution: _execution, ...tool }) => tool)
          .filter(({ name }) => name !== "get-roots-list")
      }
    : result

const expectAlike = async (direct, gateway, steps) => {
  const outcome = (client, [method, params]) => client[method](params).then(bare, ({ code }) => ({ code }))
  for (const step of steps)
    expect(await outcome(gateway, step), JSON.stringify(step)).toEqual(await outcome(direct, step))
}
const tool = (name, args = {}) => ["callTool", { name, arguments: args }]

describe.each([olderOnStdio, newerOnStdio, olderOnHttp, newerOnHttp])("with $name", (kind) => {
  test("the everything server answers as it does directly, and can ask", async () => {
    const answers = {
      "elicitation/create": () => accept({ name: "Ada" }),
      "sampling/createMessage": () => ({ role: "assistant", model: "m", content: { type: "text", text: "sampled!" } })
    }
    const [direct, { client, call }] = await Promise.all([
      directly(official("everything")),
      behindGateway(kind, official("everything"), { answers })
    ])
    await eventually(async () =>
      (await client.listTools()).tools.some(({ name }) => name === "trigger-sampling-request")
    )
    const { tools } = await direct.listTools()
    expect((await client.listTools()).tools).toEqual(
      tools
        .filter(({ execution }) => execution?.taskSupport !== "required")
        .map(({ name, inputSchema, description }) => expect.objectContaining({ name, inputSchema, description }))
    )
    await expectAlike(direct, client, [
      ["listPrompts"],
      ["listResources"],
      ["listResourceTemplates"],
      tool("echo", { message: "tea 🍵" }),
      tool("get-sum", { a: "1", b: 2 }),
      tool("get-tiny-image"),
      tool("get-annotated-message", { messageType: "error", includeImage: true }),
      tool("get-structured-content", { location: "Chicago" }),
      tool("get-resource-links", { count: 2 }),
      ["getPrompt", { name: "args-prompt", arguments: { city: "Oslo" } }],
      ["getPrompt", { name: "args-prompt", arguments: {} }],
      ["readResource", { uri: "demo://resource/static/document/features.md" }],
      [
        "complete",
        { ref: { type: "ref/prompt", name: "completable-prompt" }, argument: { name: "department", value: "E" } }
      ]
    ])
    expect((await client.readResource({ uri: "demo://resource/dynamic/text/3" })).contents[0].text).toContain(
      "Resource 3"
    )
    expect(textIn(await call("trigger-elicitation-request"))).toContain("Ada")
    expect(textIn(await call("trigger-sampling-request", { prompt: "p" }))).toContain("sampled!")
    // The official clients drop the progress that they read together with the result, as they do after a stall.
    const steps = await eventually(async () => {
      const heard = []
      const onprogress = ({ progress }) => heard.push(progress)
      await call("trigger-long-running-operation", { duration: 0.6, steps: 3 }, { onprogress })
      return heard.length >= 2 && heard
    })
    expect(steps.slice(0, 2)).toEqual([1, 2])
  })

  test("the filesystem server answers as it does directly", async () => {
    const path = folder()
    const target = official("filesystem", [path])
    const [direct, { client }] = await Promise.all([directly(target), behindGateway(kind, target)])
    await expectAlike(direct, client, [
      ["listTools"],
      tool("write_file", { path: join(path, "a.txt"), content: "tea\n🍵" }),
      tool("read_text_file", { path: join(path, "a.txt") }),
      tool("read_text_file", { path: join(folder(), "outside.txt") }),
      tool("directory_tree", { path }),
      tool("list_allowed_directories")
    ])
  })

  test("the memory server answers as it does directly", async () => {
    const target = () => official("memory", [], { MEMORY_FILE_PATH: join(folder(), "memory.jsonl") })
    const [direct, { client }] = await Promise.all([directly(target()), behindGateway(kind, target())])
    await expectAlike(direct, client, [
      ["listTools"],
      tool("create_entities", { entities: [{ name: "tea", entityType: "drink", observations: ["hot"] }] }),
      tool("add_observations", { observations: [{ entityName: "none", contents: [] }] }),
      tool("search_nodes", { query: "hot" }),
      tool("read_graph")
    ])
  })

  test.skipIf(!python)("a Python server answers as it does directly, and can ask", async () => {
    const target = { command: python, args: [fromRoot("test/fixtures/upstream.py")] }
    const answers = { "elicitation/create": () => accept({ name: "Ada" }) }
    const [direct, { client, call }] = await Promise.all([directly(target), behindGateway(kind, target, { answers })])
    await expectAlike(direct, client, [
      ["listTools"],
      ["listPrompts"],
      ["listResourceTemplates"],
      tool("add", { a: 1, b: null }),
      tool("add", { a: "one" }),
      ["readResource", { uri: "notes://7" }],
      ["readResource", { uri: "other://7" }],
      ["getPrompt", { name: "review", arguments: { code: "x" } }]
    ])
    expect(textIn(await call("greet"))).toBe("Hello, Ada")
  })
})

const withRoots = (roots) => ({
  capabilities: { roots: { listChanged: true } },
  answers: { "roots/list": () => ({ roots: roots.map((path) => ({ uri: pathToFileURL(path).href })) }) }
})
const allowed = async ({ call }) =>
  textIn(await call("list_allowed_directories"))
    .split("\n")
    .slice(1)
const keys = ["a", "b"].map((letter) => letter.repeat(32))
const auth = Auth.apiKeys({ keys: Object.fromEntries(keys.map((key) => [key, { caller: key[0] }])) })
const as = (index) => ({ authorization: `Bearer ${keys[index]}` })

/** It does not say when it has taken up new roots. The gateway gives it a fixed time, which a slow machine may outlast. */
const comesToAllow = (peer, roots) => expect.poll(() => allowed(peer), { timeout: 40_000 }).toEqual(roots)

describe("the filesystem server's folders", () => {
  test.each([olderOnStdio, newerOnStdio])("are the roots of a lone client: $name", async (kind) => {
    const roots = [folder()]
    const peer = await behindGateway(kind, official("filesystem", [folder()]), withRoots(roots))
    await comesToAllow(peer, roots)
    if (kind.stateless) return
    roots[0] = folder()
    await peer.client.sendRootsListChanged()
    await comesToAllow(peer, roots)
  })

  test.each([
    [undefined, undefined],
    ["caller", undefined],
    ["shared", true]
  ])("are the given ones over HTTP, with isolation: %s and roots: %s", async (isolation, roots) => {
    const [given, chosen] = [folder(), folder()]
    writeFileSync(join(chosen, "secret.txt"), "hush")
    const { root } = await listen({
      auth,
      items: [Gateway.mount(official("filesystem", [given]), { isolation, roots })]
    })
    for (const [index, kind] of [olderOnHttp, newerOnHttp].entries()) {
      const peer = await connectClient(kind, { root, headers: as(index), ...withRoots([chosen]) })
      expect(await allowed(peer)).toEqual([given])
      expect(textIn(await peer.call("read_text_file", { path: join(chosen, "secret.txt") }))).toContain("Access denied")
    }
  })

  test.each([true, false])("are the given ones for a caller's later client without roots: %s", async (roots) => {
    const [given, chosen] = [folder(), folder()]
    const { root } = await listen({
      auth,
      items: [Gateway.mount(official("filesystem", [given]), { isolation: "caller", roots })]
    })
    const first = await connectClient(olderOnHttp, { root, headers: as(0), ...withRoots([chosen]) })
    const expected = [roots === false ? given : chosen]
    await comesToAllow(first, expected)
    expect(await allowed(await connectClient(olderOnHttp, { root, headers: as(0) }))).toEqual([given])
    await comesToAllow(first, expected)
  })

  test("are each caller's own roots where those are asked for", async () => {
    const { root } = await listen({
      auth,
      items: [Gateway.mount(official("filesystem", [folder()]), { roots: true })]
    })
    const roots = [[folder()], [folder()]]
    const peers = await Promise.all(
      [olderOnHttp, newerOnHttp].map((kind, index) =>
        connectClient(kind, { root, headers: as(index), ...withRoots(roots[index]) })
      )
    )
    await Promise.all(peers.map((peer, index) => comesToAllow(peer, roots[index])))
    roots[0][0] = folder()
    await peers[0].client.sendRootsListChanged()
    await Promise.all(peers.map((peer, index) => comesToAllow(peer, roots[index])))
  })
})

test("the everything server on Streamable HTTP asks two clients at once, each its own question", async () => {
  const probe = createServer()
  const port = await bind(probe)
  await new Promise((resolve) => probe.close(resolve))
  const preload = join(folder(), "loopback.cjs")
  // It has no option for its address.
  writeFileSync(
    preload,
    `const { prototype } = require("node:net").Server, { listen } = prototype
    prototype.listen = function (port, ready) { return listen.call(this, port, "127.0.0.1", ready) }`
  )
  const child = spawn(process.execPath, ["-r", preload, ...official("everything", ["streamableHttp"]).args], {
    env: { PORT: `${port}` },
    stdio: "ignore"
  })
  onTestFinished(() => void child.kill("SIGKILL"))
  const url = `http://127.0.0.1:${port}/mcp`
  await eventually(() =>
    fetch(url).then(
      () => true,
      () => false
    )
  )

  const { root } = await listen({ items: [Gateway.mount({ url })] })
  const sample = async (kind) => {
    const asked = []
    const answers = {
      "sampling/createMessage": ({ messages }) => (
        asked.push(messages[0].content.text),
        { role: "assistant", model: "m", content: { type: "text", text: kind.name } }
      )
    }
    const { client, call } = await connectClient(kind, { root, capabilities, answers })
    await eventually(async () =>
      (await client.listTools()).tools.some(({ name }) => name === "trigger-sampling-request")
    )
    const results = await Promise.all([1, 2, 3].map(() => call("trigger-sampling-request", { prompt: kind.name })))
    for (const result of results) expect(textIn(result)).toContain(`"${kind.name}"`)
    expect(asked.map((text) => text.endsWith(kind.name))).toEqual([true, true, true])
  }
  await Promise.all([olderOnHttp, newerOnHttp].map(sample))
})

test.skipIf(!chromium)("Playwright's server gives each caller a browser of its own", { timeout: 180_000 }, async () => {
  const site = createServer(({ url }, response) =>
    response.setHeader("content-type", "text/html").end(`<h1>Page ${url.replace(/\W/g, "")}</h1>`)
  )
  const origin = `http://127.0.0.1:${await bind(site)}`
  onTestFinished(() => void site.close())
  const cwd = folder()
  // Chromium's own background requests go to this page's server, and so never leave the machine.
  const flags = ["--headless", "--isolated", "--no-sandbox", "--executable-path", chromium, "--proxy-server", origin]
  const target = {
    command: process.execPath,
    args: [fromRoot("node_modules/@playwright/mcp/cli.js"), ...flags, "--proxy-bypass", "127.0.0.1"],
    cwd
  }
  const limits = Limits.raised({ maxOutputBytes: 4 * 1024 * 1024 })
  const { root } = await listen({ auth, items: [Gateway.mount(target, { limits })] })
  const direct = await directly(target)
  const peers = []
  for (const [index, kind] of [olderOnHttp, newerOnHttp].entries()) {
    const peer = await connectClient(kind, { root, headers: as(index) })
    await eventually(async () => (await peer.client.listTools()).tools.length > 0)
    await expectAlike(direct, peer.client, [["listTools"]])
    await peer.call("browser_navigate", { url: `${origin}/p${index}` })
    peers.push(peer)
  }
  for (const [index, { call }] of peers.entries()) {
    expect(textIn(await call("browser_snapshot"))).toContain(`Page p${index}`)
    expect((await call("browser_take_screenshot", { type: "png" })).content.map(({ type }) => type)).toContain("image")
  }
  await direct.callTool({ name: "browser_navigate", arguments: { url: `${origin}/p0` } })
  await expectAlike(direct, peers[0].client, [tool("browser_evaluate", { function: "() => document.body.innerHTML" })])
})
