import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import { expect, onTestFinished, test, vi } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Limits from "../../../../src/Limits.ts"
import { isRunning, older, serving, through } from "../../../support/gateway.ts"
import { listen, openSession } from "../../../support/http.ts"
import { fromRoot } from "../../../support/process.ts"
import { clock } from "../../../support/clock.ts"
import { call, eventually } from "../../../support/wire.ts"

test("an early call waits for its upstream, under its tool's policy, and a hung upstream hides no other", async () => {
  const peer = await serving("2025-11-25", [
    Gateway.mount(older({}, { START_MS: "600000" }), { prefix: "hung_" }),
    Gateway.mount({ command: "no-such-program", args: ["--secret"] }, { name: "absent" }),
    Gateway.mount(older({}, { START_MS: "4000" }), { prefix: "slow_", timeout: "200 millis" })
  ])
  const listed = peer.start("tools/list")
  expect((await peer.call("slow_hold")).error.code).toBe(-31002)
  expect(peer.inbox.messages.some(({ id }) => id === listed)).toBe(false)
  expect((await peer.inbox.reply(listed)).result.tools.map(({ name }) => name)).toContain("slow_seen")
  expect(peer.logs.join("\n")).toContain('The upstream "absent" did not start')
  expect(peer.logs.join("\n")).not.toContain("--secret")
})

test.each(["2025-11-25", "2026-07-28"])("a crash fails its calls, which are not repeated, in %s", async (revision) => {
  const peer = await through(revision, older())
  const { pid } = await peer.value("seen")
  const replies = await Promise.all([peer.call("hold"), peer.call("crash")])
  for (const { error } of replies) {
    expect(error.message).toBe("The upstream server was lost. The request may have run, and was not repeated")
  }
  const after = await peer.value("seen")
  expect(after.pid).not.toBe(pid)
  expect(after.calls).toEqual(["seen"])
})

const pausesIn = ({ logs }) => logs.flatMap((line) => /again in (.*) s/.exec(line)?.[1] ?? [])
const linesWith = ({ logs }, text) => logs.filter((line) => line.includes(text))

test("the pause doubles for an upstream that dies by itself, and a call does not wait out a long one", async () => {
  const peer = await through("2025-11-25", older({}, { LIFE_MS: "400" }))
  clock.stop()
  for (const [index, pause] of [250, 500, 1000].entries()) {
    await eventually(() => pausesIn(peer).length > index)
    await clock.advance(pause)
  }
  await eventually(() => pausesIn(peer).length === 4)
  expect(pausesIn(peer)).toEqual(["0.25", "0.5", "1", "2"])
  expect((await peer.call("seen")).error.message).toContain("the request was not sent")
  expect(await peer.names()).toContain("seen")
})

test("calls that crash an upstream lock nobody out", async () => {
  const peer = await through("2025-11-25", older())
  for (let crash = 0; crash < 5; crash++) await peer.call("crash")
  expect((await peer.value("seen")).calls).toEqual(["seen"])
  expect(pausesIn(peer)).toEqual(["0.25", "0.5", "1", "1", "1"])
})

test.each(["refuse", "ignore"])("an upstream that would %s logging/setLevel is served", async (SET_LEVEL) => {
  const peer = await through("2025-11-25", older({}, { SET_LEVEL }))
  expect((await peer.value("seen")).calls).toEqual(["seen"])
})

test.each([
  [{ NAME: "refusing" }, "did not start: The initialize handshake failed: Not that"],
  [{ SET_LEVEL: "exit" }, "did not start: logging/setLevel failed"]
])("the log names the method that failed the start of %j", async (env, text) => {
  const peer = await through("2025-11-25", older({}, env))
  await peer.names()
  await eventually(() => linesWith(peer, text).length > 0)
})

