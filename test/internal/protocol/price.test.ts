/** The estimate of what a message takes once it is parsed. */
import * as fc from "fast-check"
import { expect, test } from "vitest"
import { parsedBytes, priceOf } from "../../../src/internal/protocol/price.ts"
import { seeded } from "../../support/stages.ts"

const price = (text) => priceOf(text, Buffer.byteLength(text))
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
    for (const sent of [text, quoted, escaped(quoted), JSON.stringify(`[${escaped(quoted)}]`)]) {
      expect(price(`{"arguments":${sent}}`)).toBeGreaterThanOrEqual(modelOf(value))
    }
    expect(parsedBytes(`{"arguments":${text}}`, Buffer.byteLength(text) + 14)).toBeGreaterThanOrEqual(modelOf(value))
  })
  fc.assert(property, seeded(500))
})

test.each([
  ["base64", "QUJD".repeat(65_000)],
  ["prose", "Commas are common in prose: {braces} and [brackets] less so. ".repeat(3400)],
  ["Chinese", "雷".repeat(43_000)]
])("%s costs about its own size for each of its two copies", (_, text) => {
  expect(price(JSON.stringify({ text }))).toBeLessThan(2 * Buffer.byteLength(text) + 1024)
})

test.each(['{"1023":0,"2570":0}', '{"\\u0031023":0,"2570":0}', JSON.stringify('{"1023":0,"2570":0}')])(
  "%s costs a slot for every lower key, which a copy of it may get",
  (text) => expect(price(text)).toBeGreaterThan(8 * 2570)
)

test("keys that are ids or years cost no more than names", () => {
  expect(price('{"2024":1,"9007199254":2}')).toBe(price('{"abcd":1,"abcdefghij":2}'))
})
