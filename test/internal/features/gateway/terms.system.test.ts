/** Headers and variables that are functions of the call. */
import { once } from "node:events"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { Call } from "../../../../src/Call.ts"
import { ToolError } from "../../../../src/Errors.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { maxIdleByHeaders } from "../../../../src/internal/features/gateway/pool.ts"
import * as Server from "../../../../src/Server.ts"
import * as Tool from "../../../../src/Tool.ts"
import { personalServer } from "../../../fixtures/upstream-personal.mjs"
import { clients, connectClient } from "../../../support/clients.ts"
import { byHeader, isRunning, older, visit } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"
import { eventually } from "../../../support/wire.ts"

const kinds = [clients[3], clients[5]]
const gateway = (target, options) => listen({ items: [Gateway.mount(target, options)], caller: byHeader })

describe("headers", () => {
  const keys = { ada: "a".repeat(32), bob: "b".repeat(32), "ada again": "c".repeat(32) }
  /** It lists nothing without a key. */
  const guarded = async (options = {}) => {
    const items = [
      Tool.make("who", { execute: (_, { caller }) => JSON.stringify(caller) }),
      Tool.make("for_ada", { visible: ({ caller }) => caller === "ada", execute: () => "" })
    ]
    return `${(await listen({ ...options, items, auth: Auth.apiKeys({ keys: Object.fromEntries(Object.entries(keys).map(([caller, key]) => [key, { caller }])) }) })).root}/mcp`
  }
  const bearer = (name) => ({ Authorization: `Bearer ${keys[name]}`, "X-None": undefined })
  const namesFor = async ({ client }) => (await client.listTools()).tools.map(({ name }) => name)

  it.each([
    ["a function", ({ caller }) => bearer(caller)],
    ["an async function", async ({ caller }) => bearer(caller)],
    ["an Effect", Effect.map(Call, ({ caller }) => bearer(caller))]
  ])("from %s give each caller its own lists and calls", async (_, headers) => {
    const { root, logs } = await gateway({ url: await guarded(), headers })
    const [ada, bob] = await Promise.all([visit(kinds[0], root, "ada"), visit(kinds[1], root, "bob")])
    expect(await Promise.all([bob.value("who"), namesFor(ada), namesFor(bob), ada.value("who")])).toEqual([
      "bob",
      ["who", "for_ada"],
      ["who"],
      "ada"
    ])
    expect(logs.filter((line) => line.includes("upstream"))).toEqual([])
  })

  it("go with each call on a shared connection, and may change between calls", async () => {
    const renamed = {}
    const headers = ({ caller }) => bearer(renamed[caller] ?? caller)
    const { root } = await gateway({ url: await guarded(), headers }, { isolation: "shared" })
    const [ada, bob] = [await visit(kinds[0], root, "ada"), await visit(kinds[1], root, "bob")]
    expect(await Promise.all([ada, bob, ada, bob].map((each) => each.value("who")))).toEqual([
      "ada",
      "bob",
      "ada",
      "bob"
    ])
    renamed.ada = "ada again"
    expect(await ada.value("who")).toBe("ada again")
  })

  it.each(kinds)("give anonymous callers on $name the lists of their own key", async (kind) => {
    const headers = HttpServerRequest.useSync(({ headers }) => bearer(headers["x-tenant"]))
    const url = await guarded({ listChanged: true })
    const { root } = await gateway({ url, headers })
    const as = (name) => connectClient(kind, { root, headers: { "x-tenant": name } })
    const [ada, bob] = [await as("ada"), await as("bob")]
    expect(await namesFor(ada)).toEqual(["who", "for_ada"])
    expect((await bob.call("who")).content[0].text).toBe('"bob"')
    expect([await namesFor(bob), await namesFor(ada)]).toEqual([["who"], ["who", "for_ada"]])
  })

  it("keep the lists and calls of anonymous requests apart when they come at the same moment", async () => {
    const headers = HttpServerRequest.useSync(({ headers }) => bearer(headers["x-tenant"]))
    const { root } = await gateway({ url: await guarded({ listChanged: true }), headers })
    const as = (name) => connectClient(kinds[1], { root, headers: { "x-tenant": name } })
    const [ada, bob] = [await as("ada"), await as("bob")]
    const turn = () => [
      namesFor(ada),
      namesFor(bob),
      ...[ada, bob].map(async (each) => (await each.call("who")).content[0].text)
    ]
    const expected = [["who", "for_ada"], ["who"], '"ada"', '"bob"']
    const turns = await Promise.all(Array.from({ length: 4 }, () => Promise.all(turn())))
    expect(turns).toEqual(turns.map(() => expected))
    await expect(bob.call("for_ada")).rejects.toThrow('Unknown tool: "for_ada"')
  })

  it("that differ in every call leave a bounded number of connections", async () => {
    const upstream = await listen({ items: [Tool.make("hello", { execute: () => "Hello" })], listChanged: true })
    let count = 0
    const { root } = await gateway({ url: `${upstream.root}/mcp`, headers: () => ({ "x-request": `${count++}` }) })
    const client = await connectClient(kinds[1], { root })
    for (let i = 0; i < maxIdleByHeaders; i++) expect((await client.call("hello")).content[0].text).toBe("Hello")
    expect(count).toBeGreaterThan(maxIdleByHeaders + 1)
    await eventually(() => Effect.runSync(upstream.server.stats).listening <= maxIdleByHeaders + 1)
    expect(Effect.runSync(upstream.server.stats).listening).toBeGreaterThan(1)
  })

  it("of two callers never meet in one session, in a call or in an answer", async () => {
    const upstream = personalServer("2025-11-25")
    const keysBySession = new Map()
    upstream.on("request", ({ headers: { "mcp-session-id": id, key } }) => {
      if (id !== undefined) keysBySession.set(id, new Set(keysBySession.get(id)).add(key))
    })
    await once(upstream.listen(0, "127.0.0.1"), "listening")
    onTestFinished(() => upstream.close().closeAllConnections())
    const url = `http://127.0.0.1:${upstream.address().port}/mcp`
    const { root } = await gateway({ url, headers: ({ caller }) => ({ key: caller }) }, { isolation: "shared" })
    const visitors = [await visit(kinds[0], root, "ada"), await visit(kinds[1], root, "bob")]
    const results = await Promise.all(
      [...visitors, ...visitors].map((each) => each.value("chat", { tag: each.name, asks: true }))
    )
    expect(results.map(({ answer }) => answer)).toEqual(["ada", "bob", "ada", "bob"])
    expect(new Set([...keysBySession.values()].map((keys) => [...keys].join()))).toEqual(new Set(["ada", "bob"]))
  })

  it("that fail or are refused cost that caller alone, until they are right", async () => {
    const given = { ada: bearer("ada") }
    const headers = ({ caller }) => given[caller] ?? Promise.reject(new ToolError({ message: "Connect first" }))
    const { root } = await gateway({ url: await guarded(), headers }, { exclude: ["for_*"] })
    const [ada, bob] = [await visit(kinds[0], root, "ada"), await visit(kinds[0], root, "bob")]
    expect(await namesFor(bob)).toEqual([])
    await expect(bob.call("who")).rejects.toThrow("not available to you: Connect first")
    given.bob = { authorization: "Bearer wrong" }
    expect(await namesFor(bob)).toEqual([])
    given.bob = bearer("bob")
    // Only the other caller's list has what the pattern is for.
    expect([await namesFor(bob), await namesFor(ada)]).toEqual([["who"], ["who"]])
    expect(await bob.value("who")).toBe("bob")
    delete given.bob
    expect(await bob.call("who")).toMatchObject({ isError: true, content: [{ text: "Connect first" }] })
  })
})

