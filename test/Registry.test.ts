import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as Call from "../src/Call.ts"
import { Registry } from "../src/Registry.ts"
import * as Server from "../src/Server.ts"
import { serve, setupError, tool } from "./support/tools.ts"
import { call, eventually, notification, textOf } from "./support/wire.ts"

const run = Effect.runPromise
const saying = (name, text) => tool(name, { handler: () => Effect.succeed(text) })
const namesOf = async (peer) => (await peer.list()).map(({ name }) => name)

describe("a tool's name", () => {
  it.each(["", "a b", "a/b", "é", "a\n", "n".repeat(129)])("cannot be %j", async (name) => {
    expect(await setupError({ items: [tool(name)] })).toMatchObject({ _tag: "InvalidToolName", tool: name })
  })

  it.each(["A-z_0.9", "n".repeat(128), "__proto__", "constructor"])("can be %s", async (name) => {
    expect(textOf(await (await serve({ items: [tool(name)] })).call(name))).toBe("ok")
  })

  it.each([
    ["a.b", 1],
    ["n".repeat(65), 1],
    ["n".repeat(64), 0]
  ])("%s gets %d warnings on stderr, and none on stdout", async (name, warnings) => {
    const [stdout, stderr] = ["log", "error"].map((method) => vi.spyOn(console, method).mockImplementation(() => {}))
    onTestFinished(() => void vi.restoreAllMocks())
    await run(Server.make({ items: [tool(name)] }))
    expect(stderr.mock.calls.filter((line) => line.join().includes(name))).toHaveLength(warnings)
    expect(stdout).not.toHaveBeenCalled()
  })
})

describe("register", () => {
  it("refuses a second use of a name, and keeps the first", async () => {
    expect((await setupError({ items: [tool("t"), tool("t")] }))._tag).toBe("DuplicateTool")
    const peer = await serve({ items: [saying("t", "first")], listChanged: true })
    expect(await run(Effect.flip(peer.server.registry.register(tool("t"))))).toMatchObject({
      _tag: "DuplicateTool",
      tool: "t"
    })
    expect(textOf(await peer.call("t"))).toBe("first")
  })

  it("lets one of two concurrent uses of a name pass", async () => {
    const { registry } = await run(Server.make({}))
    const attempt = Effect.isSuccess(registry.register(tool("t", { input: { type: "object" } })))
    expect((await run(Effect.all([attempt, attempt], { concurrency: 2 }))).filter(Boolean)).toHaveLength(1)
  })

  it.each([
    ["is too long for any frame", { description: "x".repeat(266_240) }],
    ["cannot be written as JSON", { _meta: { n: 1n } }]
  ])("refuses a definition that %s", async (problem, options) => {
    const error = await setupError({ items: [tool("t", options)] })
    expect(error).toMatchObject({ _tag: "InvalidToolSchema", message: expect.stringContaining(problem) })
  })

  it("keeps the services of its place, under those of the request", async () => {
    const [Own, Shared] = [Context.Service<string>("Own"), Context.Service<string>("Shared")]
    const handler = () => Effect.all([Own, Shared])
    const peer = await serve({ listChanged: true }, { services: Layer.succeed(Shared, "request") })
    const registered = peer.server.registry.register(tool("t", { handler, visible: Effect.as(Own, true) }))
    await run(registered.pipe(Effect.provideService(Own, "own "), Effect.provideService(Shared, "registration")))
    expect(textOf(await peer.call("t"))).toBe("own request")
  })

  it("works from a handler, whose call and scope the new tool does not inherit", async () => {
    let closed = 0
    const count = Effect.addFinalizer(() => Effect.sync(() => closed++))
    const added = tool("added", {
      handler: () =>
        Effect.andThen(
          count,
          Effect.map(Call.Call, ({ name }) => `${name} ${closed}`)
        )
    })
    const handler = () =>
      Effect.as(
        Registry.use((registry) => registry.register(added)),
        "done"
      )
    const peer = await serve({ items: [tool("add", { handler })], listChanged: true })
    await peer.call("add")
    expect([textOf(await peer.call("added")), closed]).toEqual(["added 0", 1])
  })
})

describe("while serving", () => {
  it("nothing changes without listChanged, though it may before and after", async () => {
    const peer = await serve({ items: [tool("a")] })
    const { registry } = peer.server
    for (const change of [registry.register(tool("b")), registry.remove("a")]) {
      expect(await run(Effect.flip(change))).toMatchObject({ _tag: "InvalidConfig", field: "listChanged" })
    }
    expect(await namesOf(peer)).toEqual(["a"])
    await peer.end()
    expect(await run(registry.remove("a"))).toBe(true)
  })

  it("each change is announced and listed", async () => {
    const [a, b] = [tool("a"), tool("b")]
    const peer = await serve({ items: [a], listChanged: true })
    const { registry } = peer.server
    peer.send(notification("notifications/initialized"))
    for (const [change, names] of [
      [registry.register(b), ["a", "b"]],
      [registry.remove("a"), ["b"]],
      [registry.register(a), ["b", "a"]],
      [registry.remove(b), ["a"]]
    ]) {
      await run(change)
      await peer.inbox.notice("notifications/tools/list_changed")
      expect(await namesOf(peer)).toEqual(names)
    }
    expect(await run(registry.remove("b"))).toBe(false)
  })

  it("a removed tool finishes its running call, and is unknown to one that waited", async () => {
    const release = Deferred.makeUnsafe()
    const peer = await serve({
      items: [tool("t", { concurrency: 1, handler: () => Deferred.await(release) })],
      listChanged: true
    })
    peer.send(call(1, "t"), call(2, "t"))
    await eventually(async () => {
      const { running, waiting } = await run(peer.server.stats)
      return running === 1 && waiting === 1
    })
    await run(Effect.andThen(peer.server.registry.remove("t"), Deferred.succeed(release, "done")))
    expect(textOf(await peer.inbox.reply(1))).toBe("done")
    expect((await peer.inbox.reply(2)).error).toMatchObject({ code: -32602, message: 'Unknown tool: "t"' })
  })
})
