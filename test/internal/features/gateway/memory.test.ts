/** What upstreams make a gateway hold is charged to `limits.memory`. */
import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Tool from "../../../../src/Tool.ts"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { mountsOf } from "../../../../src/internal/features/gateway/mounts.ts"
import { instanceBytes } from "../../../../src/internal/features/gateway/pool.ts"
import { preparationBytes } from "../../../../src/internal/features/gateway/preparing.ts"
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

/**
 * A server with mounts `slow0_` and so on, and `quick_`. The function of each slow one waits for `finish`, for all but Ada, and has
 * been called by a crowd: of known callers, or of anonymous ones.
 */
const withSlowMounts = async (count, { own = [], isAnonymous = false, toolSearch = false } = {}) => {
  let [begun, answered, finish] = [0, 0, undefined]
  const slow = new Promise((resolve) => (finish = () => resolve({})))
  const target = await personal("mcp")
  const mount = (prefix, headers) => Gateway.mount({ ...target, headers }, { prefix, isolation: "shared" })
  const waitUnlessAda = ({ caller }) => (caller === "ada" ? {} : (begun++, slow))
  const items = [
    ...Array.from({ length: count }, (_, at) => mount(`slow${at}_`, waitUnlessAda)),
    mount("quick_", () => ({})),
    Tool.make("own", { execute: () => "served" }),
    ...own
  ]
  const { root, server } = await listen({ items, toolSearch, limits: { memory: 8 * MiB }, caller: byHeader })
  const as = async (caller, message) =>
    (await postStateless(root, message, { headers: caller ? { "x-caller": caller } : {} })).text()
  const waiting = []
  clock.stop()
  for (let at = 0; at < 36 * count; at++) {
    const before = begun + answered
    const reply = as(isAnonymous ? undefined : `caller ${at}`, call(1, `slow${Math.floor(at / 36)}_peek`))
    waiting.push(reply.catch(String).finally(() => answered++))
    await eventually(() => begun + answered > before)
  }
  return { as, begun, waiting, core: server.core, finish: () => (clock.start(), finish(), Promise.all(waiting)) }
}

const codeOf = (text) => JSON.parse(text).error?.code
const peeked = '"text":"[]"'

test.each([1, 4])(
  "the callers who wait for %i slow mounts leave room for others, and give it all back",
  async (count) => {
    const { as, begun, waiting, core, finish } = await withSlowMounts(count)
    expect(begun).toBeGreaterThanOrEqual(28)
    expect(begun).toBeLessThanOrEqual(75)
    expect(core.memory.heldBy("caller 0")).toBeGreaterThan(preparationBytes)
    expect(core.memory.total - core.memory.spare).toBeGreaterThan(begun * preparationBytes)
    expect(core.memory.total).toBeLessThan(core.memory.ample)
    expect(await waiting.at(-1)).toContain("limits.memory is used up")
    expect(await as("bob", call(1, "own"))).toContain("served")
    clock.start()
    expect(await as("bob", call(1, "quick_peek"))).toContain(peeked)

    await finish()
    await eventually(() => mountsOf(core.catalog).preparations.total === 0)
    await eventually(() => core.memory.total - core.memory.spare < 512 * KiB)
    expect(await as("bob", call(1, "slow0_peek"))).toContain(peeked)
  }
)

test("with no room to get a mount's lists, a request is refused, and is not told that items are missing", async () => {
  const { as, core, finish } = await withSlowMounts(1, { toolSearch: true })
  for (const message of [
    call(1, "slow0_peek"),
    request(1, "prompts/get", { name: "slow0_any" }),
    request(1, "resources/read", { uri: "state://all" }),
    request(1, "subscriptions/listen", { notifications: { resourceSubscriptions: ["state://all"] } }),
    request(1, "tools/list"),
    call(1, "search_tools", { query: "peek" }),
    call(1, "call_tool", { name: "slow0_peek", arguments: {} })
  ])
    expect(codeOf(await as("bob", message)), message.method).toBe(-31000)
  await finish()

  // There are places again, but the memory has no room for a wait.
  const victimsFor = core.memory.victimsFor.bind(core.memory)
  core.memory.victimsFor = (lease, more, limit) =>
    more > preparationBytes && more < preparationBytes + KiB ? undefined : victimsFor(lease, more, limit)
  expect(codeOf(await as("eve", request(1, "tools/list")))).toBe(-31000)
  await eventually(() => mountsOf(core.catalog).preparations.total === 0)
})

