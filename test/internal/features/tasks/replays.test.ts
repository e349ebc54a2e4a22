import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { describe, expect, test } from "vitest"
import * as z from "zod"
import * as Ask from "../../../../src/Ask.ts"
import * as Call from "../../../../src/Call.ts"
import * as Tool from "../../../../src/Tool.ts"
import { accept, eras } from "../../../support/peer.ts"
import { textOf } from "../../../support/wire.ts"
import { confirm, noted, onStdio, task, withoutTasks, yes } from "./client.ts"

const question = { message: "Go ahead?", schema: z.object({ ok: z.boolean() }) }
const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis))

/** Each runs the tool `run` to its end. It gives the text or the error, the messages that were asked, and the log. */
const asTask = async (options, answer = () => yes) => {
  const client = await onStdio(options)
  const taskId = await client.start("run")
  const asked = []
  for (;;) {
    const { inputRequests, result, error } = await client.settled(taskId)
    if (!inputRequests) return { text: result?.content[0].text, error, asked, log: client.logs.join() }
    for (const [key, { params }] of Object.entries(inputRequests)) {
      asked.push(params.message)
      await client.update(taskId, { [key]: answer(params) })
    }
  }
}
const asCall = async (options, answer = () => yes, revision = "2026-07-28") => {
  const peer = await withoutTasks(revision, { ...options, replay: true })
  const asked = []
  const reply = await peer.converse((params) => (asked.push(params.message), answer(params)))
  return { text: reply.result && textOf(reply), error: reply.error, asked, log: peer.logs.join() }
}

const asNoTask = (options, answer) => {
  const items = options.items.map((tool) => Tool.make(tool.name, { ...tool.options, task: false }))
  return asCall({ ...options, items }, answer)
}

describe.each([
  ["a task", asTask],
  ["a task whose call waits", asCall],
  ["a replayed call", asNoTask]
])("in %s", (_, run) => {
  /** The first branch asks last in the first run, and first in the next. */
  const branches = (messageOf) => {
    const passed = Latch.makeUnsafe()
    const steps = {
      a: noted([], "a", Effect.andThen(passed.await, Effect.sleep(20))),
      b: Effect.andThen(noted([], "b", Effect.sleep(1)), passed.open)
    }
    const branch = ([name, step]) => Effect.andThen(step, confirm("ok", messageOf(name)))
    const both = Effect.forEach(Object.entries(steps), branch, { concurrency: 2 })
    return { items: [task("run", Effect.map(both, String))] }
  }

  test("parallel asks with one key keep their answers when their order changes", async () => {
    const outcome = await run(branches(String), ({ message }) => accept({ ok: message === "a" }))
    expect(outcome).toMatchObject({ text: "ok=true,ok=false", asked: ["b", "a"] })
  })

  test("parallel asks that cannot be told apart are a mistake", async () => {
    const outcome = await run(branches(() => "Go ahead?"))
    expect(outcome).toMatchObject({ asked: [], log: expect.stringContaining("give each a key of its own") })
  })

  test("a loop that repeats a question gets its answers in order", async () => {
    const answers = Array.from({ length: 11 }, (_, index) => index === 1 || index === 9)
    const left = [...answers]
    const loop = Effect.andThen(
      noted([], "first"),
      Effect.forEach(answers, () => confirm())
    )
    const { text } = await run({ items: [task("run", Effect.map(loop, String))] }, () => accept({ ok: left.shift() }))
    expect(text).toBe(answers.map((ok) => `ok=${ok}`).join())
  })

  test("execute may ask beside a step, which finishes first", async () => {
    let steps = 0
    const execute = async (_, call) => {
      const slow = call.step("slow", () => sleep(60).then(() => ++steps))
      await call.step("quick", () => sleep(1))
      return `${(await call.ask.form("ok", question)).ok} ${await slow}`
    }
    expect((await run({ items: [Tool.make("run", { task: true, execute })] })).text).toBe("true 1")
  })

  test("execute may not ask inside a step, however late", async () => {
    const execute = (_, call) => call.step("a", () => sleep(5).then(() => call.ask.form("ok", question)))
    expect((await run({ items: [Tool.make("run", { task: true, execute })] })).log).toContain("during a step")
  })

  test("a retry around two steps is told to wrap one", async () => {
    const two = Effect.andThen(noted([], "a"), noted([], "b", Effect.fail("flaky")))
    const { log } = await run({ items: [task("run", Effect.retry(two, { times: 1 }))] })
    expect(log).toContain("A retry must wrap exactly one step")
  })
})

test("a call with no steps may have the same question open twice", async () => {
  const both = Effect.map(Effect.all([confirm(), confirm()], { concurrency: 2 }), String)
  const left = [true, false]
  const items = [Tool.make("run", { handler: () => both })]
  expect((await asCall({ items }, () => accept({ ok: left.shift() }))).text).toBe("ok=true,ok=false")
})

test.each(eras)("before finishes once for a client of %s, and shares no step or answer", async (revision) => {
  let finished = 0
  const tool = Tool.make("run", {
    task: {
      before: async (_, call) => [
        await call.step("load", () => 1),
        (await call.ask.form("ok", question)).ok,
        ++finished
      ]
    },
    execute: async (_, call, before) => {
      const ask = async () => (await call.ask.form("ok", question)).ok
      return [before, await call.step("load", () => 2), await ask(), await ask()].join()
    }
  })
  const middleware = (run) => Call.Call.use(({ task }) => (task ? run : Effect.andThen(confirm("gate", "Enter?"), run)))
  const left = [true, true, false, true]
  const { text, asked } = await asCall({ items: [tool], middleware }, () => accept({ ok: left.shift() }), revision)
  expect([text, asked.length, finished]).toEqual(["1,true,1,2,false,true", 4, 1])
})

describe("a bad answer to a task", () => {
  test.each([
    ["form", confirm("q"), { action: "decline" }],
    ["roots", Effect.as(Ask.roots("q"), "done"), { roots: [] }],
    [
      "model",
      Effect.as(Ask.model("q", { messages: "Hi", maxTokens: 1 }), "done"),
      { model: "m", content: { type: "text", text: "" } }
    ]
  ])("is refused if it is no answer to a %s, and the question stays open", async (_, ask, good) => {
    const client = await onStdio({ items: [task("run", ask)] })
    const waiting = await client.run("run")
    for (const q of [{}, { action: "maybe" }, []]) {
      expect((await client.update(waiting.taskId, { q })).error.code).toBe(-32602)
    }
    expect(await client.settled(waiting.taskId)).toEqual(waiting)
    await client.update(waiting.taskId, { q: good })
    expect((await client.settled(waiting.taskId)).status).toBe("completed")
  })

  test.each([
    [yes, "completed"],
    [accept({}), "failed"]
  ])("that fails validation is asked for again under a new key, three times in all", async (third, status) => {
    const log = []
    const client = await onStdio({ items: [task("run", Effect.andThen(noted(log, "work"), confirm()))] })
    const taskId = await client.start("run")
    const keys = new Set()
    for (const answer of [accept({ ok: "maybe" }), accept({}), third]) {
      const { inputRequests, statusMessage = "" } = await client.settled(taskId)
      expect(statusMessage.includes("answer is invalid")).toBe(keys.size > 0)
      const [key] = Object.keys(inputRequests)
      keys.add(key)
      await client.update(taskId, { [key]: answer })
    }
    expect([(await client.settled(taskId)).status, keys.size, log]).toEqual([status, 3, ["work"]])
  })
})
