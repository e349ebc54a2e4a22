import { AsyncLocalStorage } from "node:async_hooks"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import { expect, onTestFinished, test, vi } from "vitest"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { Ledger } from "../../../../src/internal/features/tasks/ledger.ts"
import { Memory } from "../../../../src/internal/limits/memory.ts"
import { clock } from "../../../support/clock.ts"
import { eventually } from "../../../support/wire.ts"
import { noted, onHttp, onStdio, task } from "./client.ts"

test("a task sees no store of whoever built the server, called it, or ran before it", async () => {
  const tenant = new AsyncLocalStorage()
  const execute = () => {
    const seen = String(tenant.getStore())
    tenant.enterWith("an earlier task")
    return seen
  }
  await tenant.run("ada", async () => {
    const client = await onStdio({ items: [Tool.make("who", { task: true, execute })] })
    for (const _ of [1, 2]) expect(await client.text(await client.start("who"))).toBe("undefined")
  })
})

test.each([
  ["in a step", (call, work) => call.step("hang", work)],
  ["outside steps", (_, work) => work()]
])("timeout ends a task whose promise ignores its signal %s, and that keeps only its slot", async (_, hang) => {
  let finish
  let runs = 0
  let isHanging = false
  const promise = new Promise((resolve) => (finish = resolve))
  const execute = (_, call) => (runs++, hang(call, () => ((isHanging = true), promise)))
  const client = await onStdio({ items: [Tool.make("hang", { task: true, timeout: 7000, concurrency: 1, execute })] })
  const first = await client.start("hang")
  await eventually(() => isHanging)
  await clock.runOut(7000)
  expect((await client.settled(first)).error.message).toBe("Timed out: timeout (7000 ms)")
  const next = await client.start("hang")
  await clock.advance(1000)
  expect(runs).toBe(1)
  finish("done")
  expect(await client.text(next)).toBe("done")
})

test("a server closes though the promise of a task never settles", async () => {
  let signal
  const execute = (_, call) => new Promise(() => (signal = call.signal))
  const client = await onStdio({ items: [Tool.make("hang", { task: true, execute })] })
  await client.start("hang")
  await eventually(() => signal)
  await Promise.all([client.stop(), clock.runOut(5000)])
  expect(signal.aborted).toBe(true)
}, 30_000)

test("a task that waits for the node holds no slot of its tool", async () => {
  const log = []
  const items = [task("long", noted(log, "long", Effect.never)), task("one", noted(log, "one"), { concurrency: 1 })]
  const ada = await onHttp({ items }, { url: "memory:", maxRunning: 2 })
  for (const _ of [1, 2]) await ada.start("long")
  await eventually(() => log.length === 2)
  for (const _ of [1, 2]) await ada.start("one")
  expect((await ada.as("bob").run("one")).status).toBe("completed")
  expect(log).toEqual(["long", "long", "one"])
})

test("after a stall of the database, no step begins until the node can know that the task is still its own", async () => {
  clock.stop()
  onTestFinished(() => void vi.restoreAllMocks())
  const doubtAfter = async (entries) => {
    const ledger = new Ledger({ entries: () => entries }, {}, new Memory(2 ** 26))
    await Effect.runPromiseExit(Effect.provideService(ledger.entries("a"), References.MinimumLogLevel, "None"))
    return ledger.doubtMillis
  }
  const taking = (millis) => Effect.promise(() => clock.advance(millis))
  expect(await doubtAfter(taking(4000))).toBe(0)
  expect(await doubtAfter(taking(4001))).toBe(3000)
  expect(await doubtAfter(Effect.fail("away"))).toBe(3000)
  clock.start()

  const log = []
  const doubt = vi.spyOn(Ledger.prototype, "doubtMillis", "get").mockReturnValue(5)
  const client = await onStdio({ items: [task("run", noted(log, "step"))] })
  const taskId = await client.start("run")
  await eventually(() => doubt.mock.calls.length > 2)
  expect(log).toEqual([])
  doubt.mockRestore()
  expect(await client.text(taskId)).toBe("step")
})

test("a full memory store refuses new tasks, and tells those that it drops not to be repeated", async () => {
  const gate = Latch.makeUnsafe()
  const big = "x".repeat(250_000)
  const late = Effect.as(gate.await, big)
  const items = [
    task("big", Effect.succeed(big)),
    task("late", late),
    task("step", Task.step("s", Schema.String, late))
  ]
  const ada = await onHttp({ items })
  const early = []
  for (const name of ["late", "late", "late", "step", "step", "step"]) early.push(await ada.start(name))
  let reply
  while ((reply = await ada.call("big")).result)
    expect((await ada.settled(reply.result.taskId)).status).toBe("completed")
  expect(reply.error).toMatchObject({ code: -31000, message: expect.stringContaining("the memory for tasks is full") })
  gate.openUnsafe()
  const errors = (await Promise.all(early.map(ada.settled))).flatMap(({ error }) => error ?? [])
  expect(errors.length).toBeGreaterThanOrEqual(4)
  for (const error of errors)
    expect(error).toMatchObject({ code: -32603, message: expect.stringMatching(/did run.*Do not repeat/) })
  expect((await ada.as("bob").run("big")).status).toBe("completed")
}, 60_000)
