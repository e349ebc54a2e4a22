import { spawn } from "node:child_process"
import { once } from "node:events"
import { expect, onTestFinished, test } from "vitest"
import { describePostgres, query } from "../../../support/databases.ts"
import { fromRoot } from "../../../support/process.ts"
import { call, eventually, stateless } from "../../../support/wire.ts"
import { capabilities } from "./client.ts"

describePostgres("a task that keeps killing its process", (store) => {
  test("fails after five crashes, and its neighbour completes", { timeout: 180_000 }, async () => {
    const url = await store.create()
    const start = () => {
      const env = { ...process.env, TASKS_URL: url }
      const child = spawn(process.execPath, [fromRoot("test/fixtures/poison.mjs")], {
        env,
        stdio: ["pipe", "ignore", "ignore"]
      })
      onTestFinished(() => void child.kill("SIGKILL"))
      return child
    }
    let child = start()
    for (const name of ["neighbour", "poison"]) {
      child.stdin.write(`${JSON.stringify(stateless(call(name, name, {}), capabilities))}\n`)
    }
    for (let crashes = 0; crashes < 5; crashes++) {
      expect(await once(child, "exit")).toEqual([null, "SIGKILL"])
      // Saves the wait for the dead node's lease to lapse.
      await query(url, "DELETE FROM sluice_node_runners", "DELETE FROM sluice_node_locks")
      child = start()
    }
    const read = () => query(url, "SELECT status, detail FROM sluice_tasks ORDER BY status")
    await eventually(async () => (await read()).every(({ status }) => status !== "working"), 60_000)
    expect(await read()).toEqual([
      { status: "completed", detail: expect.stringContaining("done") },
      { status: "failed", detail: expect.stringContaining("its process ended 5 times in a row") }
    ])
    expect(child.signalCode).toBeNull()
  })
})
