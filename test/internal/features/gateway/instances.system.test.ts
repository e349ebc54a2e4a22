import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { maxConnections, OwnInstances } from "../../../../src/internal/features/gateway/pool.ts"
import { Pool } from "../../../../src/internal/limits/pool.ts"
import * as Limits from "../../../../src/Limits.ts"
import * as Resource from "../../../../src/Resource.ts"
import { clients } from "../../../support/clients.ts"
import { byHeader, older, personal, visit } from "../../../support/gateway.ts"
import { listen, postStateless, replyIn } from "../../../support/http.ts"
import { clock } from "../../../support/clock.ts"
import { eventually, request } from "../../../support/wire.ts"

const [, , , olderClient, , newerClient] = clients
const usual = [["chat", "keep", "peek"], [], ["all"]]

const gateway = async (target, mount = {}, options = {}) => {
  const items = [Gateway.mount(await target, mount)]
  const server = await listen({ items, caller: byHeader, logging: true, limits: { drainTimeout: 1 }, ...options })
  return { ...server, as: (name, kind = olderClient, isKnown = true) => visit(kind, server.root, name, isKnown) }
}

describe.each([
  ["stdio", "2025-11-25", olderClient],
  ["stdio", "2026-07-28", newerClient],
  ["mcp", "2025-06-18", newerClient],
  ["sse", "2024-11-05", olderClient]
])("with an upstream by %s of %s", (transport, revision, kind) => {
  test("a caller's state, items and notices are its own", async () => {
    const { as } = await gateway(personal(transport, revision))
    const [ada, bob, cyd] = await Promise.all(["ada", "bob", "cyd"].map((name) => as(name, kind)))
    for (const peer of [ada, bob]) await peer.value("peek").then(() => peer.watch("state://all"))
    await ada.value("keep", { tag: "diary" })
    await eventually(() => new Set(ada.notices(/list_changed|updated/).map(({ method }) => method)).size === 4)
    expect(await ada.lists()).toEqual(usual.map((list) => [...list, "diary"]))
    expect(await ada.value("diary")).toEqual(["diary"])
    expect((await ada.client.getPrompt({ name: "diary" })).messages[0].content.text).toBe('["diary"]')
    expect((await ada.client.readResource({ uri: "state://diary" })).contents[0].text).toBe('["diary"]')
    expect(await (await as("ada", newerClient)).value("peek")).toEqual(["diary"])

    for (const other of [cyd, bob]) {
      expect(await other.lists()).toEqual(usual)
      await expect(other.value("diary")).rejects.toThrow("Unknown tool")
      await expect(other.client.getPrompt({ name: "diary" })).rejects.toThrow("Unknown prompt")
      expect(await other.value("peek")).toEqual([])
      expect(other.notices(/list_changed|updated/)).toEqual([])
    }
  })

  test.each([
    ["known callers", undefined, true],
    ["known callers who share", "shared", true],
    ["anonymous callers", undefined, false]
  ])("among %s, a late log message does not reach whoever is calling", async (_, isolation, isKnown) => {
    const { as, logs } = await gateway(personal(transport, revision), { isolation })
    const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => as(name, kind, isKnown)))
    await Promise.all([ada, bob].map((peer) => peer.value("peek")))
    bob.value("chat", { tag: "bob", pause: 50_000 }).catch(() => {})
    await sleep(50)
    for (let turn = 0; turn < 5; turn++) await ada.value("chat", { tag: `ada${turn}`, logsLate: 5, asksLate: 5 })
    await eventually(() => logs.some((line) => line.includes("late ada4")))
    await bob.lists()
    expect(JSON.stringify(bob.heard)).not.toContain("ada")
  })
})

test.each([true, false])(
  "anonymous callers share, and known ones see nothing of it; anonymous first: %s",
  async (first) => {
    const { as } = await gateway(personal())
    const early = first ? undefined : await as("ada")
    const [one, two] = await Promise.all([as("one", olderClient, false), as("two", newerClient, false)])
    await one.value("keep", { tag: "wall" })
    expect(await two.value("wall")).toEqual(["wall"])
    const ada = early ?? (await as("ada"))
    expect(await ada.lists()).toEqual(usual)
    expect(await ada.value("peek")).toEqual([])
  }
)

test("callers share state and lists where the operator says so", async () => {
  const { as } = await gateway(personal(), { isolation: "shared" })
  await (await as("ada")).value("keep", { tag: "wall" })
  expect(await (await as("bob")).value("wall")).toEqual(["wall"])
})

test("a caller whose process has stopped is told that its lists have changed", async () => {
  const { as } = await gateway(personal(), { idleTimeout: 77_000 })
  const ada = await as("ada")
  await ada.value("keep", { tag: "diary" })
  await eventually(async () => (await ada.lists()).every((list) => list.includes("diary")))
  await eventually(() => ada.notices(/list_changed/).length >= 3)
  ada.heard.length = 0
  await clock.runOut(77_000)
  await eventually(() => ada.notices(/list_changed/).length >= 3)
  expect(await ada.lists()).toEqual(usual)
})