test.each([1, 4])("%i mounts whose functions hang are left out of lists, like those that are down", async (count) => {
  const { as, finish } = await withSlowMounts(count)
  await clock.advance(10_000)
  clock.start()
  const names = JSON.parse(await as("ada", request(1, "tools/list"))).result.tools.map(({ name }) => name)
  expect(names).toEqual(expect.arrayContaining(["own", "quick_peek"]))
  expect(names).not.toContain("slow0_peek")
  await finish()
})

test("anonymous callers who wait for slow mounts leave a known one its place at each", async () => {
  const { as, finish } = await withSlowMounts(4, { isAnonymous: true })
  clock.start()
  for (const name of ["slow0_peek", "quick_peek"]) expect(await as("ada", call(1, name))).toContain(peeked)
  await finish()
})

test.each(["slow0_", "connect_"])(
  "a hidden tool %shidden is like an unknown one, with room or without",
  async (start) => {
    const hidden = Tool.make(`${start}hidden`, { visible: () => false, execute: () => "served" })
    const { as, finish } = await withSlowMounts(1, { own: [hidden] })
    const compare = async () => {
      const ofHidden = await as("bob", call(1, `${start}hidden`))
      expect(JSON.parse(ofHidden).error.message).toBe(`Unknown tool: "${start}hidden"`)
      expect(await as("bob", call(1, `${start}absent`))).toBe(ofHidden.replace("hidden", "absent"))
    }
    await compare()
    await finish()
    await compare()
  }
)

test("callers who list many mounts at once all get whole lists", async () => {
  let [begun, finish] = [0, undefined]
  const slow = new Promise((resolve) => (finish = () => resolve({})))
  const target = { ...(await personal("mcp")), headers: () => (begun++, slow) }
  const items = Array.from({ length: 10 }, (_, at) => Gateway.mount(target, { prefix: `m${at}_`, isolation: "shared" }))
  const { root } = await listen({ items, limits: { memory: 8 * MiB }, caller: byHeader })
  clock.stop()
  const lists = Array.from({ length: 11 }, async (_, at) => {
    const response = await postStateless(root, request(1, "tools/list"), { headers: { "x-caller": `caller ${at}` } })
    return (await response.text()).match(/"m\d_peek"/g)?.length
  })
  await eventually(() => begun === 110)
  clock.start()
  finish()
  expect(await Promise.all(lists)).toEqual(lists.map(() => 10))
})

test("the answer to a question gets to its call, though there is no room to wait for the mount", async () => {
  let [isSlow, begun, finish] = [false, 0, undefined]
  const slow = new Promise((resolve) => (finish = () => resolve({})))
  const mount = Gateway.mount({ ...(await personal("mcp")), headers: () => (isSlow ? (begun++, slow) : {}) })
  const { root } = await listen({ items: [mount], limits: { memory: 8 * MiB } })
  const send = async (more) => {
    const message = request(1, "tools/call", { name: "chat", arguments: { tag: "t", asks: true }, ...more })
    return (await postStateless(root, message, { capabilities: { elicitation: { form: {} } } })).json()
  }
  const { inputRequests, requestState } = (await send()).result

  isSlow = true
  clock.stop()
  const waiting = Array.from({ length: 28 }, () => postStateless(root, call(1, "peek")).catch(String))
  await eventually(() => begun === 28)
  expect((await send()).error.code).toBe(-31000)
  const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "accept", content: { name: "x" } } }
  expect(JSON.parse(textOf(await send({ requestState, inputResponses })))).toEqual({ tag: "t", answer: "x" })
  clock.start()
  finish()
  await Promise.all(waiting)
})
