import fc from "fast-check"
import { expect, it } from "vitest"
import { EventReader, maxFieldBytes } from "../../../../src/internal/client/http/events.ts"

const read = (text: string, size = Infinity, maxBytes = 1000) => {
  const position = {}
  const reader = new EventReader(maxBytes, position)
  const bytes = Buffer.from(text)
  const events = []
  for (let at = 0; at < bytes.length; at += size) events.push(...reader.read(bytes.subarray(at, at + size)))
  return { position, events: events.filter(Boolean).map(({ type, data }) => [type, data.text ?? data._tag]) }
}

it("reads the same events whatever the line ends, and wherever the chunks are cut", () => {
  const event = fc.record({
    type: fc.constantFrom("message", "endpoint"),
    lines: fc.array(fc.stringMatching(/^[a-c:é ]{1,8}$/), { minLength: 1, maxLength: 3 })
  })
  const ends = fc.constantFrom("\n", "\r", "\r\n")
  fc.assert(
    fc.property(fc.array(event), ends, fc.integer({ min: 1, max: 40 }), (events, end, size) => {
      const lines = events.flatMap(({ type, lines }) => [
        `event:${type}`,
        ": hi",
        ...lines.map((line) => `data: ${line}`),
        ""
      ])
      const { events: found } = read(`\ufeff${lines.map((line) => line + end).join("")}`, size)
      expect(found).toEqual(events.map(({ type, lines }) => [type, lines.join("\n")]))
    }),
    { seed: 15, numRuns: 300 }
  )
})

it("keeps the place of the last whole event, and gives no event that is empty or unfinished", () => {
  expect(read("id: 1\nretry: 250\ndata:\n\nid: 2\ndata: cut")).toEqual({
    events: [],
    position: { lastEventId: "1", retryMillis: 250 }
  })
})

it("holds data and other fields to their bounds, and reads on", () => {
  expect(read("data: 12345\n\ndata: 123\ndata: 45\n\ndata: 1\n\n", 3, 5).events.map(([, data]) => data)).toEqual([
    "12345",
    "Refusal",
    "1"
  ])
  const id = "x".repeat(maxFieldBytes - "id:".length)
  expect(read(`id:${id}\n\nid:${id}y\n\n`, 7).position).toEqual({ lastEventId: id })
})