test("search finds a caller's own tools for that caller alone", async () => {
  const { as } = await gateway(personal(), {}, { toolSearch: true })
  const [ada, bob] = await Promise.all([as("ada"), as("bob")])
  await ada.value("call_tool", { name: "keep", arguments: { tag: "diary" } })
  const found = async (peer) => (await peer.value("search_tools", { query: "diary" })).tools.map(({ name }) => name)
  expect([await found(ada), await found(bob)]).toEqual([["diary"], []])
  expect(await ada.value("call_tool", { name: "diary" })).toEqual(["diary"])
})

test("a caller's own tool takes the mount's limits, and concurrency counts all callers", async () => {
  const limits = Limits.raised({ maxInputBytes: 2_000_000 })
  const { as, server } = await gateway(personal(), { limits, concurrency: 1 })
  const [ada, bob] = await Promise.all([as("ada"), as("bob")])
  await Promise.all([ada, bob].map((peer) => peer.value("keep", { tag: peer.name })))
  await ada.lists()
  expect(await ada.value("ada", { filler: "x".repeat(1_500_000) })).toEqual(["ada"])
  for (const peer of [ada, bob]) peer.value("chat", { pause: 50_000 }).catch(() => {})
  await eventually(() => Effect.runSync(server.stats).waiting === 1)
})

test("maxProcesses counts processes that callers have called, and no connection to a URL", async () => {
  for (const transport of ["stdio", "mcp"]) {
    const { as } = await gateway(personal(transport), { maxProcesses: 1 })
    const [ada, bob] = await Promise.all([as("ada"), as("bob")])
    expect(await bob.lists()).toEqual(usual)
    await ada.value("keep", { tag: "diary" })
    expect(await bob.lists()).toEqual(usual)
    if (transport === "mcp") expect(await bob.value("peek")).toEqual([])
    else await expect(bob.value("peek")).rejects.toThrow(/maxProcesses \(1\).*isolation: \\?"shared/)
  }
})

test("connections to a URL are bounded", () => {
  const pool = new OwnInstances(
    { target: {} },
    {},
    new Pool(Infinity),
    () => ({ run: Effect.never }),
    () => {},
    Effect.runFork
  )
  const use = (caller) => Effect.runSyncExit(pool.use({ sender: { caller }, request: { peer: { can: {} } } }))._tag
  const outcomes = Array.from({ length: maxConnections + 1 }, (_, index) => use(`caller ${index}`))
  expect(outcomes.indexOf("Failure")).toBe(maxConnections)
  return Effect.runPromise(pool.close)
})

describe("a result that its author calls public", () => {
  const key = "k".repeat(32)
  const keys = { [key]: { caller: "ada", scopes: ["up"] } }
  const scopeOf = async (items, uri, auth = Auth.apiKeys({ keys })) => {
    const { root } = await listen({ items, auth })
    const headers = { authorization: `Bearer ${key}` }
    const { result } = await replyIn(await postStateless(root, request(1, "resources/read", { uri }), { headers }))
    expect(result.ttlMs).toBe(5000)
    return result.cacheScope
  }

  test.each([
    [{ isolation: "shared" }, "public"],
    [{ isolation: "shared", scopes: ["up"] }, "private"],
    [{ isolation: "shared", visible: () => true }, "private"],
    [{}, "private"],
    [{ isolation: "caller" }, "private"]
  ])("behind a mount with %o is %s", async (options, scope) => {
    const target = await personal("mcp", "2026-07-28")
    for (const uri of ["state://all", "state://unlisted"])
      expect(await scopeOf([Gateway.mount(target, options)], uri)).toBe(scope)
  })

  test("is private if visible or the server's scopes had a say", async () => {
    const options = { name: "n", cache: { ttl: 5000, scope: "public" }, execute: () => "text" }
    const template = Resource.template("own://{id}", options)
    const fixed = (visible?) => Resource.make("own://a", { ...options, visible })
    expect(await scopeOf([fixed(), template], "own://a")).toBe("public")
    expect(await scopeOf([fixed(() => true)], "own://a")).toBe("private")
    expect(await scopeOf([fixed(() => false), template], "own://a")).toBe("private")
    expect(await scopeOf([fixed(() => false), template], "own://b")).toBe("public")
    expect(await scopeOf([template], "own://a", Auth.apiKeys({ keys, scopes: ["up"] }))).toBe("private")
  })
})

test("a shared process relays log messages until a second client has used it", async () => {
  const { as, logs } = await gateway(older())
  const [one, two] = await Promise.all([as("one", olderClient, false), as("two", olderClient, false)])
  await one.value("chat", { tag: "alone" })
  expect(await two.value("chat", { tag: "second" })).toEqual(["two"])
  expect([one, two].map((peer) => peer.notices(/message/).map(({ params }) => params.data))).toEqual([["alone"], []])
  expect(logs.join("\n")).toContain('"data":"second"')
})
