import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { SqlClient } from "effect/sql/SqlClient"
import { expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { clientFor, describeDatabases, describePostgres, hasSqlite, query } from "../../../support/databases.ts"
import { fromRoot } from "../../../support/process.ts"
import { freePort } from "../../../support/redis.ts"
import { eventually } from "../../../support/wire.ts"
import { confirm, noted, onHttp, onStdio, task, yes } from "./client.ts"

const quick = task("quick", Effect.succeed("done"))
const deploy = (log) => task("deploy", Effect.andThen(noted(log, "build"), confirm()))
const tables = ["sluice_tasks", "sluice_task_entries", "sluice_cluster_messages", "sluice_cluster_replies"]

/** Through the server's own client: in one process, a second connection to SQLite would block the first. */
const withOwnClient = async (url, items) => {
  const client = await onStdio({ items }, {}, await clientFor(url))
  const run = (statement) => client.peer.runtime.runPromise(SqlClient.use((sql) => sql.unsafe(statement)))
  return { ...client, sql: run }
}

describeDatabases("stored tasks", (store) => {
  test("outlive any number of clean restarts, which repeat only the step that was running", async () => {
    const url = await store.create()
    const log = []
    const gate = Latch.makeUnsafe()
    const items = [task("long", Effect.andThen(noted(log, "first"), noted(log, "second", gate.await)))]
    let client = await onStdio({ items }, { url })
    const taskId = await client.start("long")
    for (let runs = 1; runs <= 5; runs++) {
      await eventually(() => log.length === 1 + runs)
      await client.stop()
      client = await onStdio({ items }, { url })
    }
    gate.openUnsafe()
    expect(await client.text(taskId)).toBe("second")
    expect(log).toEqual(["first", ...Array(6).fill("second")])
  })

  test("hold no token, and no text of a private failure", async () => {
    const url = await store.create()
    const verify = () => Effect.succeed({ caller: "ada", scopes: [] })
    const auth = Auth.make({ authorizationServers: ["https://example.com"], verify })
    const failing = noted([], "fail", Effect.fail(new Error("password=hunter2")))
    const items = [task("crash", failing), task("caught", Effect.andThen(Effect.ignore(failing), confirm()))]
    const server = await onHttp({ items, auth }, { url })
    const client = server.as(undefined, { authorization: "Bearer hunter2" })
    expect([(await client.run("crash")).status, (await client.run("caught")).status]).toEqual([
      "failed",
      "input_required"
    ])
    await server.stop()
    let stored = ""
    for (const table of tables) {
      const columns = table.includes("cluster") ? "payload" : "*"
      stored += JSON.stringify(await query(url, `SELECT ${columns} FROM ${table}`))
    }
    expect(stored).toContain("Internal error")
    expect(stored).not.toContain("hunter2")
  })

  test("leave no row after their TTL, on the application's own client, even with a late answer", async () => {
    const items = [deploy([]), task("stuck", noted([], "stuck", Effect.never)), task("done", noted([], "done"))]
    const client = await withOwnClient(await store.create(), items)
    const [{ taskId }] = await Promise.all([client.run("deploy"), client.start("stuck"), client.run("done")])
    const left = async () =>
      (await client.sql(tables.map((table) => `SELECT 1 FROM ${table}`).join(" UNION ALL "))).length
    expect(await left()).toBeGreaterThan(0)
    // First they expire, and only after the late answer can the sweep find them.
    await client.sql(`UPDATE sluice_tasks SET state = REPLACE(state, '"expiresAt":', '"expiresAt":-')`)
    await eventually(async () => (await client.get(taskId)).error)
    expect((await client.update(taskId, { confirm: yes })).error.code).toBe(-32602)
    await client.sql("UPDATE sluice_tasks SET expires_at = 0")
    await eventually(async () => (await left()) === 0)
    expect(await client.sql("SELECT format, tasks FROM sluice_task_store")).toEqual([{ format: 1, tasks: 0 }])
  })

  test("of format 1 keep opening, and a later format is refused", async () => {
    const url = await store.create()
    const sample = readFileSync(fromRoot("test/fixtures/tasks-format-1.sql"), "utf8").trim().split("\n")
    const [done, waiting, working] = sample.flatMap(
      (line) => /^INSERT INTO sluice_tasks .*?'(.*?)'/.exec(line)?.[1] ?? []
    )
    const log = []
    const start = () => onHttp({ items: [deploy(log)] }, { url })
    // The last statement is for a table of Effect's, which the first start makes.
    await query(url, ...sample.slice(0, -1))
    await (await start()).stop()
    await query(url, sample.at(-1))
    const ada = await start()
    await ada.update(waiting, { confirm: yes })
    expect([await ada.text(done), await ada.text(waiting), await ada.text(working)]).toEqual([
      "kept",
      "ok=true",
      "ok=true"
    ])
    expect(log).toEqual([])
    await ada.stop()
    await query(url, "UPDATE sluice_task_store SET format = 2")
    await expect(start()).rejects.toThrow("holds tasks in format 2")
  })

  test("of one prefix are unknown under another", async () => {
    const url = await store.create()
    const first = await onStdio({ items: [quick] }, { url })
    const { taskId } = await first.run("quick")
    await first.stop()
    const second = await onStdio({ items: [quick] }, { url, prefix: "x".repeat(20) })
    expect((await second.get(taskId)).error.code).toBe(-32602)
    expect((await second.run("quick")).status).toBe("completed")
  })
})

describePostgres("several nodes", (store) => {
  test("start together, and each can follow, answer and cancel the other's tasks", async () => {
    const url = await store.create()
    let running = 0
    const stuck = task(
      "stuck",
      Effect.acquireUseRelease(
        Effect.sync(() => running++),
        () => Effect.never,
        () => Effect.sync(() => running--)
      )
    )
    const [one, two] = await Promise.all([1, 2].map(() => onStdio({ items: [deploy([]), stuck] }, { url })))
    const { taskId } = await one.run("deploy")
    const heard = await one.watch([taskId])
    await two.update(taskId, { confirm: yes })
    await heard.take(({ params }) => params?.status === "completed")
    const ids = await Promise.all(Array.from({ length: 8 }, () => one.start("stuck")))
    await eventually(() => running === 8)
    for (const id of ids) await two.cancel(id)
    await eventually(() => running === 0)
  })

  test("lose no task of a tool that a rolling deploy adds", async () => {
    const url = await store.create()
    const old = await onStdio({ items: [quick] }, { url })
    await old.run("quick")
    const fresh = await onStdio({ items: [quick, task("added", Effect.succeed("new"))] }, { url })
    const ids = await Promise.all(Array.from({ length: 32 }, () => fresh.start("added")))
    await eventually(() => old.logs.some((line) => line.includes("added, which this node lacks")))
    await old.stop()
    for (const id of ids) expect(await fresh.text(id)).toBe("new")
  })

  test("refuse new tasks while the database is away, and lose none", async () => {
    const log = []
    const gate = Latch.makeUnsafe()
    const long = task("long", Effect.andThen(noted(log, "first"), noted(log, "second", gate.await)))
    const client = await onStdio({ items: [long, quick] }, { url: await store.create() })
    const taskId = await client.start("long")
    await eventually(() => log.length === 2)
    await store.stop()
    try {
      gate.openUnsafe()
      for (const { error } of [await client.call("quick"), await client.get(taskId), await client.cancel(taskId)]) {
        expect(error).toMatchObject({
          code: -31000,
          message: "Overloaded: the database of tasks cannot be reached; try again shortly"
        })
      }
      await eventually(() => client.logs.some((line) => line.includes("unhealthy")))
    } finally {
      await store.start()
    }
    expect(await client.text(taskId)).toBe("second")
    expect(log.filter((name) => name === "first")).toHaveLength(1)
    expect((await client.run("quick")).status).toBe("completed")
  })
})

test("a database that cannot be reached at the start is named without its password", async () => {
  const url = `postgres://ada:hunter2@127.0.0.1:${await freePort()}/app`
  const { message } = await onStdio({ items: [quick] }, { url }).catch((error) => error)
  expect(message).toMatch(/^Task.layer cannot open its database: .*ECONNREFUSED/)
  expect(message).not.toContain("hunter2")
})

test.skipIf(hasSqlite)("sqlite: says which Node it needs", async () => {
  await expect(onStdio({ items: [quick] }, { url: "sqlite::memory:" })).rejects.toThrow("needs Node 22.16 or later")
})
