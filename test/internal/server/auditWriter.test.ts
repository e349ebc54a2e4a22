import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { expect, it } from "vitest"
import { reserving } from "../../../src/internal/limits/pool.ts"
import { Writer } from "../../../src/internal/server/audit/writer.ts"
import { eventually } from "../../support/wire.ts"

it("keeps a record for a disk that has room only for a shorter one", async () => {
  const [written, tried] = [[], []]
  let isFull = true
  const sink = async ({ name }) => {
    tried.push(name)
    if (isFull && name === "long") throw new Error("There is no room")
    written.push(name)
  }
  const services = Context.make(References.MinimumLogLevel, "None")
  const writer = new Writer({ sink, isFile: true, memory: reserving(2 ** 20), services, warn: () => {} })
  writer.write({ name: "long" })
  await eventually(() => writer.admit() !== undefined)
  const { length } = tried
  writer.writeRefusal(() => ({ name: "short" }))
  await eventually(() => tried.length >= length + 2)
  isFull = false
  await Effect.runPromise(writer.close(1000))
  expect(written).toEqual(["short", "long"])
})
