import { readFileSync } from "node:fs"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { describe, expect, it } from "vitest"
import * as App from "../../../../src/App.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { swap } from "../../../../src/internal/cli/watch/swap.ts"
import * as Server from "../../../../src/Server.ts"
import * as Testing from "../../../../src/Testing.ts"
import * as Tool from "../../../../src/Tool.ts"
import { mimeType, ui, withApps } from "../../../support/apps.ts"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { older, serving, through } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"
import { eras } from "../../../support/peer.ts"
import { fromRoot } from "../../../support/process.ts"

const MiB = 1024 * 1024
const uri = "ui://test/page"
const pageWith = (options = {}) => App.make(uri, { name: "page", html: "<!doctype html>", ...options })
const tool = (name, app, more = {}) => Tool.make(name, { app, execute: () => name, ...more })
const toolsOf = (page) => [tool("show", page), tool("refresh", { page, visibility: ["app"] })]
const read = async (peer) => (await peer.request("resources/read", { uri })).result?.contents[0]
const start = (items, options = {}, client = withApps) => serving(eras[1], items, options, client)

describe.each(["2025-06-18", ...eras])("in %s", (revision) => {
  it("declares the extension, and registers a shared page once, with its settings in the list and the read", async () => {
    const settings = {
      csp: { connectDomains: ["https://a.example"] },
      permissions: { camera: {} },
      prefersBorder: false
    }
    const page = pageWith({ ...settings, _meta: { mine: 1, ui: { later: 2 } } })
    const peer = await serving(revision, [...toolsOf(page), page], {}, withApps)
    const _meta = { mine: 1, ui: { later: 2, ...settings } }
    expect(peer.offers.extensions).toEqual({ [ui]: {} })
    expect(await peer.list("resources")).toEqual([{ uri, name: "page", mimeType, _meta }])
    expect(await read(peer)).toEqual({ uri, mimeType, text: "<!doctype html>", _meta })
    expect((await peer.list("tools")).map((each) => each._meta)).toEqual([
      { ui: { resourceUri: uri } },
      { ui: { resourceUri: uri, visibility: ["app"] } }
    ])
    expect((await peer.call("refresh")).result.content[0].text).toBe("refresh")
  })

  it.each([{}, { extensions: { [ui]: { mimeTypes: ["text/other"] } } }])(
    "has no app-only tool for a host with %j",
    async (capabilities) => {
      const peer = await serving(revision, toolsOf(pageWith()), {}, { capabilities })
      expect(await peer.names()).toEqual(["show"])
      expect((await peer.call("refresh")).error).toMatchObject({ code: -32602, message: 'Unknown tool: "refresh"' })
    }
  )
})

it("has no app-only tool in a revision that cannot mark it", async () => {
  expect(await (await serving("2025-03-26", toolsOf(pageWith()), {}, withApps)).names()).toEqual(["show"])
})

it("still asks `visible`, of a tool and of a page", async () => {
  const app = { page: pageWith({ visible: () => false }), visibility: ["app"] }
  const peer = await start([tool("a", app, { visible: async () => false }), tool("b", app, { visible: () => true })])
  expect([await peer.names(), await read(peer)]).toEqual([["b"], undefined])
})

it("lets a test call an app-only tool", async () => {
  const calling = Server.make({ items: toolsOf(pageWith()) }).pipe(
    Effect.flatMap((server) => Testing.connect(server)),
    Effect.flatMap((client) => client.call("refresh", {}))
  )
  expect((await Effect.runPromise(Effect.scoped(calling))).content[0].text).toBe("refresh")
})

it("runs a function or an effect once, at the start, with the server's services", async () => {
  const Text = Context.Service("Text")
  let runs = 0
  for (const html of [() => `${++runs}`, async () => `${++runs}`, Effect.map(Text, ({ next }) => next())]) {
    const services = Layer.succeed(Text, { next: () => `${++runs}` })
    const peer = await start(toolsOf(pageWith({ html })), {}, { services })
    const text = `${runs}`
    expect([(await read(peer)).text, (await read(peer)).text]).toEqual([text, text])
  }
  expect(runs).toBe(3)
})

describe.each([(text) => text, (text) => async () => text])("the bound on a page %#", (as) => {
  const full = '"'.repeat(4 * MiB - 2) + "é"

  it("passes 4 MiB that all need escapes, and raises no other bound", async () => {
    const long = tool("long", pageWith({ html: as(full) }), { execute: () => "x".repeat(300_000) })
    const peer = await start([long])
    expect((await read(peer)).text === full).toBe(true)
    expect((await peer.call("long")).error.message).toContain("maxOutputBytes (262144)")
  })

  it("fails at the start with one byte more, until maxBytes is raised", async () => {
    await expect(start(toolsOf(pageWith({ html: as(`${full}x`) })))).rejects.toThrow(
      /ui:\/\/test\/page\.html has 4194305 bytes.*maxBytes/
    )
    const peer = await start(toolsOf(pageWith({ html: as(`${full}x`), maxBytes: 4 * MiB + 1 })))
    expect((await read(peer)).text.length).toBe(4 * MiB)
  })
})

