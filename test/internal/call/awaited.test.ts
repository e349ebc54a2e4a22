import * as Effect from "effect/Effect"
import { expect, onTestFinished, test, vi } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Tool from "../../../src/Tool.ts"
import { open, running, valueOf } from "../../support/peer.ts"

test("without execute, a promise may carry an ask to where it is run, and one that is never run gets a warning", async () => {
  const logged = vi.spyOn(console, "error").mockImplementation(() => {})
  onTestFinished(() => logged.mockRestore())
  const closed = await open("2025-11-25", { items: [Tool.make("plain", { execute: () => "" })] })
  await closed.runtime.dispose()
  const carried = await open("2025-11-25", {
    items: [running(Effect.flatten(Effect.promise(async () => Ask.roots("a"))))]
  })
  expect(valueOf(await carried.converse(() => ({ roots: [] })))).toEqual([])
  await new Promise((resolve) => setImmediate(resolve))
  expect(logged).not.toHaveBeenCalled()

  const lost = await open("2025-11-25", {
    items: [running(Effect.promise(async () => Boolean(await Promise.resolve(Ask.roots("a")))))]
  })
  await lost.request("tools/call", { name: "run" })
  await expect
    .poll(() => logged.mock.calls.join(), { timeout: 20_000 })
    .toContain("Ask.roots gives an Effect, which await does not run")
})
