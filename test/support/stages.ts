/** Runs a stage alone, and builds frames of an exact size. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as fc from "fast-check"
import * as Limits from "../../src/Limits.ts"
import { toText } from "./wire.ts"

export const seeded = (numRuns: number) => ({ seed: 20_260_728, numRuns })

export const limitsOf = (options: Limits.Options = {}) => Effect.runSync(Limits.make(options))

/** The smallest frame that payloads of 512 bytes allow, so that a property reaches every bound quickly. */
export const small = { maxInputBytes: 512, maxOutputBytes: 512, maxMessageBytes: 4608 }

export const maxIdBytes = 3584

/** What the stages make of these items, each of which arrives alone. */
export const through = (items, ...stages) =>
  Effect.runPromise(Stream.runCollect(Stream.fromIterable(items, { chunkSize: 1 }).pipe(...stages)))

export const frameOf = (message) => {
  const text = toText(message)
  return { _tag: "Frame", text, bytes: Buffer.byteLength(text) }
}

/** Text of exactly this many bytes: as many of `unit` as fit, then ASCII. */
export const fill = (bytes: number, unit = "x") => {
  const size = Buffer.byteLength(unit)
  return unit.repeat(Math.floor(bytes / size)) + "x".repeat(bytes % size)
}

/** The JSON text of `build(padding)`, padded to exactly this many bytes. */
export const sized = (bytes: number, build, unit = "x") =>
  toText(build(fill(bytes - Buffer.byteLength(toText(build(""))), unit)))

/** One character of each width in UTF-8. */
export const anyUnit = fc.constantFrom("x", "é", "雷", "🌊")

export const near = (bound: number) => fc.integer({ min: bound - 2, max: bound + 6 })

/** An id as a client may spell it, and as it must come back. */
export const anyId = fc.oneof(
  fc.bigInt({ min: -(10n ** 25n), max: 10n ** 25n }).map((id) => ({ source: `${id}`, echo: `${id}` })),
  fc.nat(9).map((id) => ({ source: `${id}`, echo: `${id}` })),
  fc
    .string({ unit: fc.constantFrom("7", "a", '"', "\\", "}", ",", "\n", "雷", "🌊", "\ud800") })
    .map((id) => ({ source: JSON.stringify(id), echo: JSON.stringify(id) })),
  fc.constant({ source: String.raw`"\u0061\/"`, echo: '"a/"' })
)