it.each([
  [[tool("a", uri)], "a.app must be a page"],
  [[tool("a", { page: {} })], "a.app must be a page"],
  [[tool("a", { page: pageWith(), visibility: ["user"] })], "a.app.visibility must hold"],
  [[tool("a", { page: pageWith(), visibility: [] })], "a.app.visibility must hold"],
  [[tool("a", { page: pageWith(), visible: ["app"] })], "a.app.visible is not one of"],
  [[tool("a", pageWith()), tool("b", pageWith())], "is already registered"],
  [[App.make("https://a.example", { name: "a", html: "" })], "begins with ui://"],
  [[App.make(uri)], "needs an object of options"],
  [[pageWith({ name: undefined })], "needs a name"],
  [[pageWith({ html: undefined })], "html must be a string"],
  [[pageWith({ html: () => Promise.reject(new Error("no such file")) })], "html failed: Error: no such file"],
  [[pageWith({ maxBytes: -1 })], "maxBytes must be a positive"],
  [[pageWith({ csp: { connect: [] } })], "csp.connect is not one of"],
  [[pageWith({ csp: { frameDomains: ["https://a.example; script-src *"] } })], "one origin in each"],
  [[pageWith({ permissions: { camera: true } })], "permissions.camera must be of type object"]
])("refuses mistake %# at the start", (items, message) => expect(start(items)).rejects.toThrow(message))

it("registers a page with a later tool, and keeps it until it is removed", async () => {
  const page = pageWith()
  const peer = await start([], { listChanged: true })
  const { register, remove } = peer.server.registry
  await Effect.runPromise(Effect.forEach(toolsOf(page), register, { concurrency: 2 }))
  await Effect.runPromise(Effect.forEach(["show", "refresh"], remove))
  expect(await read(peer)).toBeDefined()
  await Effect.runPromise(remove(page))
  expect(await read(peer)).toBeUndefined()
})

it("serves the new page after a reload", async () => {
  const [old, next] = ["a", "b"].map((letter, index) => ({
    items: toolsOf(pageWith({ html: letter.repeat(300_000 + 9000 * index) }))
  }))
  const peer = await start(old.items)
  await Effect.runPromise(swap(peer.server.core.catalog, old, next))
  expect((await read(peer)).text[0]).toBe("b")
})

it("keeps its code out of what every server loads", () => {
  const core = readFileSync(fromRoot("dist/internal/core.js"), "utf8")
  expect([core.includes("tools/call"), core.includes(ui), core.includes("prefersBorder")]).toEqual([true, false, false])
})

describe.each(["directly", "through a gateway"])("over HTTP, %s", (way) => {
  const html = '<p class="a">A line of a long page</p>\n'.repeat(110_000).slice(0, 4 * MiB)
  const serve = async (options = {}) => {
    const items = toolsOf(pageWith({ html, prefersBorder: true }))
    if (way === "directly") return listen({ items, ...options })
    return listen({ items: [Gateway.mount({ url: `${(await listen({ items })).root}/mcp` })], ...options })
  }
  const namesOf = async ({ client }) => (await client.listTools()).tools.map(({ name }) => name)

  it.each(httpClients)("serves a host with apps beside one without, with $name", async (kind) => {
    const { root } = await serve()
    const [host, plain] = await Promise.all([withApps, {}].map((more) => connectClient(kind, { root, ...more })))
    expect(host.client.getServerCapabilities().extensions).toEqual({ [ui]: {} })
    expect([await namesOf(host), await namesOf(plain)]).toEqual([["show", "refresh"], ["show"]])
    expect((await host.call("refresh")).content[0].text).toBe("refresh")
    // HTTP+SSE refuses a session's requests while its stream is behind.
    const reads = Promise.all((kind.transport === "sse" ? [1] : [1, 2, 3]).map(() => host.client.readResource({ uri })))
    await expect(plain.call("refresh")).rejects.toThrow("Unknown tool")
    expect((await plain.call("show")).content[0].text).toBe("show")
    for (const { contents } of await reads) {
      expect([contents[0].text === html, contents[0]._meta]).toEqual([true, { ui: { prefersBorder: true } }])
    }
  })

  it("lets a page call its tools with sessions: false", async () => {
    const host = await connectClient(httpClients[0], { root: (await serve({ sessions: false })).root, ...withApps })
    expect(await namesOf(host)).toEqual(["show", "refresh"])
    expect((await host.call("refresh")).content[0].text).toBe("refresh")
  })
})

describe("a gateway", () => {
  const upstream = { command: process.execPath, args: [fromRoot("test/fixtures/upstream-app.mjs")] }

  it.each(eras)("tells an older upstream of apps, and finds an included tool's unlisted page, in %s", async (era) => {
    const items = [Gateway.mount(upstream, { include: ["show", "refresh"] }), Gateway.mount(older(), { prefix: "o_" })]
    const [host, plain] = await Promise.all([withApps, {}].map((client) => serving(era, items, {}, client)))
    expect(await host.names()).toEqual(expect.arrayContaining(["show", "refresh"]))
    expect(await plain.names()).not.toContain("refresh")
    expect((await read(host)).text.length).toBe(300_000)
    expect((await host.list("resources")).map((each) => each.uri)).not.toContain(uri)
  })

  it("holds a page to the mount's limits and exclusions", async () => {
    for (const options of [{ limits: { maxOutputBytes: 1000 } }, { exclude: ["ui://*"] }]) {
      expect(await read(await through(eras[0], upstream, options, {}, withApps))).toBeUndefined()
    }
  })

  it("passes a page whose result has 5 MiB, and no more", async () => {
    const fitting = 5 * MiB - JSON.stringify({ contents: [{ uri, mimeType, text: "" }] }).length
    const sized = (bytes) => through(eras[0], { ...upstream, env: { BYTES: `${bytes}` } })
    expect((await read(await sized(fitting))).text.length).toBe(fitting)
    expect(await read(await sized(fitting + 1))).toBeUndefined()
  })

  it("declares nothing for an upstream without apps", async () => {
    expect((await through(eras[0], older(), {}, {}, withApps)).offers.extensions).toBeUndefined()
  })
})
