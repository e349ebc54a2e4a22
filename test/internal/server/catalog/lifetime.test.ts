/** A server that was made with no scope closes what it holds when nobody uses it, and no sooner. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Server from "../../../../src/Server.ts"
import * as Testing from "../../../../src/Testing.ts"
import * as Tool from "../../../../src/Tool.ts"
import { isRunning, older } from "../../../support/gateway.ts"
import { eventually } from "../../../support/wire.ts"

const run = Effect.runPromise

const connect = async (server, options?) => {
  const scope = Scope.makeUnsafe()
  const end = () => run(Scope.close(scope, Exit.void))
  onTestFinished(end)
  const client = await run(Scope.provide(Testing.connect(server, options), scope))
  return {
    end,
    call: (name, input?) => run(client.call(name, input)),
    names: async () => (await run(client.list("tools"))).map(({ name }) => name)
  }
}

const pidOf = async (client, prefix = "") => JSON.parse((await client.call(`${prefix}seen`)).text).pid

describe("a server with no scope", () => {
  it.each([0, 1])("keeps its upstream for the other connection when connection %i ends", async (first) => {
    const server = await run(Server.make({ items: [Gateway.mount(older())] }))
    const clients = [await connect(server), await connect(server)]
    const pid = await pidOf(clients[0])
    await clients[first].end()
    await run(server.done)
    expect(await pidOf(clients[1 - first])).toBe(pid)
    await clients[1 - first].end()
    await eventually(() => !isRunning(pid))
  })

  it("starts its upstreams again for a later connection, even one that comes while they close", async () => {
    const server = await run(Server.make({ items: [Gateway.mount(older())] }))
    let client = await connect(server)
    const names = await client.names()
    for (const waits of [true, false]) {
      const pid = await pidOf(client)
      const ended = client.end()
      if (waits) await ended
      client = await connect(server)
      expect(await client.names()).toEqual(names)
      expect(isRunning(await pidOf(client))).toBe(true)
      if (waits) await eventually(() => !isRunning(pid))
    }
  })

  it("keeps what was registered and removed between two connections", async () => {
    const [a, b] = ["a", "b"].map((prefix) => Gateway.mount(older(), { prefix: `${prefix}_`, include: ["seen"] }))
    const server = await run(Server.make({ items: [a] }))
    await (await connect(server)).end()
    await run(server.registry.remove(a))
    await run(server.registry.register(b))
    await run(server.registry.register(Tool.make("own", { execute: () => "" })))
    for (let count = 0; count < 2; count++) {
      const client = await connect(server)
      expect(await client.names()).toEqual(["own", "b_seen"])
      expect(isRunning(await pidOf(client, "b_"))).toBe(true)
      await client.end()
    }
  })

  it("leaves nothing open after a registration between connections, and closes nothing before the first", async () => {
    const counts = { opened: 0, closed: 0 }
    const held = Effect.acquireRelease(
      Effect.sync(() => counts.opened++),
      () => Effect.sync(() => counts.closed++)
    )
    const source = { _tag: "Source", name: "source", offers: [], changes: false, open: () => held }
    const server = await run(Server.make({ items: [source], listChanged: true }))
    const register = (name) => run(Effect.isSuccess(server.registry.register(Tool.make(name, { execute: () => "" }))))
    await register("before")
    const client = await connect(server)
    await register("during")
    expect(counts).toEqual({ opened: 1, closed: 0 })
    await client.end()
    for (const succeeds of [true, false]) {
      expect(await register("after")).toBe(succeeds)
      expect(counts.closed).toBe(counts.opened)
    }
  })

  it("has its tasks, paging and tool search for a later connection", async () => {
    const items = [
      Tool.make("job", { task: true, execute: () => "done" }),
      Tool.make("long", { paging: true, execute: () => "word ".repeat(100_000) })
    ]
    const server = await run(Server.make({ items, toolSearch: true }))
    for (let count = 0; count < 3; count++) {
      const client = await connect(server)
      expect((await client.call("call_tool", { name: "job" })).text).toBe("done")
      const [, cursor] = /"cursor": ?"([^"]+)"/.exec((await client.call("long")).text)
      expect((await client.call("read_more", { cursor })).text).toContain("word")
      await client.end()
    }
  })
})

it("a server with a scope keeps its upstream between connections, until that scope closes", async () => {
  const scope = Scope.makeUnsafe()
  const server = await run(Scope.provide(Server.make({ items: [Gateway.mount(older())] }), scope))
  const first = await connect(server)
  const pid = await pidOf(first)
  await first.end()
  expect(await pidOf(await connect(server))).toBe(pid)
  await run(Scope.close(scope, Exit.void))
  await eventually(() => !isRunning(pid))
})
