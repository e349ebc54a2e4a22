/** What upstreams make a gateway hold is charged to `limits.memory`. */
import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Tool from "../../../../src/Tool.ts"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { instanceBytes } from "../../../../src/internal/features/gateway/pool.ts"
import { clock } from "../../../support/clock.ts"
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

/** A server with mounts `slow0_` and so on, whose function waits for `finish`, and `quick_`, whose function does not. */
const withSlowMounts = async (count, own = []) => {
  let [begun, answered, finish] = [0, 0, undefined]
  const slow = new Promise((resolve) => (finish = () => resolve({})))
  const target = await personal("mcp")
  const mount = (prefix, headers) => Gateway.mount({ ...target, headers }, { prefix, isolation: "shared" })
  const items = [
    ...Array.from({ length: count }, (_, at) => mount(`slow${at}_`, () => (begun++, slow))),
    mount("quick_", () => ({})),
    Tool.make("own", { execute: () => "served" }),
    ...own
  ]
  const { root, server } = await listen({ items, limits: { memory: 8 * MiB }, caller: byHeader })
  const as = async (caller, message) => (await postStateless(root, message, { headers: { "x-caller": caller } })).text()
  const waiting = []
  const crowd = async (at) => {
    for (let left = 80; left > 0; left--) {
      const before = begun + answered
      const reply = as(`caller ${waiting.length}`, call(1, `slow${at}_peek`))
      waiting.push(reply.catch(String).finally(() => answered++))
      await eventually(() => begun + answered > before)
    }
  }
  clock.stop()
  for (let at = 0; at < count; at++) await crowd(at)
  clock.start()
  return { as, begun, waiting, memory: server.core.memory, finish: () => (finish(), Promise.all(waiting)) }
}

test.each([1, 4])("callers who wait for the slow functions of %i mounts leave room for all others", async (count) => {
  const { as, begun, waiting, memory, finish } = await withSlowMounts(count)
  expect(begun).toBeGreaterThanOrEqual(56)
  expect(memory.total).toBeLessThan(memory.ample)
  expect(JSON.parse(await waiting.at(-1)).error.code).toBe(-31000)
  const prompt = request(1, "prompts/get", { name: "slow0_any" })
  expect(JSON.parse(await as("ada", prompt)).error.code).toBe(-31000)
  expect(await as("ada", call(1, "own"))).toContain("served")
  expect(await as("ada", call(1, "quick_peek"))).toContain('"text":"[]"')

  await finish()
  expect(await as("ada", call(1, "slow0_peek"))).toContain('"text":"[]"')
})

test("a mount that has no room does not tell a hidden tool from an unknown one", async () => {
  const hidden = Tool.make("slow0_hidden", { visible: () => false, execute: () => "served" })
  const { as, finish } = await withSlowMounts(1, [hidden])
  const unknown = await as("ada", call(1, "slow0_absent"))
  expect(unknown).toContain("Unknown tool")
  expect(await as("ada", call(1, "slow0_hidden"))).toBe(unknown.replace("absent", "hidden"))
  await finish()
})