describe("env", () => {
  const keyOf = (visitor) => visitor.value("variable", { name: "KEY" })

  it.each(kinds)(
    "gives each caller a process, and replaces it for $name when its calls have finished",
    async (kind) => {
      const keys = { ada: "1", bob: "2" }
      const { root } = await gateway({ ...older(), env: async ({ caller }) => ({ KEY: keys[caller] }) })
      const [ada, bob] = [await visit(kind, root, "ada"), await visit(kind, root, "bob")]
      const [before, bobs] = await Promise.all([keyOf(ada), keyOf(bob)])
      expect([before[1], bobs[1], await keyOf(ada)]).toEqual(["1", "2", before])
      const held = ada.value("hold")
      await eventually(async () => (await ada.value("seen")).calls.includes("hold"))

      keys.ada = "3"
      expect([(await keyOf(ada))[1], await keyOf(bob), isRunning(before[0])]).toEqual(["3", bobs, true])
      process.kill(before[0], "SIGUSR2")
      expect(await held).toBe("released")
      await eventually(() => !isRunning(before[0]))
    }
  )

  it("never runs a call with the values of another", async () => {
    const { root } = await gateway({ ...older(), env: (call) => ({ KEY: call.arguments.key }) })
    const ada = await visit(kinds[1], root, "ada")
    const wanted = ["a", "b", "a", "c"]
    const got = await Promise.all(wanted.map((key) => ada.value("variable", { name: "KEY", key })))
    expect(got.map(([, key]) => key)).toEqual(wanted)
  })

  it("is not shared by anonymous sessions, nor started for a caller who cannot see the mount", async () => {
    let count = 0
    const { root } = await gateway(
      { ...older(), env: () => (count++, {}) },
      { visible: ({ caller }) => caller !== "eve" }
    )
    expect((await (await visit(kinds[0], root, "eve")).client.listTools()).tools).toEqual([])
    expect(count).toBe(0)
    const pidOf = async () =>
      JSON.parse((await (await connectClient(kinds[0], { root })).call("seen")).content[0].text).pid
    expect(await pidOf()).not.toBe(await pidOf())
  })

  it("tells a caller who can get no process why", async () => {
    const { root, logs } = await gateway({ ...older(), env: () => ({}) }, { maxProcesses: 1 })
    await (await visit(kinds[0], root, "ada")).client.listTools()
    await expect((await visit(kinds[0], root, "bob")).call("seen")).rejects.toThrow("maxProcesses (1) is used up")
    await expect((await connectClient(kinds[1], { root })).call("seen")).rejects.toThrow("needs a session")
    expect(logs.filter((line) => line.includes("is not listed for a caller"))).toHaveLength(2)
  })

  it("stops the start if the process is to be shared", async () => {
    const items = [Gateway.mount({ ...older(), env: () => ({}) }, { isolation: "shared" })]
    await expect(Effect.runPromise(Server.make({ items }))).rejects.toThrow("env cannot be a function of the call")
  })
})
