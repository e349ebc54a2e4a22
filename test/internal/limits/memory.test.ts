/** One peer's calls within `limits.memory`. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import { Call, log } from "../../../src/Call.ts"
import { ForwardedError, ServerFault } from "../../../src/internal/base/errors.ts"
import { refusal } from "../../../src/internal/protocol/messages.ts"
import * as Limits from "../../../src/Limits.ts"
import * as Tool from "../../../src/Tool.ts"
import { collectGarbage } from "../../support/garbage.ts"
import { clock } from "../../support/clock.ts"
import { argumentsOf, costly, held, MiB, rows, sized } from "../../support/large.ts"
import { eras, open } from "../../support/peer.ts"
import { tool } from "../../support/tools.ts"
import { eventually } from "../../support/wire.ts"

const limits = { memory: 76 * MiB }
const serve = (items, more = {}) => open("2025-11-25", { items, limits, ...more })
const start = (peer, count, args) =>
  Array.from({ length: count }, () => peer.start("tools/call", { name: "held", arguments: args }))

test("calls that take much memory parsed wait for it, small ones pass them, and all of it comes back", async () => {
  const { item, release } = held({})
  const peer = await serve([item, tool("small")])
  const { memory } = peer.server.core
  const atRest = memory.total
  const ids = start(peer, 4, costly(160_000))
  await peer.holds({ running: 2, waiting: 2 })
  expect((await peer.request("tools/call", { name: "small", arguments: rows(5) })).result).toBeDefined()
  release()
  for (const id of ids) expect((await peer.inbox.reply(id)).result).toBeDefined()
  await eventually(() => memory.total <= atRest && memory.working === 0)
})

test.each([
  ["1,000 rows", {}, rows(1000)],
  ["250 KB of source code", {}, { code: "  const total = sum(prices, { tax: 0.2 })\n".repeat(5800) }],
  ["arguments of 1 MiB", { maxInputBytes: MiB }, argumentsOf(MiB)],
  ["a limit of 16 MiB on their results", { maxOutputBytes: 16 * MiB }, {}]
])("calls with %s use every slot", async (_, own, args) => {
  const peer = await serve([held(own).item])
  start(peer, 9, args)
  await peer.holds({ running: 8, waiting: 1 })
})

test("calls with long texts wait for memory, and their long results find room", async () => {
  const own = Limits.raised({ maxInputBytes: 4 * MiB, maxOutputBytes: 4 * MiB })
  const text = "a".repeat(3_900_000)
  const { item, release } = held(own)
  const peer = await serve([item, tool("long", { limits: own, handler: () => Effect.as(Effect.yieldNow, text) })])
  const ids = start(peer, 8, { text })
  await peer.holds({ running: 4 })
  release()
  ids.push(...Array.from({ length: 5 }, () => peer.start("tools/call", { name: "long", arguments: { text } })))
  for (const id of ids) expect((await peer.inbox.reply(id)).error).toBeUndefined()
})

test("what could be dropped does not make stdio stop reading", async () => {
  const peer = await serve([held({}).item])
  peer.server.core.memory.take(undefined, 40 * MiB, { cut: () => {} }).mark("stalled")
  start(peer, 60, argumentsOf(10_000))
  await peer.holds({ running: 8, waiting: 52 })
})

test("a call that could never fit is refused by its price, and the next is served", async () => {
  const peer = await serve([tool("any")])
  const list = Array(13_000).fill({ 1023: 0, 2570: 0 })
  const { error } = await peer.request("tools/call", { name: "any", arguments: { list } })
  expect(error.message).toContain("memory")
  expect((await peer.request("tools/call", { name: "any", arguments: { list: [list[0]] } })).result).toBeDefined()
})

test("a result that finds no room is refused with the word that its tool ran", async () => {
  const peer = await serve([sized("big", Limits.raised({ maxOutputBytes: 8 * MiB }))], { limits: { memory: 8 * MiB } })
  const call = (bytes) => peer.request("tools/call", { name: "big", arguments: { bytes } })
  expect(JSON.stringify(await call(8 * MiB))).toContain("The tool did run, but its result found no room")
  expect((await call(MiB)).result.isError).toBeUndefined()
})

test("a long log message is dropped if it finds no room, and a short one is sent", async () => {
  const handler = () => Effect.as(Effect.andThen(log("error", "x".repeat(200_000)), log("error", "short")), "")
  const peer = await serve([tool("log", { handler })], { limits: { memory: 8 * MiB }, logging: true })
  const logged = async () => {
    const before = peer.inbox.messages.length
    await peer.request("tools/call", { name: "log" })
    return peer.inbox.messages.slice(before, -1).map(({ params }) => params.data.length)
  }
  expect(await logged()).toEqual([200_000, 5])
  const { memory } = peer.server.core
  while (memory.take(undefined, 100_000));
  expect(await logged()).toEqual([5])
})

test("an upstream's error needs room for its data, like a result", async () => {
  const error = new ForwardedError({ code: 1, message: "theirs", data: Array(4 * MiB).fill(0) })
  const peer = await serve([tool("fail", { handler: () => Effect.fail(error) })], { limits: { memory: 8 * MiB } })
  expect((await peer.request("tools/call", { name: "fail" })).error.message).toContain("found no room")
})

test("a refusal keeps nothing of the calls that made its error", async () => {
  const make = () => {
    const receiver = { fail: () => new ServerFault({ message: "" }) }
    return [new WeakRef(receiver), refusal(receiver.fail())]
  }
  const [receiver, kept] = make()
  await collectGarbage()
  expect([receiver.deref(), kept._tag]).toEqual([undefined, "Refusal"])
})

test("a paged text is kept as bytes, and not as a string too", async () => {
  const handler = () => Effect.sync(() => Buffer.alloc(16 * MiB, "x").toString("utf8"))
  const peer = await serve([tool("long", { paging: true, handler })])
  const live = async () => (await collectGarbage(), process.memoryUsage().heapUsed)
  const before = await live()
  for (const _ of [1, 2]) await peer.request("tools/call", { name: "long" })
  expect(peer.server.core.memory.total).toBeGreaterThan(32 * MiB)
  expect((await live()) - before).toBeLessThan(24 * MiB)
})

test("with one slot, costly and small calls run in the order in which they arrived", async () => {
  const { item, release } = held({})
  const peer = await serve([item], { limits: { maxConcurrentRequests: 1 } })
  const ids = [...start(peer, 4, rows(1000)), ...start(peer, 1, {})]
  await peer.holds({ running: 1, waiting: 4 })
  release()
  await expect.poll(() => peer.inbox.messages.map(({ id }) => id).filter((id) => ids.includes(id))).toEqual(ids)
})

test("a call that waits is held to the limits of the tool that has replaced its own", async () => {
  const { item, release } = held({ maxInputBytes: MiB })
  const peer = await serve([item], { listChanged: true, limits: { maxConcurrentRequests: 1 } })
  const [, second] = start(peer, 2, argumentsOf(MiB))
  await peer.holds({ running: 1, waiting: 1 })
  const { registry } = peer.server
  await Effect.runPromise(Effect.andThen(registry.remove("held"), registry.register(sized("held"))))
  release()
  expect((await peer.inbox.reply(second)).error.message).toContain("maxMessageBytes (266240)")
})

test("promises that never settle keep their slots and memory, and the next call is refused at once", async () => {
  const settles = []
  const never = Tool.make("held", { timeout: 100, execute: () => new Promise((settle) => settles.push(settle)) })
  const peer = await serve([never, tool("other")])
  const ids = start(peer, 8, argumentsOf(100_000))
  await peer.holds({ running: 8 })
  await clock.advance(1100)
  for (const id of ids) expect((await peer.inbox.reply(id)).error.code).toBe(-31002)
  expect((await peer.request("tools/call", { name: "other" })).error.message).toContain("has not ended")
  expect(peer.logs.join()).toContain("A timed out handler of tools/call held has not ended")
  expect(peer.server.core.memory.total).toBeGreaterThan(8 * 100_000)
  for (const settle of settles) settle("")
  await eventually(() => peer.server.core.memory.total < 100_000)
  expect((await peer.request("tools/call", { name: "other" })).result).toBeDefined()
})

test.each(eras)("in %s, work beside an open ask counts towards its tool's concurrency", async (revision) => {
  const handler = () => Effect.as(Effect.all([Ask.roots("roots"), Effect.never], { concurrency: 2 }), "")
  const peer = await open(revision, { items: [tool("held", { concurrency: 1, handler })] })
  start(peer, 30, {})
  await peer.holds({ asking: 1, waiting: 29 })
})

test("a handler that waits for the client keeps no more than its input and one `arguments`", async () => {
  const copies: Array<WeakRef<object>> = []
  const note = (copy) => void copies.push(new WeakRef(copy))
  const { jsonSchema } = Schema.toStandardJSONSchemaV1(Schema.Struct({ pad: Schema.String }))["~standard"]
  const validate = async (parsed) => (note(parsed), { value: { ...parsed } })
  const noteCopies = Call.useSync((call) => [call.arguments, call._meta].forEach(note))
  const item = tool("held", {
    input: { "~standard": { version: 1, vendor: "test", jsonSchema, validate } },
    handler: () =>
      Effect.andThen(noteCopies, Effect.all([Ask.roots("roots"), Effect.delay(noteCopies, 1)], { concurrency: 2 }))
  })
  const peer = await open("2025-11-25", { items: [item] })
  peer.start("tools/call", { name: "held", arguments: costly(1000), _meta: { progressToken: 1 } })
  await expect.poll(() => copies.length).toBe(5)
  await peer.holds({ asking: 1 })
  await collectGarbage()
  const [validated, ...read] = copies.map((copy) => copy.deref())
  expect([validated, new Set(read).size]).toEqual([undefined, 2])
})

test("a handler that starts late does not keep the request as it was parsed", async () => {
  let sent: WeakRef<object> | undefined
  const { jsonSchema } = Schema.toStandardJSONSchemaV1(Schema.Struct({ pad: Schema.String }))["~standard"]
  const validate = (parsed) => ((sent = new WeakRef(parsed)), { value: { ...parsed } })
  const input = { "~standard": { version: 1, vendor: "test", jsonSchema, validate } }
  const peer = await serve([tool("held", { input, handler: () => Effect.never })], {
    middleware: (run) => Effect.delay(run, 1)
  })
  start(peer, 1, costly(1000))
  await eventually(() => sent !== undefined)
  await collectGarbage()
  expect(sent.deref()).toBeUndefined()
})

test("handlers that work after an await, and then ask, give the event loop its turns", async () => {
  let [inTurn, most] = [0, 0]
  const work = Effect.promise(async () => {
    await Promise.resolve()
    for (const until = performance.now() + 3; performance.now() < until;);
    if (inTurn++ === 0) setImmediate(() => (inTurn = 0))
    most = Math.max(most, inTurn)
  })
  const peer = await serve([tool("held", { handler: () => Effect.as(Effect.andThen(work, Ask.roots("roots")), "") })])
  start(peer, 60, {})
  await peer.holds({ asking: 60 })
  expect(most).toBeLessThan(30)
})