test("an HTTP error is told to the client by its status, and logged once with its reason", async () => {
  const upstream = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end()
    const { id, method, params } = await json(request)
    const result = {
      initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {}, logging: {} } },
      "tools/list": { tools: [{ name: "fail" }] }
    }[method]
    if (result) response.end(JSON.stringify({ jsonrpc: "2.0", id, result }))
    else response.writeHead(id === undefined ? 202 : (params?.arguments?.status ?? 400)).end()
  })
  await once(upstream.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => upstream.close().closeAllConnections())
  const peer = await through("2025-11-25", { url: `http://127.0.0.1:${upstream.address().port}/?key=secret` })
  for (const status of [400, 401, 403, 413, 429, 500, 429, 500]) {
    expect((await peer.call("fail", { status })).error.message).toBe(
      status === 500
        ? "The upstream server answered with HTTP 500. The request may have run, and was not repeated"
        : `The upstream server refused the request with HTTP ${status}`
    )
    expect(linesWith(peer, `answered with HTTP ${status}`)).toHaveLength(1)
  }
  expect(linesWith(peer, "secret")).toEqual([])
})

test("a reply past the bound names no option", async () => {
  const peer = await through("2025-11-25", older())
  const { error } = await peer.call("big", { bytes: 16 * 1024 * 1024 })
  expect(error.message).toContain("exceeds the fixed limit of 16777216 bytes")
})

test("questions that are refused for a crowd get one warning", async () => {
  const { root, logs } = await listen({ items: [Gateway.mount(older())], limits: { drainTimeout: 1 } })
  const [ada, bob] = await Promise.all([openSession(root), openSession(root)])
  ada.post(call(1, "hold")).catch(() => {})
  await eventually(async () => JSON.stringify(await bob.ask(call(1, "seen"))).includes("hold"))
  await bob.ask(call(2, "chat", { times: 3 }))
  expect(linesWith({ logs }, "--isolation caller")).toHaveLength(1)
})

test("an update of a part reaches who subscribed to the whole, and a refused subscription is logged", async () => {
  const method = "notifications/resources/updated"
  const peer = await through("2025-11-25", older())
  for (const uri of ["file:///di", "file:///dir", "file:///denied"]) await peer.request("resources/subscribe", { uri })
  await eventually(() => linesWith(peer, "did not take a subscription").length === 1)
  await peer.call("notify", { method, params: { uri: "file:///dir/child" } })
  await peer.inbox.notice(method)
  expect(peer.inbox.messages.filter((each) => each.method === method).map(({ params }) => params.uri)).toEqual([
    "file:///dir"
  ])
})

test("clients hear of an upstream's first items only if they can have had a list without them", async () => {
  const changed = "notifications/tools/list_changed"
  const peer = await through("2025-11-25", older(), {}, { listChanged: true })
  await peer.names()
  expect(await peer.heard(changed)).toEqual([])
  const late = Gateway.mount(older(), { prefix: "late_" })
  await peer.runtime.runPromise(peer.server.registry.register(late))
  await peer.inbox.notice(changed)
  const { pid } = await peer.value("late_seen")
  await peer.runtime.runPromise(peer.server.registry.remove(late))
  expect([isRunning(pid), (await peer.names()).includes("late_seen")]).toEqual([false, false])
})

test("an upstream that hangs in its calls leaves room for another, whatever its limits", async () => {
  const limits = Limits.raised({ maxOutputBytes: 4 * 1024 * 1024 })
  const items = ["bad_", "good_"].map((prefix) => Gateway.mount(older(), { prefix, limits }))
  const { root, server } = await listen({ items, capacity: { maxRunning: 64 }, limits: { drainTimeout: 1 } })
  const sessions = await Promise.all(Array.from({ length: 9 }, () => openSession(root)))
  const hang = (session) => {
    for (let id = 1; id <= 8; id++) session.post(call(id, "bad_hold")).catch(() => {})
  }
  const othersGoOn = async (running) => {
    await eventually(() => Effect.runSync(server.stats).running === running)
    expect((await sessions[0].ask(call("good", "good_seen"))).result).toBeDefined()
    expect(Effect.runSync(server.stats).running).toBe(running)
  }
  hang(sessions[0])
  await othersGoOn(6)
  sessions.slice(1).forEach(hang)
  await othersGoOn(48)
})

