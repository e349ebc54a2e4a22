import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import { describe, expect, test } from "vitest"
import * as Call from "../../../../src/Call.ts"
import { ToolError } from "../../../../src/Errors.ts"
import * as Tool from "../../../../src/Tool.ts"
import { describeStores } from "../../../support/databases.ts"
import { accept } from "../../../support/peer.ts"
import { eventually } from "../../../support/wire.ts"
import { confirm, noted, onHttp, onStdio, task, yes } from "./client.ts"

describeStores("a task", (store) => {
  const settings = async () => ({ url: await store.create() })

  describe.each([
    ["stdio", onStdio],
    ["HTTP", onHttp]
  ])("on %s", (_, connect) => {
    test("reports progress, asks, completes without repeating a step, and tells its listener of each", async () => {
      const log = []
      const gate = Latch.makeUnsafe()
      const deploy = Tool.make("deploy", {
        input: Schema.Struct({ count: Schema.Int }),
        output: Schema.Struct({ said: Schema.String, count: Schema.Int }),
        task: { ttl: "2 hours" },
        handler: Effect.fnUntraced(function* ({ count }) {
          yield* noted(log, "build", Effect.andThen(Call.progress(1, { message: "Building" }), gate.await))
          const said = yield* confirm()
          yield* noted(log, "ship")
          return { said, count }
        })
      })
      const client = await connect({ items: [deploy] }, await settings())
      const { result: made } = await client.call("deploy", { count: "2" })
      expect(made).toMatchObject({ resultType: "task", status: "working", ttlMs: 7_200_000, pollIntervalMs: 1000 })
      const { taskId } = made
      expect((await client.get(taskId)).result).toMatchObject({ resultType: "complete", taskId, status: "working" })

      const heard = await client.watch([taskId, crypto.randomUUID(), "nonsense"])
      expect((await heard.notice("notifications/subscriptions/acknowledged")).params.notifications).toEqual({
        taskIds: [taskId]
      })
      const hear = async (matches) =>
        (await heard.take((m) => m.method === "notifications/tasks" && matches(m.params))).params
      await hear(({ statusMessage }) => statusMessage === "Building")
      gate.openUnsafe()
      const { inputRequests } = await hear(({ status }) => status === "input_required")
      expect(inputRequests).toMatchObject({
        confirm: { method: "elicitation/create", params: { message: "Go ahead?" } }
      })

      expect((await client.update(taskId, { confirm: yes })).result.resultType).toBe("complete")
      const { _meta, ...last } = await hear(({ status }) => status === "completed")
      expect(last.result.structuredContent).toEqual({ said: "ok=true", count: 2 })
      expect((await client.get(taskId)).result).toMatchObject(last)
      expect(log).toEqual(["build", "ship"])
    })

    test("is cancelled in the middle of a step, or while it waits, and stays so", async () => {
      const log = []
      const why = Call.Call.use((call) => Effect.sync(() => log.push(call.interruption)))
      const stuck = task(
        "stuck",
        noted(
          log,
          "forever",
          Effect.onInterrupt(Effect.never, () => why)
        )
      )
      const client = await connect({ items: [stuck, task("ask", confirm())] }, await settings())
      const running = await client.start("stuck")
      await eventually(() => log.length === 1)
      const { taskId: waiting } = await client.run("ask")
      for (const taskId of [running, waiting]) {
        expect((await client.cancel(taskId)).result.resultType).toBe("complete")
        await client.update(taskId, { confirm: yes })
        await client.cancel(taskId)
        expect((await client.get(taskId)).result.status).toBe("cancelled")
      }
      await eventually(() => log.length > 1)
      expect(log).toEqual(["forever", "cancelled"])
    })
  })

  test("is unknown to every other caller, who cannot see, answer, cancel or follow it", async () => {
    const ada = await onHttp({ items: [task("ask", confirm())] }, await settings())
    const { taskId } = await ada.run("ask")
    for (const other of [ada.as("bob"), ada.as(undefined)]) {
      const unknown = await other.get(crypto.randomUUID())
      expect(unknown.error.code).toBe(-32602)
      expect(await other.get(taskId)).toEqual(unknown)
      expect(await other.update(taskId, { confirm: yes })).toEqual(unknown)
      expect(await other.cancel(taskId)).toEqual(unknown)
      expect((await (await other.watch([taskId])).take()).params.notifications).toEqual({ taskIds: [] })
    }
    expect((await ada.get(taskId)).result.status).toBe("input_required")
  })

  test("takes its answers a few at a time, and never uses a key twice", async () => {
    let runs = 0
    const both = Effect.all([confirm("a"), confirm("b")], { concurrency: 2 })
    const changing = Effect.suspend(() => confirm("c", ++runs === 1 ? "First?" : "Second?"))
    const client = await onStdio({ items: [task("both", both), task("changing", changing)] }, await settings())
    const { taskId, inputRequests } = await client.run("both")
    expect(Object.keys(inputRequests)).toEqual(["a", "b"])
    expect((await client.update(taskId, { a: 5 })).error.code).toBe(-32602)
    await client.update(taskId, { a: yes, unknown: yes })
    expect(Object.keys((await client.settled(taskId)).inputRequests)).toEqual(["b"])
    await client.update(taskId, { a: accept({ ok: false }), b: accept({ ok: false }) })
    expect((await client.settled(taskId)).result.content.map(({ text }) => text)).toEqual(["ok=true", "ok=false"])

    const id = (await client.run("changing")).taskId
    await client.update(id, { c: yes })
    expect(Object.keys((await client.settled(id)).inputRequests)).toEqual(["c@1"])
    await client.update(id, { "c@1": yes })
    expect(await client.text(id)).toBe("ok=true")
  })

  test("completes with a ToolError, fails with anything else, and keeps odd text as it is", async () => {
    const odd = "a\u0000b\u2028'; --"
    const items = [
      task("told", Effect.fail(new ToolError({ message: odd }))),
      task("crash", Effect.die(new Error("password=hunter2"))),
      task("quit", Effect.interrupt),
      task("slow", Effect.never, { timeout: 1000 }),
      task("odd", noted([], odd))
    ]
    const client = await onStdio({ items }, await settings())
    expect(await client.run("told")).toMatchObject({
      status: "completed",
      result: { isError: true, content: [{ text: odd }] }
    })
    const { status, error } = await client.run("crash")
    expect([status, error.code]).toEqual(["failed", -32603])
    expect(client.peer.inbox.lines.join()).not.toContain("hunter2")
    expect(client.logs.find((line) => line.includes(error.message))).toContain("hunter2")
    expect((await client.run("quit")).error.code).toBe(-32603)
    expect((await client.run("slow")).error.message).toBe("Timed out: timeout (1000 ms)")
    expect(await client.text(await client.start("odd", { odd }))).toBe(odd)
  })
})
