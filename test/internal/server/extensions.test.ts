import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import * as Call from "../../../src/Call.ts"
import { encode } from "../../../src/internal/base/json.ts"
import { resultOf } from "../../../src/internal/protocol/messages.ts"
import { publish } from "../../../src/internal/server/extensions.ts"
import * as Redis from "../../../src/Redis.ts"
import * as Tool from "../../../src/Tool.ts"
import { listen, openSession, postStateless, readEvents, replyIn } from "../../support/http.ts"
import { eras, open, running, valueOf } from "../../support/peer.ts"
import { at, describeRedis, ownRedis } from "../../support/redis.ts"
import { request, stateless } from "../../support/wire.ts"

const id = "com.example/tally"

/** A whole extension. It counts the calls of tools that have `tally: true`, on every node. */
const tally = {
  id,
  revisions: "all",
  capability: { unit: "calls" },
  open: (core) =>
    Effect.sync(() => {
      const counts = new Map()
      const watchers = new Set()
      const count = (name) => {
        counts.set(name, (counts.get(name) ?? 0) + 1)
        for (const watcher of watchers) watcher.notify("notifications/tally", () => `"name":"${name}"`, watcher)
      }
      const get = (_, { request: { params } }) => Effect.succeed(resultOf({ count: counts.get(params.name) ?? 0 }))
      return {
        methods: [{ name: "tally/get", kind: "instant", subject: "name", handler: get }],
        callTool: (call, next) => {
          if (!call.tool.options.tally) return next(call)
          count(call.tool.key)
          return Effect.andThen(publish(core, id, call.tool.key), next(call))
        },
        listing: (listing, entry, port) =>
          entry.options.tally && port.extensions[id]
            ? encode({ ...JSON.parse(listing.text), _meta: { [id]: counts.get(entry.key) ?? 0 } })
            : listing,
        listenFilters: {
          tally: (_, subscription) =>
            Effect.acquireRelease(
              Effect.sync(() => watchers.add(subscription).size),
              () => Effect.sync(() => watchers.delete(subscription))
            )
        },
        topics: { [id]: count }
      }
    })
}

const counted = {
  ...Tool.make("greet", { tally: true, handler: () => Effect.succeed("hi") }),
  optionTypes: { tally: "boolean" },
  extensions: [tally]
}
const declared = running(Effect.map(Call.Call, (call) => call.extensions))
const items = [counted, declared]
const capabilities = { extensions: { [id]: { style: "roman" }, "com.example/other": {} } }
const greet = request(1, "tools/call", { name: "greet" })
const getTally = request(2, "tally/get", { name: "greet" })

describe.each(eras)("on stdio in %s", (revision) => {
  test("an extension adds a capability and a method, wraps calls and decorates listings", async () => {
    const peer = await open(revision, { items }, { capabilities })
    expect(peer.offers.extensions).toEqual({ [id]: { unit: "calls" } })
    expect((await peer.request("tools/call", { name: "greet" })).result.content[0].text).toBe("hi")
    expect((await peer.request("tally/get", { name: "greet" })).result.count).toBe(1)
    expect((await peer.request("tools/list")).result.tools.map(({ _meta }) => _meta)).toEqual([{ [id]: 1 }, undefined])
  })

  test("a handler sees the client's settings for the server's extensions, and for no others", async () => {
    const peer = await open(revision, { items }, { capabilities })
    expect(valueOf(await peer.request("tools/call", { name: "run" }))).toEqual({ [id]: { style: "roman" } })
  })

  test.each([
    [256, true],
    [257, false]
  ])("settings of %i bytes are kept: %s", async (bytes, kept) => {
    const settings = { a: "x".repeat(bytes - '{"a":""}'.length) }
    const peer = await open(revision, { items }, { capabilities: { extensions: { [id]: settings } } })
    expect(valueOf(await peer.request("tools/call", { name: "run" }))).toEqual({ [id]: kept ? settings : {} })
  })

  test("a server whose items do not use an extension does not have it", async () => {
    const peer = await open(revision, { items: [declared] }, { capabilities })
    expect(peer.offers.extensions).toBeUndefined()
    expect((await peer.request("tally/get", { name: "greet" })).error.code).toBe(-32601)
    expect(valueOf(await peer.request("tools/call", { name: "run" }))).toEqual({})
  })
})

test("an extension of the stateless revisions is not offered to older clients", async () => {
  const peer = await open("2025-11-25", { items: [{ ...counted, extensions: [{ ...tally, revisions: "stateless" }] }] })
  expect(peer.offers.extensions).toBeUndefined()
  await peer.request("tools/call", { name: "greet" })
  expect((await peer.request("tally/get", { name: "greet" })).error.code).toBe(-32601)
  expect((await peer.ask(stateless(request("new", "tally/get", { name: "greet" })))).result.count).toBe(0)
})

test("a registration that is refused opens no extension, and none may replace a method", async () => {
  const peer = await open("2026-07-28", { items: [declared], listChanged: true })
  const register = (item) => Effect.runPromise(peer.server.registry.register(item))
  await expect(register({ ...declared, extensions: [tally] })).rejects.toThrow("already registered")
  const usurper = { ...tally, open: () => Effect.succeed({ methods: [{ name: "tools/list" }] }) }
  await expect(register({ ...counted, extensions: [usurper] })).rejects.toThrow("cannot add tools/list")
  expect((await peer.request("server/discover")).result.capabilities.extensions).toBeUndefined()
})

test("over HTTP, the method's subject must match Mcp-Name, and a listen filter lasts as long as its listen", async () => {
  const { root } = await listen({ items })
  const listenTo = request(3, "subscriptions/listen", { notifications: { tally: true } })
  const events = readEvents(await postStateless(root, listenTo))
  expect((await events.inbox.take(() => true)).params.notifications).toEqual({ tally: 1 })
  await postStateless(root, greet)
  expect(await events.inbox.take(() => true)).toMatchObject({
    method: "notifications/tally",
    params: { name: "greet" }
  })
  expect((await replyIn(await postStateless(root, getTally))).result.count).toBe(1)
  const mismatched = await postStateless(root, getTally, { headers: { "mcp-name": "other" } })
  expect((await mismatched.json()).error.code).toBe(-32020)

  await events.close()
  await expect
    .poll(
      async () => {
        const next = readEvents(await postStateless(root, listenTo))
        const { params } = await next.inbox.take(() => true)
        await next.close()
        return params.notifications.tally
      },
      { timeout: 20_000 }
    )
    .toBe(1)
})

describeRedis("on two nodes", () => {
  test("a topic reaches the other node, which also knows the extensions of a session", async () => {
    const { url } = await ownRedis()
    const start = () => listen({ items, stateKeys: [new Uint8Array(32)] }, Redis.layer({ url }))
    const [first, second] = [await start(), await start()]
    const session = await openSession(first.root, { capabilities })
    await postStateless(first.root, greet)
    await expect
      .poll(async () => (await replyIn(await postStateless(second.root, getTally))).result.count, { timeout: 20_000 })
      .toBe(1)
    const reply = await at(second, session).ask(request(4, "tools/call", { name: "run" }))
    expect(valueOf(reply)).toEqual({ [id]: { style: "roman" } })
  })
})
