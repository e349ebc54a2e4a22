import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import * as Rpc from "../src/Rpc.ts"
import {
  anyId,
  anyUnit,
  fill,
  frameOf,
  limitsOf,
  maxIdBytes,
  near,
  seeded,
  sized,
  small,
  through
} from "./support/stages.ts"
import { call, cancel, initialize, notification, request, stateless } from "./support/wire.ts"

const summary = ({ _tag, id, error, of, cancels, members }) => ({
  is: error?._tag ?? _tag,
  id,
  cancels,
  members: members?.map(summary),
  silent: of === undefined || of === "request" ? undefined : true
})

const filter = (messages, options = {}) =>
  through(messages.map(frameOf), Rpc.filter(limitsOf({ ...small, ...options })))
const last = async (messages, options?) => summary((await filter(messages, options)).at(-1))

const withId = (source: string) => `{"jsonrpc":"2.0","method":"m","id":${source}}`

const broken = [
  ["{", { is: "ParseError" }],
  ['{"id":1} x', { is: "ParseError" }],
  ["null", { is: "InvalidRequest" }],
  ['"ping"', { is: "InvalidRequest" }],
  ["{}", { is: "InvalidRequest" }],
  ['{"id":1,"method":"m"}', { is: "InvalidRequest", id: "1" }],
  ['{"jsonrpc":2.0,"id":1,"method":"m"}', { is: "InvalidRequest", id: "1" }],
  ['{"jsonrpc":"2.0","id":1}', { is: "InvalidRequest", id: "1" }],
  ['{"jsonrpc":"2.0","method":5}', { is: "InvalidRequest" }],
  ['{"jsonrpc":"1.0","method":"m"}', { is: "InvalidRequest", silent: true }],
  ['{"jsonrpc":"2.0","id":1,"method":"m","params":[]}', { is: "InvalidParams", id: "1" }],
  ['{"jsonrpc":"2.0","id":1,"method":"m","params":0}', { is: "InvalidParams", id: "1" }],
  ['{"__proto__":{"jsonrpc":"2.0","method":"m"},"id":1}', { is: "InvalidRequest", id: "1" }],
  ["[]", { is: "BatchUnsupported" }],
  ...["null", "1.5", "1e999", "true", "{}", "[1]"].map((id) => [withId(id), { is: "InvalidRequest" }])
]

