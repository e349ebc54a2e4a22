import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import { InvalidConfig } from "../../../../src/Errors.ts"
import { ForwardedError } from "../../../../src/internal/base/errors.ts"
import { ForwardedResult } from "../../../../src/internal/protocol/forwarded.ts"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Server from "../../../../src/Server.ts"
import * as Tool from "../../../../src/Tool.ts"
import { eras, open } from "../../../support/peer.ts"

const tool = (name, text = name) => Tool.make(name, { handler: () => Effect.succeed(text) })

const sourceOf = (items, more = {}) => {
  const source = {
    _tag: "Source",
    name: "stock",
    offers: ["tools", "resources", "prompts"],
    changes: true,
    closed: 0,
    open: (place) =>
      Effect.gen(function* () {
        Object.assign(source, { place, replace: (next) => Effect.runPromise(place.replace(next)) })
        yield* Effect.addFinalizer(() => Effect.sync(() => source.closed++))
        yield* place.replace(items)
      }),
    ...more
  }
  return source
}

const namesOf = async (peer) => (await peer.request("tools/list")).result.tools.map(({ name }) => name)
const changed = "notifications/tools/list_changed"

describe.each(eras)("in %s", (revision) => {
  const listening = async (options) => {
    const peer = await open(revision, options)
    if (revision === "2026-07-28") peer.start("subscriptions/listen", { notifications: { toolsListChanged: true } })
    await namesOf(peer)
    return peer
  }

  test("a source declares what it may offer before it has any of it", async () => {
    const { offers } = await open(revision, { items: [sourceOf([])] })
    expect(offers).toMatchObject({ tools: { listChanged: true }, prompts: { listChanged: true } })
  })

  test("it replaces its own items, which keep their places, and clients hear of it", async () => {
    const source = sourceOf([tool("a"), tool("b"), tool("c")])
    const peer = await listening({ items: [source, tool("own")] })
    expect(await source.replace([tool("d"), tool("b", "new"), tool("a")])).toEqual([])
    expect(await namesOf(peer)).toEqual(["a", "b", "own", "d"])
    expect((await peer.request("tools/call", { name: "b" })).result.content[0].text).toBe("new")
    expect(await peer.heard(changed)).toHaveLength(1)
  })

  test("the same items again are no change", async () => {
    const items = [tool("a")]
    const source = sourceOf(items)
    const peer = await listening({ items: [source] })
    await source.replace(items)
    expect(await peer.heard(changed)).toEqual([])
  })
})

test("an item that is wrong, or whose name is taken, is left out and the rest are served", async () => {
  const source = sourceOf([])
  const peer = await open("2025-11-25", { items: [tool("own"), source] })
  const objections = await source.replace([tool("own", "taken"), tool("no good"), tool("a"), tool("a")])
  expect(objections.map(({ _tag }) => _tag)).toEqual(["DuplicateTool", "InvalidToolName", "DuplicateTool"])
  expect(await namesOf(peer)).toEqual(["own", "a"])
  expect((await peer.request("tools/call", { name: "own" })).result.content[0].text).toBe("own")
})

test("a source closes with its server, when it is removed, and when the server fails to start", async () => {
  const [kept, removed, early] = [sourceOf([tool("a")]), sourceOf([tool("b")]), sourceOf([])]
  const peer = await open("2025-11-25", { items: [kept, removed], listChanged: true })
  expect(await Effect.runPromise(peer.server.registry.remove(removed))).toBe(true)
  await removed.replace([tool("late")])
  expect([await namesOf(peer), kept.closed, removed.closed]).toEqual([["a"], 0, 1])
  await peer.runtime.dispose()
  expect([kept.closed, removed.closed]).toEqual([1, 1])

  const broken = sourceOf([], { open: () => new InvalidConfig({ field: "path", problem: "is missing" }) })
  await expect(Effect.runPromise(Server.make({ items: [early, broken] }))).rejects.toThrow("path is missing")
  expect(early.closed).toBe(1)
})

describe("what another server answered", () => {
  const forward = (sent) => ({ handler: () => Effect.succeed(new ForwardedResult(sent)) })
  const audio = { type: "audio", data: "AA==", mimeType: "audio/wav" }
  const called = { content: [audio, { type: "future" }], structuredContent: [1], extra: 1, _meta: { a: 1 } }
  const read = { contents: [{ uri: "x://other", text: "t" }], ttlMs: 5, cacheScope: "public" }
  const got = { messages: [{ role: "assistant", content: audio }] }
  const error = { code: -32099, message: "Out of stock", data: { left: 0 } }
  const items = [
    Tool.make("call", forward({ ...called, resultType: "complete" })),
    Tool.make("fail", { handler: () => Effect.fail(new ForwardedError(error)) }),
    Resource.make("x://one", { name: "one", ...forward(read) }),
    Prompt.make("get", forward(got))
  ]

  test("passes as it came", async () => {
    const peer = await open("2026-07-28", { items })
    expect((await peer.request("tools/call", { name: "call" })).result).toMatchObject(called)
    expect((await peer.request("resources/read", { uri: "x://one" })).result).toMatchObject(read)
    expect((await peer.request("prompts/get", { name: "get" })).result).toMatchObject(got)
    expect((await peer.request("tools/call", { name: "fail" })).error).toEqual(error)
  })

  test("loses only what the client's revision lacks", async () => {
    const text = { type: "text", text: expect.stringContaining("audio/wav") }
    const oldest = await open("2024-11-05", { items })
    expect((await oldest.request("tools/call", { name: "call" })).result).toEqual({
      content: [text, { type: "future" }],
      extra: 1,
      _meta: { a: 1 }
    })
    expect((await oldest.request("prompts/get", { name: "get" })).result.messages[0].content).toEqual(text)
    expect((await oldest.request("resources/read", { uri: "x://one" })).result).toEqual({ contents: read.contents })
    const older = await open("2025-11-25", { items })
    expect((await older.request("tools/call", { name: "call" })).result.structuredContent).toEqual({ result: [1] })
  })

  test("gets the `content` that it lacks, and is refused if it is not finished", async () => {
    const bare = Tool.make("bare", forward({ structuredContent: [1] }))
    const unfinished = Tool.make("unfinished", forward({ resultType: "input_required", requestState: "theirs" }))
    const peer = await open("2025-06-18", { items: [bare, unfinished] })
    expect((await peer.request("tools/call", { name: "bare" })).result).toEqual({
      content: [],
      structuredContent: { result: [1] }
    })
    expect((await peer.request("tools/call", { name: "unfinished" })).error.code).toBe(-32603)
  })

  test("is still within the bound on results", async () => {
    const huge = Tool.make("huge", forward({ content: [{ type: "text", text: "x".repeat(2000) }] }))
    const peer = await open("2026-07-28", { items: [huge], limits: { maxOutputBytes: 1000 } })
    expect((await peer.request("tools/call", { name: "huge" })).error.message).toContain("maxOutputBytes")
  })
})
