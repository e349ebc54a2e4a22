import * as Context from "effect/Context"
import { expect, it } from "vitest"
import { Deadlines } from "../../../src/internal/limits/deadlines.ts"
import { eventually } from "../../support/wire.ts"

it("expires only the deadlines that are still armed, whether or not they have a timer of their own yet", async () => {
  const deadlines = new Deadlines()
  const expired = []
  const arm = (name, millis) => {
    const deadline = { services: Context.empty(), millis, since: performance.now(), expire: () => expired.push(name) }
    deadlines.arm(deadline)
    return deadline
  }
  const [early, late] = [arm("early", 150), arm("late", 60_000)]
  arm("kept", 200)
  deadlines.disarm(early)
  await eventually(() => expired.includes("kept"))
  deadlines.disarm(late)
  expect(expired).toEqual(["kept"])
  expect(early.timer).toBeUndefined()
  expect(late.timer.pollUnsafe()?._tag).toBe("Failure")
})
