/** Tasks are charged to `limits.memory`. They wait for it, and are never cut. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { expect, onTestFinished, test, vi } from "vitest"
import * as Call from "../../../../src/Call.ts"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { MiB } from "../../../../src/internal/base/bounds.ts"
import { clock } from "../../../support/clock.ts"
import { accept } from "../../../support/peer.ts"
import { eventually, textOf } from "../../../support/wire.ts"
import { confirm, onHttp, onStdio, task, withoutTasks } from "./client.ts"

const quick = task("quick", Effect.succeed("done"))
/** 253 KiB as JSON. */
const nested = Array(1289).fill(JSON.parse("[".repeat(100) + "]".repeat(100)))

/** A task that runs until `gate` opens. */
const gated = () => {
  const state = { gate: Latch.makeUnsafe(), running: 0, peak: 0 }
  const handler = () => {
    state.peak = Math.max(state.peak, ++state.running)
    return Effect.map(state.gate.await, () => (state.running--, "done"))
  }
  return Object.assign(state, { tool: Tool.make("held", { task: true, handler }) })
}

test("48 tasks of nested arrays take turns at the memory, beside a quiet caller's, and all of them complete", async () => {
  const held = gated()
  const ada = await onHttp({ items: [held.tool, quick], limits: { memory: 160 * MiB } })
  const ids = []
  while (ids.length < 48) ids.push(await ada.start("held", { nested }))
  await eventually(() => held.running > 0)
  expect(ada.memory.working).toBeGreaterThan(20 * MiB)
  expect((await ada.as("bob").run("quick")).status).toBe("completed")
  held.gate.openUnsafe()
  for (const id of ids) expect(await ada.text(id)).toBe("done")
  expect(held.peak).toBeLessThanOrEqual(2)
  await ada.stop()
  await eventually(async () => (await clock.advance(6000), ada.memory.total === 0))
  expect(ada.memory.working).toBe(0)
})

test("a call that waits for its task leaves the memory for working to that task", async () => {
  const peer = await withoutTasks("2025-11-25", { items: [quick], limits: { memory: 76 * MiB } })
  clock.stop()
  const replies = await Promise.all(
    [1, 2, 3].map(() => peer.request("tools/call", { name: "quick", arguments: { nested } }))
  )
  expect(replies.map(textOf)).toEqual(["done", "done", "done"])
  await eventually(() => peer.server.core.memory.working === 0)
})

test("a waiting call that passes on progress does not parse its arguments again, since it no longer pays for that", async () => {
  const gate = Latch.makeUnsafe()
  const work = Effect.all([gate.await, Call.progress(1), Call.log("error", "Oh")])
  const peer = await withoutTasks("2026-07-28", { items: [task("run", Effect.as(work, "done"))], logging: true })
  const _meta = { progressToken: "p", "io.modelcontextprotocol/logLevel": "info" }
  const reply = peer.request("tools/call", { name: "run", arguments: { nested }, _meta })
  const tasks = () => peer.runtime.runPromise(Task.Tasks.use(({ list }) => list()))
  await eventually(async () => (await tasks()).length === 1)
  const parse = vi.spyOn(JSON, "parse")
  onTestFinished(() => parse.mockRestore())
  gate.openUnsafe()
  expect(textOf(await reply)).toBe("done")
  expect(parse.mock.calls.filter(([text]) => text.length > 200_000 && text.includes('"jsonrpc"')).length).toBe(0)
  expect(await peer.heard("notifications/progress")).toMatchObject([{ progressToken: "p", progress: 1 }])
  expect(await peer.heard("notifications/message")).toMatchObject([{ data: "Oh" }])
})

test("one caller's tasks of prose leave working memory for another's call", async () => {
  const held = gated()
  const ada = await onHttp({ items: [held.tool, quick], limits: { memory: 76 * MiB } })
  for (let count = 0; count < 36; count++) await ada.start("held", { text: "a".repeat(240_000) })
  await eventually(() => held.running > 20)
  await ada.as("bob").start("held", { rows: Array(2000).fill({ a: 1, b: "x" }) })
  expect(ada.memory.working).toBeLessThan(0.8 * ada.memory.maxWorking)
  held.gate.openUnsafe()
})

test("a task that finds the memory full waits until there is room, and can be cancelled meanwhile", async () => {
  const [first, held] = [Latch.makeUnsafe(), gated()]
  const items = [held.tool, task("first", Effect.as(first.await, "done")), quick]
  const client = await onStdio({ items, limits: { memory: 64 * MiB } }, { url: "memory:", maxRunning: 1 })
  const { memory } = client.peer.server.core
  const blocker = await client.start("first")
  await eventually(() => memory.working > 0)
  const [cancelled, waiting] = [await client.start("held", { nested }), await client.start("held", { nested })]
  const taken = memory.take("other", 40 * MiB)
  first.openUnsafe()
  await client.text(blocker)
  expect((await client.run("quick")).status).toBe("completed")
  await client.cancel(cancelled)
  await clock.advance(3000)
  expect([held.peak, (await client.get(waiting)).result.status]).toEqual([0, "working"])
  taken.release()
  await clock.advance(1000)
  await eventually(() => held.running === 1)
  held.gate.openUnsafe()
  expect(await client.text(waiting)).toBe("done")
  await eventually(() => memory.working === 0)
  expect(held.running).toBe(0)
})

test("a greedy caller's waiting tasks take a quarter of the memory, and a quiet caller's is still accepted", async () => {
  const ada = await onHttp({
    items: [task("stuck", Effect.never, { limits: { maxOutputBytes: 1024 } }), quick],
    limits: { memory: 16 * MiB }
  })
  let [reply, accepted] = [undefined, 0]
  while ((reply = await ada.call("stuck")).result) accepted++
  expect(reply.error).toMatchObject({ code: -31000, message: expect.stringContaining("limits.memory") })
  expect(accepted).toBeGreaterThan(100)
  expect(accepted).toBeLessThan(150)
  expect((await ada.as("bob").run("quick")).status).toBe("completed")
})

test("a task whose answers could never fit fails, and says why", async () => {
  const items = [task("ask", Effect.andThen(confirm("one"), confirm("two")))]
  const client = await onStdio({ items, limits: { memory: 64 * MiB } })
  const { taskId } = await client.run("ask")
  for (const key of ["one", "two"]) {
    await client.until(taskId, ({ inputRequests }) => inputRequests?.[key] !== undefined)
    await client.update(taskId, { [key]: accept({ ok: true, nested }) })
  }
  expect((await client.settled(taskId)).error.message).toContain("more than half of limits.memory")
})
