/** The audit records of tasks that outlive their process. */
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished } from "vitest"
import * as z from "zod"
import * as Task from "../../../../src/Task.ts"
import * as Testing from "../../../../src/Testing.ts"
import * as Tool from "../../../../src/Tool.ts"
import { describeDatabases, query } from "../../../support/databases.ts"
import { eventually } from "../../../support/wire.ts"

const question = { to: "application", message: "May she?", schema: z.object({}) }
const items = [
  Tool.make("job", {
    task: { wait: 50 },
    execute: async (_, call) => JSON.stringify(await call.ask.form("ok", question))
  })
]

describeDatabases("a task's second record", (store) => {
  it("is written once, after a restart, and after a process with no server has ended the task", async () => {
    const url = await store.create()
    const records = []
    const start = async () => {
      const client = await Testing.start(
        { name: "jobs", items, caller: "ada@example.com", audit: (record) => records.push(record) },
        Task.layer({ url })
      )
      onTestFinished(client.close)
      return client
    }
    const elsewhere = (use) => Effect.runPromise(Effect.provide(Task.Tasks.use(use), Task.layer({ url })))
    const first = await start()
    const begin = async (n) => (await first.call("job", { n, password: "hunter2" }))._meta["sluice-mcp/taskId"]
    const [approved, cancelled] = [await begin(1), await begin(2)]
    await eventually(async () => (await elsewhere(({ list }) => list({ status: "input_required" }))).length === 2)
    await first.close()
    expect(records.map(({ outcome }) => outcome)).toEqual(["accepted", "accepted"])

    await elsewhere(({ answer, cancel }) =>
      Effect.all([answer(approved, { ok: { action: "accept", content: {} } }), cancel(cancelled)])
    )
    const second = await start()
    await eventually(() => records.length >= 4)
    expect(await elsewhere(({ get }) => get(cancelled))).toMatchObject({ status: "cancelled" })
    await second.close()
    const ends = records.slice(2).sort((a, b) => a.arguments.n - b.arguments.n)
    expect(ends).toMatchObject([
      {
        id: records[0].id,
        caller: "ada@example.com",
        name: "job",
        arguments: { n: 1, password: "<redacted>" },
        outcome: "ok"
      },
      { id: records[1].id, caller: "ada@example.com", name: "job", arguments: { n: 2 }, outcome: "cancelled" }
    ])
    expect(JSON.stringify(await query(url, "SELECT state FROM sluice_tasks"))).not.toContain("ada@example.com")
  })
})
