/** The handlers on a runtime that lacks Node's modules. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { expect, it, vi } from "vitest"
import * as Http from "../../../../src/Http.ts"

vi.mock("#node-http", () => ({ nodeHttp: undefined }))

const open = () => {
  const events = []
  const note = (event) => Effect.sync(() => events.push(event))
  const mcp = Http.toWebHandler({}, Layer.effectDiscard(Effect.acquireRelease(note("built"), () => note("released"))))
  const health = async () => (await mcp.handlerFor({})(new Request("http://localhost/health"))).status
  return { ...mcp, events, health }
}

it("toWebHandler builds nothing until its first request, and then only once", async () => {
  const { events, health, dispose } = open()
  await new Promise((resolve) => setTimeout(resolve, 20))
  expect(events).toEqual([])
  expect(await Promise.all([health(), health()])).toEqual([200, 200])
  await dispose()
  expect(events).toEqual(["built", "released"])
})

it("toWebHandler builds nothing once it has been disposed of", async () => {
  const { events, health, dispose } = open()
  await dispose()
  expect([await health(), events]).toEqual([503, []])
})

it("toNodeHandler names the alternative", () => {
  expect(() => Http.toNodeHandler({})).toThrow("use Http.toWebHandler")
})
