/** The calls of clients that lack the tasks extension. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import { describe, expect, test } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Call from "../../../../src/Call.ts"
import { ToolError } from "../../../../src/Errors.ts"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { clock } from "../../../support/clock.ts"
import { postStateless, replyIn } from "../../../support/http.ts"
import { accept, eras } from "../../../support/peer.ts"
import { call, eventually, textOf } from "../../../support/wire.ts"
import { confirm, noted, onHttp, onStdio, task, withoutTasks, yes } from "./client.ts"

const idIn = ({ result }) => result._meta["sluice-mcp/taskId"]
const brief = { task: { wait: 20 } }
const statusesIn = async ({ runtime }) =>
  (await runtime.runPromise(Task.Tasks.use(({ list }) => list()))).map(({ status }) => status)

describe.each(eras)("a call of %s", (revision) => {
  const serve = async (items, options = {}, capabilities?) => {
    const peer = await withoutTasks(revision, { items, ...options }, undefined, capabilities)
    const run = (name = "run", args = {}) => peer.request("tools/call", { name, arguments: args })
    const cancel = (requestId) =>
      peer.send({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } })
    return { ...peer, run, cancel, wait: (taskId) => run("wait_for_task", { taskId }) }
  }

  test("gives what an ordinary call gives", async () => {
    const outcomes = {
      text: { execute: () => 'a "b" €\u2028' },
      output: { output: Schema.Array(Schema.Int), execute: () => [1, 2] },
      meta: { execute: () => Tool.result({ content: "x", _meta: { "a/b": { isError: true } } }) },
      told: { handler: () => Effect.fail(new ToolError({ message: "No" })) },
      long: { execute: () => "x".repeat(300_000) }
    }
    const itemsWith = (more) => Object.entries(outcomes).map(([name, each]) => Tool.make(name, { ...each, ...more }))
    const [ordinary, durable] = [await serve(itemsWith({})), await serve(itemsWith({ task: true }))]
    for (const name of Object.keys(outcomes)) expect(await durable.run(name)).toEqual(await ordinary.run(name))
  })

  test("returns after 25 seconds, and wait_for_task waits in the same way", async () => {
    const log = []
    const gate = Latch.makeUnsafe()
    const peer = await serve([task("run", noted(log, "step", gate.await))])
    const first = peer.run()
    await clock.runOut(25_000)
    const taskId = idIn(await first)
    expect(textOf(await first)).toContain(`call wait_for_task with {"taskId":"${taskId}"}`)
    expect((await first).result.isError).toBeUndefined()
    const second = peer.wait(taskId)
    await clock.runOut(25_000)
    expect(idIn(await second)).toBe(taskId)
    const third = peer.wait(taskId)
    gate.openUnsafe()
    expect([textOf(await third), textOf(await peer.wait(taskId)), log]).toEqual(["step", "step", ["step"]])
  })

  test("with an output returns early as an error, and wait_for_task gives the structured result", async () => {
    const gate = Latch.makeUnsafe()
    const output = Schema.Struct({ count: Schema.Int })
    const peer = await serve([task("run", Effect.as(gate.await, { count: 3 }), { ...brief, output })])
    const first = await peer.run()
    expect([first.result.isError, (await peer.wait(idIn(first))).result.isError]).toEqual([true, undefined])
    gate.openUnsafe()
    const { result } = await eventually(() =>
      peer.wait(idIn(first)).then((reply) => reply.result.structuredContent && reply)
    )
    expect(result.structuredContent).toEqual({ count: 3 })
  })

  test("returns before a short requestTimeout, and a tool's timeout counts its run alone", async () => {
    const peer = await serve([task("run", Effect.never, { timeout: 7000 })], { limits: { requestTimeout: 4000 } })
    const first = peer.run()
    await clock.runOut(2000)
    const taskId = idIn(await first)
    await clock.runOut(7000)
    expect((await peer.wait(taskId)).error.message).toBe("Timed out: timeout (7000 ms)")
  })

  test("counts its time in the queue against its wait", async () => {
    const peer = await serve([task("run", Effect.never)])
    clock.stop()
    const replies = Array.from({ length: 18 }, () => peer.run())
    await peer.holds({ running: 8, waiting: 10 })
    await clock.advance(30_000)
    expect(new Set((await Promise.all(replies)).map(idIn)).size).toBe(18)
  })

  test("gives the task's id if its answer finds no room, and wait_for_task asks again", async () => {
    const items = [task("run", confirm()), task("stuck", Effect.never, brief)]
    const peer = await withoutTasks(revision, { items }, { url: "memory:", maxWorking: 1 })
    const tasks = (use) => peer.runtime.runPromise(Task.Tasks.use(use))
    const { result } = await (revision === "2026-07-28" ? peer.request("tools/call", { name: "run" }) : {})
    const first = result ?? peer.request("tools/call", { name: "run" })
    const asked = result ?? (await peer.question())
    const blocker = idIn(await peer.request("tools/call", { name: "stuck" }))
    const reply = await (result
      ? peer.request("tools/call", { name: "run", requestState: result.requestState, inputResponses: { confirm: yes } })
      : (peer.respond(asked.id, yes), first))
    expect(textOf(reply)).toContain("too many tasks are working")
    await tasks(({ cancel }) => cancel(blocker))
    const params = { name: "wait_for_task", arguments: { taskId: idIn(reply) } }
    expect(textOf(await peer.converse(() => yes, "tools/call", params))).toBe("ok=true")
  })

  test("gets the progress and the log messages of its task", async () => {
    const work = Effect.all([Call.progress(1, { total: 2 }), Call.log("error", "Oh"), Call.progress(2, { total: 2 })])
    const peer = await serve([task("run", Effect.as(work, "done"))], { logging: true })
    const _meta = { progressToken: "p", "io.modelcontextprotocol/logLevel": "info" }
    await peer.request("tools/call", { name: "run", _meta })
    expect(await peer.heard("notifications/progress")).toMatchObject([1, 2].map((progress) => ({ progress, total: 2 })))
    expect(await peer.heard("notifications/message")).toMatchObject([{ data: "Oh" }])
  })

  test("asks every kind of question once, and again after an invalid answer", async () => {
    const asks = Effect.all([
      confirm(),
      Ask.url("pay", { message: "Pay", url: "https://example.com/" }),
      Ask.roots("roots")
    ])
    const peer = await serve([task("run", Effect.map(asks, JSON.stringify))])
    const answers = [accept({ ok: "maybe" }), yes, accept(), { roots: [] }]
    const reply = await peer.converse(() => answers.shift())
    expect([textOf(reply), answers]).toEqual(['["ok=true",null,[]]', []])
    expect(typeof reply.asked[2].params.elicitationId).toBe(revision === "2026-07-28" ? "undefined" : "string")
  })

  test("cancels its task if it is the first, and only its own wait if it is a later one", async () => {
    const log = []
    const peer = await serve([task("run", noted(log, "step", Effect.never))])
    const early = peer.run()
    await clock.runOut(25_000)
    const later = peer.start("tools/call", { name: "wait_for_task", arguments: { taskId: idIn(await early) } })
    const first = peer.start("tools/call", { name: "run" })
    await eventually(() => log.length === 2)
    for (const requestId of [later, first]) peer.cancel(requestId)
    await peer.holds()
    expect(await statusesIn(peer)).toEqual(["working", "cancelled"])
  })

  test("waits while the application is asked, though its client can answer nothing", async () => {
    const approval = Ask.form("approval", {
      to: "application",
      message: "May she?",
      schema: Schema.Struct({ ok: Schema.Boolean })
    })
    const peer = await serve([task("run", Effect.map(approval, JSON.stringify))], {}, {})
    const reply = peer.run()
    const tasks = (use) => peer.runtime.runPromise(Task.Tasks.use(use))
    const { id } = await eventually(async () => (await tasks(({ list }) => list({ status: "input_required" })))[0])
    await tasks(({ answer }) => answer(id, { approval: yes }))
    expect(textOf(await reply)).toBe('{"ok":true}')
    expect(peer.inbox.lines.join()).not.toContain("May she?")
  })

  test("reaches its task through call_tool, and wait_for_task stays in the list", async () => {
    const peer = await serve([task("run", confirm())], { toolSearch: true })
    const reply = await peer.converse(() => yes, "tools/call", { name: "call_tool", arguments: { name: "run" } })
    expect(textOf(reply)).toBe("ok=true")
    expect((await peer.request("tools/list")).result.tools.map(({ name }) => name)).toContain("wait_for_task")
  })
})

describe("a question to a client with a session", () => {
  const serve = async (effect = confirm()) => {
    const peer = await withoutTasks("2025-11-25", { items: [task("run", effect)] })
    const reply = peer.request("tools/call", { name: "run" })
    return { ...peer, reply, asked: await peer.question() }
  }

  test("does not count against the wait", async () => {
    const { reply, asked, respond } = await serve()
    await clock.advance(40_000)
    respond(asked.id, yes)
    expect(textOf(await reply)).toBe("ok=true")
  })

  test("that stays open returns the task's id before requestTimeout, and wait_for_task asks it again", async () => {
    const peer = await serve()
    await clock.runOut(540_000)
    const params = { name: "wait_for_task", arguments: { taskId: idIn(await peer.reply) } }
    await peer.inbox.notice("notifications/cancelled")
    expect(textOf(await peer.converse(() => yes, "tools/call", params))).toBe("ok=true")
  })

  test("fails its ask if the client responds with an error", async () => {
    const { reply, asked, send } = await serve(
      Effect.catchTag(confirm(), "Declined", ({ action }) => Effect.succeed(action))
    )
    send({ jsonrpc: "2.0", id: asked.id, error: { code: -32603, message: "No" } })
    expect(textOf(await reply)).toBe("unanswered")
  })

  test("stays open while the application answers another", async () => {
    const approval = Ask.form("approval", { to: "application", message: "May she?", schema: Schema.Struct({}) })
    const { reply, asked, runtime, respond } = await serve(
      Effect.map(Effect.all([confirm(), approval], { concurrency: 2 }), ([said]) => said)
    )
    await runtime.runPromise(
      Task.Tasks.use(({ list, answer }) => Effect.flatMap(list(), ([{ id }]) => answer(id, { approval: accept({}) })))
    )
    await clock.advance(1000)
    respond(asked.id, yes)
    expect(textOf(await reply)).toBe("ok=true")
  })

  test("is withdrawn if the application answers it", async () => {
    const { reply, asked, runtime, inbox } = await serve()
    await runtime.runPromise(
      Task.Tasks.use(({ list, answer }) => Effect.flatMap(list(), ([{ id }]) => answer(id, { confirm: yes })))
    )
    expect(textOf(await reply)).toBe("ok=true")
    expect((await inbox.notice("notifications/cancelled")).params.requestId).toBe(asked.id)
  })
})

test("an answer is for one round, and for the task's own caller and tool", async () => {
  const twice = Effect.all([confirm("go", "First?"), confirm("go", "Second?")])
  const { root } = await onHttp({ items: [task("run", twice), task("other", twice)] })
  const send = (user, name, params = {}) => {
    const message = call(1, name)
    Object.assign(message.params, params)
    return postStateless(root, message, { headers: { "x-user": user }, capabilities: { elicitation: {} } }).then(
      replyIn
    )
  }
  const { requestState } = (await send("ada", "run")).result
  const answer = { requestState, inputResponses: { go: yes, "go#2": yes } }
  for (const reply of [await send("bob", "run", answer), await send("ada", "other", answer)])
    expect(reply.error.message).toContain("Unknown task")
  for (const _ of [1, 2])
    expect(JSON.stringify((await send("ada", "run", answer)).result.inputRequests)).toContain("Second?")
})

test("wait_for_task knows no task of another caller", async () => {
  const ada = await onHttp({ items: [task("run", Effect.succeed("secret"))] })
  const { taskId } = await ada.run("run")
  const wait = (user, taskId) =>
    postStateless(ada.root, call(1, "wait_for_task", { taskId }), { headers: { "x-user": user } }).then(replyIn)
  expect(textOf(await wait("ada", taskId))).toBe("secret")
  expect(await wait("bob", taskId)).toEqual(await wait("bob", "nonsense"))
  expect((await wait("bob", taskId)).result.isError).toBe(true)
})

test("wait_for_task is listed only for a client without the extension", async () => {
  const options = { items: [task("run", Effect.succeed(""))] }
  const namesFor = async (send) => (await send("tools/list")).result.tools.map(({ name }) => name)
  expect(await namesFor((await onStdio(options)).send)).toEqual(["run"])
  expect(await namesFor((await withoutTasks("2026-07-28", options)).request)).toEqual(["wait_for_task", "run"])
})

test("in memory, results that their calls have delivered make room for new tasks", async () => {
  const options = { items: [task("run", Effect.succeed("x".repeat(200_000)))], limits: { memory: 16 * 2 ** 20 } }
  const peer = await withoutTasks("2025-11-25", options)
  for (let count = 0; count < 40; count++)
    expect(textOf(await peer.request("tools/call", { name: "run" }))).toHaveLength(200_000)
})
