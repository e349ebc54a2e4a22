import { getHeapStatistics } from "node:v8"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Limits from "../src/Limits.ts"

const make = (options?) => Effect.runSync(Limits.make(options))
const refusal = (options) => Effect.runSync(Effect.flip(Limits.make(options)))

const ceilings = { maxInputBytes: 262_144, maxOutputBytes: 262_144, maxMessageBytes: 266_240, maxConcurrentRequests: 8 }
const bounds = { ...ceilings, maxDepth: 128, maxWaitingRequests: 1024, maxBatchSize: 0 }
const timeouts = { requestTimeout: 600_000, drainTimeout: 5000 }
const memory = Math.floor(Math.min(getHeapStatistics().heap_size_limit, process.constrainedMemory() || Infinity) / 4)
const defaults = { memory, ...bounds, ...timeouts, onViolation: "refuse" }

describe("Limits.make", () => {
  it.each([undefined, 0])("selects the default for %s", (value) => {
    const fields = Object.keys({ ...bounds, ...timeouts })
    expect(make(Object.fromEntries(fields.map((field) => [field, value])))).toEqual(defaults)
  })

  it("gives frozen limits, which it takes back unchanged", () => {
    const limits = make({ maxInputBytes: 10, requestTimeout: "2 seconds" })
    expect(Object.isFrozen(limits)).toBe(true)
    expect(make(limits)).toEqual({ ...defaults, maxInputBytes: 10, requestTimeout: 2000 })
  })

  it.each(Object.keys(bounds))(
    "refuses a %s that is negative, fractional, infinite or no number, raised or not",
    (field) => {
      for (const value of [-1, 1.5, Infinity, Number.NaN, "8", null]) {
        for (const options of [{ [field]: value }, Limits.raised({ [field]: value })]) {
          expect(refusal(options)).toMatchObject({ _tag: "InvalidConfig", field: `limits.${field}` })
        }
      }
    }
  )

  it.each(Object.keys(timeouts))("refuses a %s that is negative, infinite or no duration", (field) => {
    const negative = [-1, -1n, "-5 seconds", [-1, 0], { seconds: -1 }, Duration.millis(-1), -Infinity]
    for (const value of [...negative, Infinity, Duration.infinity, Number.NaN, "soon", "5", null]) {
      expect(refusal({ [field]: value }).field).toBe(`limits.${field}`)
    }
  })

  it.each(Object.entries(ceilings))("holds %s to %d, and names the way past it", (field, ceiling) => {
    expect(make({ [field]: ceiling })[field]).toBe(ceiling)
    expect(refusal({ [field]: ceiling + 1 }).message).toMatch(
      new RegExp(`^limits.${field} .*${ceiling}.*Limits.raised`)
    )
    expect(make(Limits.raised({ [field]: ceiling + 1 }))[field]).toBe(ceiling + 1)
  })

  it.each([
    [2000, 1000],
    [1000, 2000]
  ])("wants a frame to hold the larger of %d and %d, and the overhead", (maxInputBytes, maxOutputBytes) => {
    expect(make({ maxInputBytes, maxOutputBytes, maxMessageBytes: 6096 }).maxMessageBytes).toBe(6096)
    expect(refusal({ maxInputBytes, maxOutputBytes, maxMessageBytes: 6095 }).message).toMatch(
      /^limits.maxMessageBytes is below 6096/
    )
  })

  it("holds maxDepth to what the stack can take", () => {
    expect(make({ maxDepth: 1000 }).maxDepth).toBe(1000)
    expect(refusal(Limits.raised({ maxDepth: 1001 })).field).toBe("limits.maxDepth")
  })

  it.each([{ maxInputbytes: 1 }, { onViolation: "ignore" }])("refuses %j", (options) => {
    expect(refusal(options).field).toBe(`limits.${Object.keys(options)[0]}`)
  })
})

describe("Limits.raised", () => {
  it("lets the frame grow with a payload", () => {
    expect(make(Limits.raised({ maxOutputBytes: 1_000_000 }))).toEqual({
      ...defaults,
      maxOutputBytes: 1_000_000,
      maxMessageBytes: 1_004_096
    })
  })

  it("holds a frame to what a string can take", () => {
    const longest = 500 * 1024 * 1024
    expect(make(Limits.raised({ maxMessageBytes: longest })).maxMessageBytes).toBe(longest)
    expect(refusal(Limits.raised({ maxMessageBytes: longest + 1 })).field).toBe("limits.maxMessageBytes")
  })
})
