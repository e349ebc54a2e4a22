import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import * as Frame from "../src/Frame.ts"
import { anyId, anyUnit, fill, frameOf, maxIdBytes, near, seeded, sized, through } from "./support/stages.ts"
import { request } from "./support/wire.ts"

const bound = 96

const summary = (frame) => (frame._tag === "Frame" ? frame : { error: frame.error._tag, id: frame.id, of: frame.of })

const decode = async (chunks, maxMessageBytes = bound) => {
  const bytes = chunks.map((chunk) => (typeof chunk === "string" ? Buffer.from(chunk) : chunk))
  return (await through(bytes, Frame.decode({ maxMessageBytes }))).map(summary)
}

/** The cuts may fall anywhere, within a character too, and twice in one place. */
const cutAt = (bytes: Uint8Array, cuts: Array<number>) => {
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length]
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end))
}

const anyCuts = fc.array(fc.nat(5000), { maxLength: 40, size: "max" })
const lineOf = (bytes: number, unit = "x") => sized(bytes, (pad) => request(1, "m", { pad }), unit)
const tooLong = (id, of = "request") => ({ error: "InputLimit", id, of })

describe("Frame.decode", () => {
  it("gives the same frames for any split of the bytes", async () => {
    const piece = fc.oneof(
      fc.tuple(near(bound), anyUnit).map(([bytes, unit]) => Buffer.from(`${lineOf(bytes, unit)}\n`)),
      fc.constantFrom("\n", "\r\n", "\r", " ", "\ufeff", '{"id":', "7}").map((text) => Buffer.from(text)),
      fc.uint8Array({ maxLength: 2 * bound })
    )
    const property = fc.asyncProperty(fc.array(piece), anyCuts, async (pieces, cuts) => {
      const bytes = Buffer.concat(pieces)
      expect(await decode(cutAt(bytes, cuts))).toEqual(await decode([bytes]))
    })
    await fc.assert(property, seeded(300))
  })

  it("passes a line at the bound and refuses one byte more, not counting its line end or byte order mark", async () => {
    const marks = fc.constantFrom("", "\ufeff")
    const ends = fc.constantFrom("\n", "\r\n", "")
    const property = fc.asyncProperty(
      near(bound),
      anyUnit,
      marks,
      ends,
      anyCuts,
      async (size, unit, mark, end, cuts) => {
        const line = lineOf(size, unit)
        const frames = await decode(cutAt(Buffer.from(mark + line + end), cuts))
        expect(frames).toEqual([size <= bound ? frameOf(line) : tooLong("1")])
      }
    )
    await fc.assert(property, seeded(400))
  })

  it("leaves the neighbours of a refused frame untouched", async () => {
    const good = fc.tuple(fc.integer({ min: bound - 3, max: bound }), anyUnit).map(([size, unit]) => lineOf(size, unit))
    const bad = fc.oneof(
      fc.constantFrom('{"id":"', '{"a":[[', "\\", "[").map((open) => Buffer.from(open + fill(3 * bound, "\\"))),
      fc.constantFrom([0xff], [0x7b, 0xe9, 0x9b], [0xed, 0xa0, 0x80]).map((bytes) => Buffer.from(bytes))
    )
    const property = fc.asyncProperty(fc.array(fc.oneof(good, bad)), anyCuts, async (lines, cuts) => {
      const bytes = Buffer.concat(lines.flatMap((line) => [Buffer.from(line), Buffer.from("\n")]))
      const refused = { error: expect.stringMatching(/InputLimit|ParseError/), of: "request" }
      expect(await decode(cutAt(bytes, cuts))).toEqual(
        lines.map((line) => (typeof line === "string" ? frameOf(line) : refused))
      )
    })
    await fc.assert(property, seeded(200))
  })

  it("finds the id that JSON.parse would find in an oversized frame", async () => {
    const decoy = fc.oneof(fc.json(), fc.constantFrom('{"id":99}', '[{"id":"x"}]', String.raw`"\",\"id\":98,\\"`))
    const member = fc.oneof(
      fc.record({ key: fc.constantFrom('"id"', String.raw`"\u0069d"`), value: anyId }),
      fc.record({
        key: fc.constant('"id"'),
        value: fc.constantFrom("null", "1.5", "[1]").map((source) => ({ source }))
      }),
      fc.record({ key: fc.constantFrom('"ID"', '"id "', '"params"', '""'), value: decoy.map((source) => ({ source })) })
    )
    const space = fc.constantFrom("", " ", "\t\r")
    const property = fc.asyncProperty(fc.array(member), fc.nat(), space, anyCuts, async (members, at, gap, cuts) => {
      const texts = members.map(({ key, value }) => `${gap}${key}${gap}:${gap}${value.source}${gap}`)
      const line = `${gap}{${texts.toSpliced(at % (texts.length + 1), 0, `"pad":"${fill(bound)}"`).join(",")}}`
      const [{ id }] = await decode(cutAt(Buffer.from(line), cuts))
      expect(id).toBe(members.findLast(({ key }) => JSON.parse(key) === "id")?.value.echo)
      if (id !== undefined) expect(JSON.parse(id)).toBe(JSON.parse(line).id)
    })
    await fc.assert(property, seeded(400))
  })

  it.each([
    ["at its bound", fill(maxIdBytes - 2), `"${fill(maxIdBytes - 2)}"`],
    ["at its bound, spelled in escapes", String.raw`\u0078`.repeat(maxIdBytes - 2), `"${fill(maxIdBytes - 2)}"`],
    ["past its bound", fill(maxIdBytes - 1), undefined],
    ["far past its bound", fill(100_000), undefined]
  ])("echoes an oversized frame's id only if it fits: %s", async (_, source, id) => {
    expect(await decode([`{"method":"m","id":"${source}"}`])).toEqual([tooLong(id)])
  })

  it.each([
    ['{"method":"m","params":PAD}', undefined, "notification"],
    ['{"result":PAD,"id":3}', "3", "response"],
    ['{"id":3,"error":PAD}', "3", "response"],
    ['{"method":"m","params":PAD,"id":null}', undefined, "request"],
    ['{"method":5,"params":PAD}', undefined, "request"],
    ['{"id":3,"method":"m","params":PAD', "3", "request"],
    ['{"method":"m","params":PAD', undefined, "request"],
    ['[{"id":3,"method":"m","params":PAD}]', undefined, "request"]
  ])("takes an oversized %s for id %s of a %s", async (shape, id, of) => {
    expect(await decode([shape.replace("PAD", `"${fill(bound)}"`)])).toEqual([tooLong(id, of)])
  })

  it("skips blank lines, and keeps a last line that has no end", async () => {
    expect(await decode(["\n\r\n \t\n\ufeff\n1\r\n\n2"])).toEqual([frameOf("1"), frameOf("2")])
  })

  it("keeps no view of a chunk, which its source may reuse", async () => {
    const shared = Buffer.alloc(2)
    const reuse = Stream.map((text: string) => shared.fill(text))
    const frames = await through(["ab", "cd", "e\n"], reuse, Frame.decode({ maxMessageBytes: bound }))
    expect(frames).toEqual([frameOf("abcde")])
  })

  it("hands on a huge chunk in small arrays", async () => {
    const arrays = await through([Buffer.from("1\n".repeat(5000))], Frame.decode({ maxMessageBytes: 1 }), Stream.chunks)
    expect(arrays.map(({ length }) => length)).toEqual([...Array(156).fill(32), 8])
  })

  it("passes on a failure of the input, after the whole lines and without the broken one", async () => {
    const input = Stream.concat(Stream.make(Buffer.from("1\n2")), Stream.fail("cut"))
    const frames = input.pipe(Frame.decode({ maxMessageBytes: bound }), Stream.catch(Stream.succeed))
    expect(await Effect.runPromise(Stream.runCollect(frames))).toEqual([frameOf("1"), "cut"])
  })
})
