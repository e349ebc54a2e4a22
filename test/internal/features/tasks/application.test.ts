/** `Task.Tasks`, and the questions that only it can answer. */
import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import * as z from "zod"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { accept } from "../../../support/peer.ts"
import { confirm, leap, onHttp, onStdio, task, yes } from "./client.ts"

const question = { message: "May she?", schema: z.object({ ok: z.boolean() }) }
const approved = (to, more = { task: true }) =>
  Tool.make("run", {
    ...more,
    execute: async (_, call) => `ok=${(await call.ask.form("approval", { ...question, to })).ok}`
  })

test("the tasks of all callers are listed oldest first, by status, tool and caller, and in pages", async () => {
  const ada = await onHttp({ items: [task("ask", confirm()), task("quick", Effect.succeed("done"))] })
  const tasks = (use) => ada.runtime.runPromise(Task.Tasks.use(use))
  const ids = []
  for (const [client, name] of [
    [ada, "ask"],
    [ada.as("bob"), "ask"],
    [ada, "quick"]
  ]) {
    leap(1000)
    ids.push((await client.run(name, { amount: 5 })).taskId)
  }
  const idsOf = async (filter) => (await tasks(({ list }) => list(filter))).map(({ id }) => id)
  const [first, , last] = await tasks(({ list }) => list())
  expect(first).toMatchObject({
    id: ids[0],
    caller: "ada",
    arguments: { amount: 5 },
    questions: [{ key: "confirm", to: "client", params: { message: "Go ahead?" } }]
  })
  expect(last).toMatchObject({ status: "completed", arguments: undefined, result: { content: [{ text: "done" }] } })
  expect(await idsOf({ status: "input_required" })).toEqual(ids.slice(0, 2))
  expect(await idsOf({ tool: "ask", caller: "bob" })).toEqual([ids[1]])
  expect(await idsOf({ after: first, limit: 1 })).toEqual([ids[1]])
  expect(await tasks(({ get }) => get("nonsense"))).toBeUndefined()
  expect(await tasks(({ cancel }) => Effect.all([cancel(ids[0]), cancel(ids[0]), cancel(ids[2])]))).toEqual([
    true,
    false,
    false
  ])
  expect((await ada.get(ids[0])).result.status).toBe("cancelled")
})

test("a question for the application is hidden from the client, who cannot answer it", async () => {
  const client = await onStdio({ items: [approved("application")] })
  const taskId = await client.start("run")
  const waiting = await client.until(taskId, ({ statusMessage }) => statusMessage)
  expect(waiting).toMatchObject({ status: "working", statusMessage: "Waiting for someone else's answer" })
  await client.update(taskId, { approval: yes })
  expect((await client.tasks(({ get }) => get(taskId))).questions).toMatchObject([
    { key: "approval", to: "application" }
  ])
  await client.tasks(({ answer }) => answer(taskId, { approval: accept({ ok: false }) }))
  expect(await client.text(taskId)).toBe("ok=false")
  expect(client.peer.inbox.lines.join()).not.toContain("May she?")
})

test("of two answers to one question, the second fails, as do a malformed one and one for no task", async () => {
  const client = await onStdio({ items: [task("run", confirm())] })
  const { taskId } = await client.run("run")
  const answering = (id, answers) => client.tasks(({ answer }) => answer(id, answers)).catch(({ message }) => message)
  expect(await answering(taskId, { confirm: { action: "maybe" } })).toContain('"action" must be')
  expect(await answering(crypto.randomUUID(), { confirm: yes })).toContain("Unknown task")
  const both = await Promise.all([1, 2].map(() => answering(taskId, { confirm: yes })))
  expect(both.filter(Boolean)).toEqual(['The task has no open question "confirm"'])
})

test.each([
  ["outside a task", approved("application", {})],
  ["to a misspelt addressee", approved("manager")]
])("an ask %s never reaches the client", async (_, tool) => {
  const client = await onStdio({ items: [tool] })
  const reply = await client.call("run")
  const { error } = reply.result ? await client.settled(reply.result.taskId) : reply
  expect(error.message).toMatch(/^Internal error/)
  expect(client.logs.join()).toContain("The `to` of Ask.form must be")
})