describe("Rpc.filter", () => {
  it.each(broken)("refuses %s", async (text, expected) => {
    expect(await last([text])).toEqual(expected)
  })

  it("gives one message for each frame, and leaves the neighbours of a refused one untouched", async () => {
    const good = anyId.map(({ source, echo }) => [withId(source), { is: "Request", id: echo }])
    const property = fc.asyncProperty(fc.array(fc.oneof(good, fc.constantFrom(...broken))), async (cases) => {
      expect((await filter(cases.map(([text]) => text))).map(summary)).toEqual(cases.map(([, expected]) => expected))
    })
    await fc.assert(property, seeded(200))
  })

  it("names an id in the same way in a request, a cancel and a response", async () => {
    const property = fc.asyncProperty(anyId, async ({ source, echo }) => {
      const messages = [request("ID", "m"), cancel("ID"), { jsonrpc: "2.0", id: "ID", result: {} }]
      const texts = messages.map((message) => JSON.stringify(message).replace('"ID"', source))
      expect((await filter(texts)).map(summary)).toEqual([
        { is: "Request", id: echo },
        { is: "Notification", cancels: echo },
        { is: "Response", id: echo }
      ])
    })
    await fc.assert(property, seeded(200))
  })

  it("passes an id at its bound, and does not echo one that is a byte longer", async () => {
    const property = fc.asyncProperty(near(maxIdBytes), anyUnit, fc.boolean(), async (bytes, unit, numeric) => {
      const id = numeric ? fill(bytes, "9") : `"${fill(bytes - 2, unit)}"`
      expect(await last([withId(id)])).toEqual(bytes <= maxIdBytes ? { is: "Request", id } : { is: "InputEnvelope" })
    })
    await fc.assert(property, seeded(100))
  })

  it("measures an id as it would be echoed, not as it came", async () => {
    expect((await last([withId(`"${"\u2028".repeat(597)}"`)])).is).toBe("Request")
    expect((await last([withId(`"${"\u2028".repeat(598)}"`)])).is).toBe("InputEnvelope")
  })

  it("passes arguments at their bound as they were received, and refuses one byte more", async () => {
    const shapes = fc.constantFrom('{"a":"PAD"}', '{ "a" : [ "\\u0061\\"}", "PAD" ] }', '"PAD"')
    const before = fc.constantFrom("", '"arguments":1,', `"_meta":{"arguments":"${fill(600)}"},`)
    const property = fc.asyncProperty(near(512), anyUnit, shapes, before, async (bytes, unit, shape, decoy) => {
      const args = sized(bytes, (pad) => shape.replace("PAD", pad), unit)
      const text = `{"jsonrpc":"2.0","method":"tools/call","params":{${decoy}"arguments": ${args} },"id":1}`
      expect(await last([text])).toEqual({ is: bytes <= 512 ? "Request" : "ArgumentLimit", id: "1" })
    })
    await fc.assert(property, seeded(200))
  })

  it("passes nesting at its bound, and refuses one level more under the request's id", async () => {
    const levels = fc.array(fc.boolean(), { minLength: 124, maxLength: 129 })
    const property = fc.asyncProperty(levels, async (kinds) => {
      const nested = kinds.reduce((inner, isArray) => (isArray ? [0, inner] : { a: inner }), "[[[")
      const is = kinds.length + 2 <= 128 ? "Request" : "InputLimit"
      expect(await last([request(1, "m", { nested })])).toEqual({ is, id: "1" })
    })
    await fc.assert(property, seeded(50))
  })

  it("refuses 100,000 levels without overflowing the stack", async () => {
    const text = `{"jsonrpc":"2.0","method":"m","params":{"a":${"[".repeat(1e5)}${"]".repeat(1e5)}},"id":1}`
    expect(await last([text])).toEqual({ is: "InputLimit", id: "1" })
  })

  it("marks a refused notification or response as not to be answered", async () => {
    const deep = { a: [[[]]] }
    const messages = await filter([notification("m", deep), { id: 1, result: deep }], { maxDepth: 3 })
    expect(messages.map(summary)).toEqual([
      { is: "InputLimit", silent: true },
      { is: "InputLimit", id: "1", silent: true }
    ])
  })

  it("remembers a handshake for one run of the stream only", async () => {
    const stage = Rpc.filter(limitsOf())
    expect((await through([initialize("2025-06-18"), "{"].map(frameOf), stage))[1].revision).toBe("2025-06-18")
    expect((await through([frameOf("{")], stage))[0].revision).toBeUndefined()
  })
})

describe("Rpc.filter on batches", () => {
  const old = initialize("2025-03-26")

  it("admits a batch only within maxBatchSize, and only in a revision that has batches", async () => {
    const revision = fc.constantFrom("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
    const property = fc.asyncProperty(revision, fc.nat(4), fc.integer({ min: 1, max: 5 }), async (asked, max, size) => {
      const batch = Array.from({ length: size }, (_, id) => request(id, "m"))
      const members = batch.map(({ id }) => ({ is: "Request", id: `${id}` }))
      expect(await last([initialize(asked), batch], { maxBatchSize: max })).toEqual(
        size <= max && asked <= "2025-03-26" ? { is: "Batch", members } : { is: "BatchUnsupported" }
      )
    })
    await fc.assert(property, seeded(200))
  })

  it("holds each member to every limit", async () => {
    const batch = [
      call(1, "t", { a: fill(504) }),
      call(2, "t", { a: fill(505) }),
      request(3, "m", { a: [[]] }),
      request(4, "m", { a: [[[]]] }),
      initialize("2025-03-26", {}, 5),
      stateless(request(6, "m")),
      [request(7, "m")]
    ]
    const { members } = await last([old, batch], { maxBatchSize: 9, maxDepth: 5 })
    expect(members.map(({ is, id }) => `${id} ${is}`)).toEqual([
      "1 Request",
      "2 ArgumentLimit",
      "3 Request",
      "4 InputLimit",
      "5 InvalidRequest",
      "6 InvalidRequest",
      "undefined InvalidRequest"
    ])
  })

  it("refuses an empty batch, and one whose ids alone would overfill the joint reply", async () => {
    const long = ["a", "b"].map((unit) => request(fill(2100, unit), "m"))
    expect(await last([old, []], { maxBatchSize: 2 })).toEqual({ is: "InvalidRequest" })
    expect(await last([old, long], { maxBatchSize: 2 })).toEqual({ is: "BatchUnsupported" })
  })
})
