import { AsyncLocalStorage } from "node:async_hooks"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { TaskLayer } from "../../../../src/internal/features/tasks/layer.ts"
import { Ledger } from "../../../../src/internal/features/tasks/ledger.ts"
import { Watch } from "../../../../src/internal/features/tasks/watch.ts"
import { Memory } from "../../../../src/internal/limits/memory.ts"
import { clock } from "../../../support/clock.ts"
import { postStateless, replyIn } from "../../../support/http.ts"
import { call, eventually, textOf } from "../../../support/wire.ts"
import { noted, onHttp, onStdio, task } from "./client.ts"

const quick = task("quick", Effect.succeed("done"))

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

test("a request is refused after 5 seconds, though its statement can neither end nor be interrupted", async () => {
  const store = { get: () => Effect.uninterruptible(Effect.never) }
  const services = Context.make(References.MinimumLogLevel, "None")
  const ledger = new Ledger({ store, services, bounds: {}, memory: new Memory(2 ** 26) })
  const failure = Effect.runPromise(Effect.flip(ledger.get("a")))
  await clock.runOut(5000)
  expect((await failure).message).toContain("the database of tasks cannot be reached")
})

test("a poll that was sent before a task was stored tells no later watcher that the task is gone", async () => {
  const [watch, heard, asked, answered] = [new Watch(), [], Latch.makeUnsafe(), Latch.makeUnsafe()]
  const find = () => Effect.andThen(asked.open, Effect.as(answered.await, []))
  const program = Effect.gen(function* () {
    yield* watch.add("a", () => heard.push("early"))
    yield* Effect.forkScoped(watch.poll({ find }))
    yield* asked.await
    yield* watch.add("a", () => heard.push("late"))
    yield* answered.open
    yield* Effect.promise(() => eventually(() => heard.length > 0))
  })
  await Effect.runPromise(Effect.scoped(program))
  expect(heard).toEqual(["early"])
})

test("a run that is stopped by false news of its task's end begins again", async () => {
  const log = []
  const gate = Latch.makeUnsafe()
  const client = await onStdio({ items: [task("run", noted(log, "step", gate.await))] })
  const taskId = await client.start("run")
  await eventually(() => log.length === 1)
  const [ledger] = (await client.peer.runtime.runPromise(TaskLayer)).ledgers
  ledger.watch.tell(taskId, undefined)
  await eventually(() => log.length === 2)
  gate.openUnsafe()
  expect(await client.text(taskId)).toBe("step")
})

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

test("concurrency counts a tool's tasks and the calls of clients without tasks together", async () => {
  const log = []
  const gate = Latch.makeUnsafe()
  const ada = await onHttp({ items: [task("one", noted(log, "one", gate.await), { concurrency: 1 }), quick] })
  const first = await ada.start("one")
  await eventually(() => log.length === 1)
  const ordinary = postStateless(ada.root, call(1, "one")).then(replyIn)
  await eventually(async () => (await ada.runtime.runPromise(Task.Tasks.use(({ list }) => list()))).length === 2)
  await ada.run("quick")
  expect(log).toHaveLength(1)
  gate.openUnsafe()
  expect([await ada.text(first), textOf(await ordinary)]).toEqual(["one", "one"])
})

test("a poll and a cancel do not wait behind their caller's slow calls", async () => {
  const log = []
  const gate = Latch.makeUnsafe()
  const items = [
    task("job", Effect.andThen(noted(log, "first", gate.await), noted(log, "second"))),
    task("slow", Effect.never, { task: false })
  ]
  const client = await onStdio({ items })
  const taskId = await client.start("job")
  await eventually(() => log.length === 1)
  for (let count = 0; count < 9; count++) client.peer.start("tools/call", { name: "slow" })
  await client.peer.holds({ running: 8, waiting: 1 })
  await client.cancel(taskId)
  gate.openUnsafe()
  expect((await client.get(taskId)).result.status).toBe("cancelled")
  await clock.advance(1000)
  expect(log).toEqual(["first"])
})

test("the memory store keeps the result of each task that it has accepted, and refuses the rest", async () => {
  const gate = Latch.makeUnsafe()
  // One character beyond Latin-1 doubles the memory of a string.
  const big = `€${"x".repeat(200_000)}`
  const late = Effect.andThen(gate.await, Task.step("s", Schema.String, Effect.succeed(big.slice(1))))
  const ada = await onHttp({ items: [task("late", Effect.as(late, big)), quick], limits: { memory: 64 * 2 ** 20 } })
  const accepted = []
  let reply
  while ((reply = await ada.call("late")).result) accepted.push(reply.result.taskId)
  expect(reply.error).toMatchObject({ code: -31000, message: expect.stringContaining("the memory for tasks is full") })
  expect(accepted).toHaveLength(62)
  gate.openUnsafe()
  for (const taskId of accepted) expect((await ada.text(taskId)) === big).toBe(true)
  expect((await ada.as("bob").run("quick")).status).toBe("completed")
}, 60_000)

test("a step that finds no room in the memory store fails its task, which says not to repeat the call", async () => {
  const step = Task.step("s", Schema.String, Effect.succeed("x".repeat(600_000)))
  const gate = Latch.makeUnsafe()
  const items = [task("large", Effect.andThen(gate.await, step)), task("stuck", Effect.never)]
  const ada = await onHttp({ items, limits: { memory: 64 * 2 ** 20 } })
  const taskId = await ada.start("large")
  while ((await ada.call("stuck")).result);
  gate.openUnsafe()
  expect((await ada.settled(taskId)).error.message).toMatch(/did run.*Do not repeat/)
})
