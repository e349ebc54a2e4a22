import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as TestClock from "effect/testing/TestClock"
import { expect, it } from "vitest"
import { Refusals } from "../../../../src/internal/store/redis/refusals.ts"
import { captureLogs } from "../../../support/memory.ts"

it("Redis's refusals take at most a line a second, and a line a minute while the trouble is the same", async () => {
  const logs = []
  const refusals = new Refusals()
  const at = (millis: number, code: string) =>
    Effect.andThen(TestClock.setTime(millis), refusals.report(code, `${code} at ${millis}`))
  const steps = [
    at(0, "OOM"),
    at(999, "MISCONF"),
    at(1000, "MISCONF"),
    at(60_999, "MISCONF"),
    at(61_000, "MISCONF"),
    refusals.forget,
    at(61_999, "MISCONF"),
    at(62_000, "MISCONF")
  ]
  await Effect.runPromise(Effect.provide(Effect.all(steps), Layer.merge(TestClock.layer(), captureLogs(logs))))
  expect(logs).toEqual(
    ["OOM at 0", "MISCONF at 1000", "MISCONF at 61000", "MISCONF at 62000"].map(
      (reason) => `Redis refuses a command (${reason})`
    )
  )
})
