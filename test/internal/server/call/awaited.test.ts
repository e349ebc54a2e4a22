import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Call from "../../../../src/Call.ts"
import * as Task from "../../../../src/Task.ts"
import { open, running } from "../../../support/peer.ts"

test.each([
  ["Ask.form", () => Ask.form("a", { message: "Delete?", schema: Schema.Struct({}) })],
  ["Ask.roots", () => Ask.roots("a").pipe(Effect.asVoid).pipe(Effect.timeout(1000), Effect.as(false))],
  ["Ask.url", () => Ask.url("a", { message: "", url: "https://example.com" })],
  ["Ask.model", () => Ask.model("a", { messages: "", maxTokens: 1 })],
  ["Ask.roots", () => Ask.roots("a")],
  ["Task.step", () => Task.step("a", Schema.Void, Effect.void)],
  ["Call.Call", () => Call.Call]
])("awaiting %s in a handler's promise is an error, and never a yes", async (name, effect) => {
  let passed = false
  // oxlint-disable-next-line typescript/await-thenable
  const handler = Effect.promise(async () => (passed = Boolean(await effect())))
  const peer = await open("2025-11-25", { items: [running(handler)] })
  expect([(await peer.request("tools/call", { name: "run" })).error.code, passed]).toEqual([-32603, false])
  expect(peer.logs.join()).toContain(`${name} `)
  expect(peer.logs.join()).toContain("which await does not run")
})

test("a piped effect still runs, and a pipe that runs it gives what it gave", async () => {
  const piped = Call.progress(1).pipe(Effect.as(7), Effect.provideService(Call.Call, { report: () => {} }))
  expect(await piped.pipe(Effect.runPromise)).toBe(7)
  expect(piped.pipe(Effect.runSyncExit)).toEqual(Exit.succeed(7))
  expect(piped.pipe(Effect.runFork).pollUnsafe()).toEqual(Exit.succeed(7))
})
