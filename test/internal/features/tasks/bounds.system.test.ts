import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import * as Call from "../../../../src/Call.ts"
import * as Limits from "../../../../src/Limits.ts"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { memoryStore } from "../../../../src/internal/features/tasks/memory.ts"
import { Pool } from "../../../../src/internal/limits/pool.ts"
import { describeStores } from "../../../support/databases.ts"
import { accept } from "../../../support/peer.ts"
import { eventually } from "../../../support/wire.ts"
import { confirm, noted, onHttp, onStdio, task, yes } from "./client.ts"

const quick = task("quick", Effect.succeed("done"))
const stuck = task("stuck", Effect.never)
const overloaded = (text) => ({ code: -31000, message: expect.stringContaining(text) })
const times = async (count, make) => {
  const made = []
  while (made.length < count) made.push(await make())
  return made
}

describeStores("the bounds of tasks", (store) => {
  const settings = async (more = {}) => ({ url: await store.create(), ...more })

  test("maxTasksPerCaller holds against calls made at once, and spares other callers", async () => {
    const ada = await onHttp({ items: [quick] }, await settings({ maxTasksPerCaller: 3 }))
    const replies = await Promise.all(Array.from({ length: 8 }, () => ada.call("quick")))
    expect(replies.flatMap(({ error }) => error ?? [])).toMatchObject(
      Array(5).fill(overloaded("maxTasksPerCaller is 3"))
    )
    expect((await ada.as("bob").run("quick")).status).toBe("completed")
  })

  test.each(["maxTasks", "maxWorking"])(
    "%s refuses a greedy caller, and has a reserve for a quiet one",
    async (name) => {
      const ada = await onHttp({ items: [stuck] }, await settings({ [name]: 8 }))
      await times(8, () => ada.start("stuck"))
      expect((await ada.call("stuck")).error).toMatchObject(overloaded(`${name} is 8`))
      await ada.as("bob").start("stuck")
      expect((await ada.as("cy").call("stuck")).error).toMatchObject(overloaded(`${name} is 8`))
    }
  )

  test("a task that waits for an answer is not working, and needs room to go on", async () => {
    const items = [task("ask", confirm()), stuck]
    const client = await onStdio({ items }, await settings({ maxWorking: 1, maxRunning: 1 }))
    const [{ taskId }] = await times(3, () => client.run("ask"))
    const blocker = await client.start("stuck")
    expect((await client.update(taskId, { confirm: yes })).error).toMatchObject(overloaded("maxWorking"))
    await client.cancel(blocker)
    await client.update(taskId, { confirm: yes })
    expect(await client.text(taskId)).toBe("ok=true")
  })

  test("maxRunning makes a greedy caller wait, and not a quiet one", async () => {
    const log = []
    const gate = Latch.makeUnsafe()
    const items = [task("held", noted(log, "held", gate.await)), quick]
    const ada = await onHttp({ items }, await settings({ maxRunning: 2 }))
    const ids = await times(6, () => ada.start("held"))
    await eventually(() => log.length >= 2)
    expect((await ada.as("bob").run("quick")).status).toBe("completed")
    expect(log).toHaveLength(2)
    await ada.cancel(ids.pop())
    gate.openUnsafe()
    for (const id of ids) expect(await ada.text(id)).toBe("held")
    expect(log).toHaveLength(5)
  })

  test("maxSteps counts the steps of all runs", async () => {
    const log = []
    const steps = Tool.make("steps", {
      task: true,
      handler: Effect.fnUntraced(function* ({ count }) {
        yield* noted(log, "first")
        yield* confirm()
        for (let step = 1; step < count; step++) yield* noted(log, `step ${step}`)
        return "done"
      })
    })
    const client = await onStdio({ items: [steps] }, await settings({ maxSteps: 3 }))
    const take = async (count) => {
      const { taskId } = await client.run("steps", { count })
      await client.update(taskId, { confirm: yes })
      return client.settled(taskId)
    }
    expect((await take(3)).status).toBe("completed")
    expect((await take(4)).error.message).toBe("The task exceeds maxSteps (3)")
    expect(log).not.toContain("step 3")
  })

  test("maxTaskBytes bounds arguments, steps and answers", async () => {
    const grow = Tool.make("grow", {
      task: true,
      handler: ({ bytes }) => Task.step("grow", Schema.String, Effect.succeed("x".repeat(bytes)))
    })
    const client = await onStdio({ items: [grow, task("ask", confirm())] }, await settings({ maxTaskBytes: 1000 }))
    const past = { message: expect.stringContaining("exceeds maxTaskBytes (1000)") }
    // The stored call takes 224 bytes, and the step's key and quotes 50.
    expect((await client.run("grow", { bytes: 726 })).status).toBe("completed")
    expect((await client.run("grow", { bytes: 727 })).error).toMatchObject(past)
    expect((await client.call("grow", { pad: "x".repeat(1000) })).error).toMatchObject(past)
    const { taskId } = await client.run("ask")
    expect((await client.update(taskId, { confirm: accept({ ok: true, pad: "x".repeat(1000) }) })).error).toMatchObject(
      past
    )
    await client.update(taskId, { confirm: yes })
    expect(await client.text(taskId)).toBe("ok=true")
  })

  test("after its TTL a task is interrupted and unknown, and its room is free", async () => {
    let [began, interrupted] = [false, false]
    const work = Effect.acquireUseRelease(
      Effect.sync(() => (began = true)),
      () => Effect.never,
      () => Effect.sync(() => (interrupted = true))
    )
    const brief = task("brief", work, { task: { ttl: 2000 } })
    const client = await onStdio({ items: [brief] }, await settings({ maxTasks: 1 }))
    const start = async () => (await eventually(async () => (await client.call("brief")).result)).taskId
    let taskId
    // On a slow machine a task can expire before it begins, and another is then made.
    do {
      taskId = await start()
      await eventually(async () => began || (await client.get(taskId)).error)
    } while (!began)
    await eventually(() => interrupted)
    expect((await client.get(taskId)).error.code).toBe(-32602)
    await start()
  })
})

