/** The estimate of what a request takes when parsed, and one peer's budget for costly calls. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as fc from "fast-check"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { expect, test } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import { Call } from "../../../src/Call.ts"
import { parsedBytes, surchargeOf } from "../../../src/internal/limits/costly.ts"
import { costly, held, rows } from "../../support/large.ts"
import { open } from "../../support/peer.ts"
import { seeded } from "../../support/stages.ts"
import { tool } from "../../support/tools.ts"

const frameOf = (text) => ({ _tag: "Frame", text, bytes: Buffer.byteLength(text) }) as const
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0)

/** How V8 lays out a value with 8-byte pointers, if no hidden class or string is shared. */
const modelOf = (value) => {
  if (typeof value === "string") return value.length < 2 ? 0 : 24 + 2 * value.length
  if (typeof value === "number") return Object.is(value, value | 0) ? 0 : 16
  if (typeof value !== "object" || value === null) return 0
  if (Array.isArray(value)) return 48 + sum(value.map((element) => 8 + modelOf(element)))
  const indexes = Object.keys(value).filter((key) => /^(?:0|[1-9]\d{0,8})$/.test(key))
  const names = Object.keys(value).filter((key) => !indexes.includes(key))
  const capacity = Math.max(4, 2 ** Math.ceil(Math.log2(indexes.length + (indexes.length >> 1))))
  const slots = Math.max(...indexes.map(Number)) + 1
  const elements = indexes.length === 0 ? 0 : slots < 9 * capacity ? 16 + 8 * slots : 48 + 24 * capacity
  return 56 + elements + sum(names.map((name) => 128 + modelOf(name))) + sum(Object.values(value).map(modelOf))
}

const key = fc.oneof(fc.constantFrom("0", "1", "2", "34", "70", "142"), fc.string({ maxLength: 3 }))
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 6 },
    fc.oneof(fc.constantFrom(0, 0.5, null), fc.string({ unit: "grapheme" })),
    fc.array(tie("json"), { maxLength: 4 }),
    fc.dictionary(key, tie("json"), { maxKeys: 1 }),
    fc.dictionary(key, tie("json"), { maxKeys: 7 })
  )
}))
const escaped = (text) => text.replace(/[[{:,]/g, (mark) => `\\u00${mark.charCodeAt(0).toString(16)}`)

test("the estimate is never below what V8 allocates, even for JSON that repair finds in a string", () => {
  const property = fc.property(json, (value) => {
    const text = JSON.stringify(value)
    const quoted = JSON.stringify(text)
    for (const sent of [text, quoted, escaped(quoted), JSON.stringify(escaped(quoted))]) {
      expect(parsedBytes(frameOf(`{"arguments":${sent}}`))).toBeGreaterThanOrEqual(modelOf(value))
    }
  })
  fc.assert(property, seeded(500))
})

test.each([
  ["the costliest 4 KiB", "{".repeat(4096), false],
  ["a byte more", "{".repeat(4097), true],
  ["base64", "QUJD".repeat(65_000), false],
  ["prose", "Commas are common in prose, though there is seldom one in every few words. ".repeat(3400), false],
  ["escaped Chinese", "\\u96f7".repeat(43_000), false]
])("whether a frame is costly: %s", (_, text, isCostly) => {
  expect(surchargeOf(frameOf(text)) > 0).toBe(isCostly)
})

const start = (peer, count, args) =>
  Array.from({ length: count }, () => peer.start("tools/call", { name: "held", arguments: args }))

/** A frame of the costliest kind draws 97 bytes for each that it has past 4 KiB, from a budget of 14 times 8 frames. */
const half = 4096 + Math.floor((14 * 8 * 266_240) / 2 / 97)
const envelope = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"held","arguments":}}'.length

test.each([
  ["as many as fit the budget", half, 2],
  ["no more than that", half + 1, 1]
])("costly calls run %s, and others pass those that wait", async (_, frameBytes, running) => {
  const { item, release } = held({})
  const peer = await open("2025-11-25", { items: [item, tool("small")] })
  const ids = start(peer, 4, costly(frameBytes - envelope))
  await peer.holds({ running, waiting: 4 - running })
  expect((await peer.request("tools/call", { name: "small", arguments: rows(20) })).result).toBeDefined()
  release()
  for (const id of ids) expect((await peer.inbox.reply(id)).result).toBeDefined()
  await peer.holds()
})

test.each([
  ["200 rows", rows(200)],
  ["1,000 rows", rows(1000)],
  ["250 KB of source code", { code: "  const total = sum(prices, { tax: 0.2 })\n  return round(total)\n".repeat(3700) }]
])("calls with %s use every slot", async (_, args) => {
  const peer = await open("2025-11-25", { items: [held({}).item] })
  start(peer, 9, args)
  await peer.holds({ running: 8, waiting: 1 })
})

test("a peer with costly calls may have as many more waiting as it has slots", async () => {
  const { item, release } = held({})
  const peer = await open("2025-11-25", { items: [item], limits: { maxWaitingRequests: 2 } })
  const ids = start(peer, 12, costly(200_000))
  await peer.holds({ running: 1, waiting: 10 })
  release()
  for (const id of ids) expect((await peer.inbox.reply(id)).result).toBeDefined()
})

test("with one slot, costly and small calls run in the order in which they arrived", async () => {
  const { item, release } = held({})
  const peer = await open("2025-11-25", { items: [item], limits: { maxConcurrentRequests: 1 } })
  const ids = [...start(peer, 4, rows(1000)), ...start(peer, 1, {})]
  await peer.holds({ running: 1, waiting: 4 })
  release()
  await expect.poll(() => peer.inbox.messages.map(({ id }) => id).filter((id) => ids.includes(id))).toEqual(ids)
})

test("costly calls give their part of the budget back while they wait for the client", async () => {
  const peer = await open("2025-11-25", { items: [tool("held", { handler: () => Effect.as(Ask.roots("roots"), "") })] })
  start(peer, 16, costly(260_000))
  await peer.holds({ asking: 16 })
})

test("a handler that waits for the client keeps no parsed copy but its input", async () => {
  setFlagsFromString("--expose-gc")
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
  await new Promise((resolve) => setTimeout(resolve))
  runInNewContext("gc")()
  expect(copies.map((copy) => copy.deref())).toEqual(Array(5).fill(undefined))
})