test("a subscription is made again after a restart", async () => {
  const peer = await through("2025-11-25", older())
  await peer.request("resources/subscribe", { uri: "notes://one" })
  await peer.call("crash")
  await eventually(async () => (await peer.value("seen")).subscribed.includes("notes://one"))
  await peer.request("resources/unsubscribe", { uri: "notes://one" })
  await eventually(async () => (await peer.value("seen")).subscribed.length === 0)
})

test("a list whose changes are not announced is fetched again when it is wanted", async () => {
  const peer = await through("2025-11-25", older({}, { SILENT_LISTS: "1" }))
  await peer.call("grow", { name: "late" })
  await eventually(async () => (await peer.names()).includes("late"))
})

test("an upstream gets none of our variables, is not told of roots, and stops with the server", async () => {
  vi.stubEnv("OUR_SECRET", "1")
  const peer = await through("2025-11-25", older())
  const { pid, env, capabilities } = await peer.value("seen")
  vi.unstubAllEnvs()
  expect([env.includes("DEFINES"), env.includes("OUR_SECRET"), capabilities.roots]).toEqual([true, false, undefined])
  expect((await peer.value("request", { method: "roots/list" })).error.code).toBe(-32601)
  await peer.runtime.dispose()
  expect(isRunning(pid)).toBe(false)
})

test("a call for an upstream that never started says so, unless the mount may be hidden", async () => {
  const peer = await serving("2025-11-25", [
    Gateway.mount({ command: "no-such-program" }, { prefix: "absent_" }),
    Gateway.mount({ command: "no-such-program" }, { prefix: "hidden_", visible: () => false }),
    Gateway.mount(older(), { prefix: "up_" })
  ])
  const excuse = ". An upstream server that may have it is not available"
  expect((await peer.call("absent_x")).error.message).toBe(`Unknown tool: "absent_x"${excuse}`)
  expect((await peer.request("prompts/get", { name: "absent_x" })).error.message).toContain(excuse)
  for (const name of ["hidden_x", "up_x"]) expect((await peer.call(name)).error.message).toBe(`Unknown tool: "${name}"`)
})

test.each(["stdio", "mcp"])("a mount on %s that is removed lets its call finish, and then stops", async (transport) => {
  const { root } = transport === "mcp" ? await listen({ items: [Gateway.mount(older())] }) : {}
  const mount = Gateway.mount(root ? { url: `${root}/mcp` } : older())
  const peer = await serving("2025-11-25", [mount], { listChanged: true })
  const held = peer.value("hold")
  const { pid } = await eventually(async () => {
    const seen = await peer.value("seen")
    return seen.calls.includes("hold") && seen
  })
  expect(await Effect.runPromise(peer.server.registry.remove(mount))).toBe(true)
  expect(await peer.names()).toEqual([])
  process.kill(pid, "SIGUSR2")
  expect(await held).toBe("released")
  if (transport === "stdio") await eventually(() => !isRunning(pid))
})

test("a removed mount that is still finishing a call stops with its server", async () => {
  const mount = Gateway.mount(older())
  const peer = await serving("2025-11-25", [mount], { listChanged: true })
  peer.start("tools/call", { name: "hold" })
  const { pid } = await peer.value("seen")
  await Effect.runPromise(peer.server.registry.remove(mount))
  expect(isRunning(pid)).toBe(true)
  await peer.runtime.dispose()
  await eventually(() => !isRunning(pid))
})

test.skipIf(!process.env.MCP_PYTHON)(
  "what Python's SDK writes about our probe is not logged, and the rest is",
  async () => {
    const script = `import sys; print("Starting", file=sys.stderr); exec(open(sys.argv[1]).read())`
    const peer = await through("2025-11-25", {
      command: process.env.MCP_PYTHON,
      args: ["-c", script, fromRoot("test/fixtures/upstream.py")]
    })
    await eventually(async () => (await peer.call("add", { a: 1 }), linesWith(peer, "CallToolRequest").length > 0))
    expect(linesWith(peer, "wrote: Starting")).toHaveLength(1)
    expect(peer.logs.filter((line) => /valid|server\/discover|lines a second/.test(line))).toEqual([])
  }
)
