/** What upstreams make a gateway hold is charged to `limits.memory`. */
import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Tool from "../../../../src/Tool.ts"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { instanceBytes } from "../../../../src/internal/features/gateway/pool.ts"
import { byHeader, older, personal, through } from "../../../support/gateway.ts"
import { listen, openSession, postStateless, readEvents } from "../../../support/http.ts"
import { rogue } from "../../../support/rogue.ts"
import { call, eventually, request, textOf } from "../../../support/wire.ts"

const limits = { memory: 16 * MiB }

test.each([
  ["as it arrives", "long", { bytes: 15 * MiB }],
  ["once it is parsed", "pairs", { count: 200_000 }]
])("a reply that has no room %s fails its own call, and says that the tool ran", async (_, name, args) => {
  const peer = await through("2025-11-25", rogue().target, {}, { limits })
  const { memory } = peer.server.core
  await peer.call("echo", { message: "" })
  const atRest = memory.total
  expect(JSON.stringify(await peer.call(name, args))).toContain("The tool did run, but its result found no room")
  expect((await peer.call("pairs", { count: 1000 })).result.structuredContent.pairs).toHaveLength(1000)
  await eventually(() => memory.total <= atRest)
})

test("a caller pays for its instance, its own lists, its links and its subscriptions, until they end", async () => {
  const items = [Gateway.mount(await personal("mcp")), Gateway.mount(older(), { isolation: "shared", prefix: "o_" })]
  const { root, server, runtime } = await listen({ items, limits, caller: byHeader })
  const { memory } = server.core
  const ada = await openSession(root, { headers: { "x-caller": "ada" } })
  const costs = async (least, message) => {
    const before = memory.heldBy("ada")
    expect(await ada.ask(message)).toHaveProperty("result")
    await eventually(() => memory.heldBy("ada") >= before + least)
  }
  await ada.ask(request(1, "tools/list"))
  await costs(instanceBytes, call(2, "peek"))
  readEvents(await ada.get())
  await costs(8 * KiB, request(4, "resources/subscribe", { uri: "state://all" }))
  const content = Array.from({ length: 200 }, (_, at) => ({ type: "resource_link", uri: `doc://${at}`, name: "n" }))
  await costs(100 * KiB, call(5, "o_give", { result: { content } }))
  await costs(100 * KiB, call(6, "keep", { tag: "x".repeat(20 * KiB) }))
  await runtime.dispose()
  await eventually(() => memory.total === 0)
})

test("a caller for whose instance there is no room is refused, and served once there is", async () => {
  const { root, server } = await listen({ items: [Gateway.mount(await personal("mcp"))], limits, caller: byHeader })
  const { memory } = server.core
  // An idle connection of hers would be closed to make the room.
  const ada = await openSession(root, { headers: { "x-caller": "ada", connection: "close" } })
  await ada.ask(request(1, "tools/list"))
  const taken = memory.lease("bob")
  await eventually(() => memory.heldBy("ada") < 8 * KiB)
  taken.set(memory.capacity - memory.total - instanceBytes + 1)
  expect((await ada.ask(call(2, "peek"))).error).toMatchObject({
    code: -31000,
    message: expect.stringContaining("limits.memory")
  })
  taken.release()
  expect(textOf(await ada.ask(call(3, "peek")))).toBe("[]")
})

test("callers who wait for a mount's slow function leave room for those of other tools", async () => {
  let [begun, answered, finish] = [0, 0, undefined]
  const slow = new Promise((resolve) => (finish = () => resolve({})))
  const target = { ...(await personal("mcp")), headers: () => (begun++, slow) }
  const mount = Gateway.mount(target, { prefix: "slow_", isolation: "shared" })
  const items = [mount, Tool.make("own", { execute: () => "served" })]
  const { root, server } = await listen({ items, limits: { memory: 8 * MiB }, caller: byHeader })
  const { memory } = server.core
  const as = async (caller, name) =>
    (await postStateless(root, call(1, name), { headers: { "x-caller": caller } })).text()

  const waiting = []
  for (let at = 0; at < 150; at++) {
    const before = begun + answered
    waiting.push(
      as(`caller ${at}`, "slow_peek")
        .catch(String)
        .finally(() => answered++)
    )
    await eventually(() => begun + answered > before)
  }
  expect(begun).toBeGreaterThanOrEqual(56)
  expect(memory.total).toBeLessThan(memory.ample)
  expect(await waiting.at(-1)).toContain("limits.memory is used up")
  expect(await as("ada", "own")).toContain("served")

  finish()
  await Promise.all(waiting)
  expect(await as("ada", "slow_peek")).toContain('"text":"[]"')
})