test("a tool's concurrency bounds its running tasks", async () => {
  const log = []
  const client = await onStdio({ items: [task("one", noted(log, "one", Effect.never), { concurrency: 1 }), quick] })
  const first = await client.start("one")
  await eventually(() => log.length > 0)
  await client.start("one")
  await client.run("quick")
  expect(log).toHaveLength(1)
  await client.cancel(first)
  await eventually(() => log.length === 2)
})

test("a result is bounded by its tool's own maxOutputBytes", async () => {
  const most = 2 * Limits.defaults.maxOutputBytes
  const limits = Limits.raised({ maxOutputBytes: most })
  const blob = Tool.make("blob", { task: true, limits, handler: ({ bytes }) => Effect.succeed("x".repeat(bytes)) })
  const client = await onHttp({ items: [blob] })
  const bytes = most - '{"content":[{"type":"text","text":""}]}'.length
  expect(await client.text(await client.start("blob", { bytes }))).toHaveLength(bytes)
  expect((await client.run("blob", { bytes: bytes + 1 })).error.message).toContain("maxOutputBytes")
})

test("a status message is cut at 256 characters", async () => {
  const report = Effect.andThen(Call.progress(1, { message: "x".repeat(257) }), Effect.never)
  const client = await onStdio({ items: [task("report", report)] })
  const { statusMessage } = await client.until(await client.start("report"), (each) => each.statusMessage)
  expect(statusMessage).toBe(`${"x".repeat(255)}…`)
})

test("a listen names at most 256 tasks, and gives its room back", async () => {
  const client = await onStdio({ items: [quick] })
  const ids = await times(256, () => client.start("quick"))
  const pool = client.peer.server.core.catalog.hub.subscriptions
  const listen = (taskIds) => client.peer.start("subscriptions/listen", { notifications: { taskIds } })
  expect((await client.peer.inbox.reply(listen([...ids, "more"]))).error.message).toContain("at most 256")
  const requestId = listen(ids)
  await eventually(
    () => client.peer.inbox.messages.filter(({ params }) => params?.status === "completed").length === 256
  )
  expect(pool.total).toBe(256 * 1024)
  client.peer.send({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } })
  await eventually(() => pool.total === 0)
})

test.each([
  [Infinity, 2 ** 26],
  [2 ** 25, 2 ** 23]
])("of %d bytes the memory store takes %d, has a reserve, and keeps nothing that has expired", (budget, most) => {
  const memory = new Pool(budget)
  const store = memoryStore(memory)
  const put = (id, owner, bytes) =>
    Effect.runSyncExit(
      store.insert({ id, owner, status: "working", expiresAt: 1 }, { entries: [["", "x".repeat(bytes)]] })
    )._tag
  expect(put("a", "ada", 0) + put("b", "ada", most - 4096)).toBe("SuccessSuccess")
  expect(memory.total).toBe(most)
  expect(put("c", "ada", 0)).toBe("Failure")
  expect(put("c", "bob", 0)).toBe("Success")
  Effect.runSync(Effect.flatMap(store.due(1), (tasks) => store.delete(tasks.map(({ id }) => id))))
  expect(Effect.runSync(Effect.all([store.count("kept"), store.entries("a"), store.count("working", "ada")]))).toEqual([
    0,
    [],
    0
  ])
  expect(memory.total).toBe(0)
})
