import { spawnSync } from "node:child_process"
import { chmodSync, readFileSync, statSync } from "node:fs"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { SqlClient } from "effect/sql/SqlClient"
import { describe, expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Call from "../../../../src/Call.ts"
import * as Task from "../../../../src/Task.ts"
import {
  clientFor,
  describeDatabases,
  describeServers,
  describeSqlite,
  hasSqlite,
  query
} from "../../../support/databases.ts"
import { fromRoot } from "../../../support/process.ts"
import { freePort } from "../../../support/redis.ts"
import { eventually } from "../../../support/wire.ts"
import { confirm, leap, noted, onHttp, onStdio, task, yes } from "./client.ts"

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
  })

  test("of format 1 keep opening, and a later format is refused", async () => {
    const url = await store.create()
    const sample = readFileSync(fromRoot("test/fixtures/tasks-format-1.sql"), "utf8").trim().split("\n")
    const [done, waiting, working] = sample.flatMap(
      (line) => /^INSERT INTO sluice_tasks .*?'(.*?)'/.exec(line)?.[1] ?? []
    )
    const log = []
    const start = () => onHttp({ items: [deploy(log)] }, { url })
    // The last statement is for a table of Effect's.
    const messages = SqlMessageStorage.layerMigrations({ prefix: "sluice_cluster" })
    await Effect.runPromise(Effect.scoped(Layer.build(Layer.provide(messages, await clientFor(url)))))
    await query(url, ...sample)
    const listing = Effect.provide(
      Task.Tasks.use(({ list }) => list()),
      Task.layer({ url })
    )
    await expect(Effect.runPromise(listing)).rejects.toThrow("upgrade and start a server first")
    const [ada, other] = await Promise.all([start(), store.kind === "postgres" ? start() : undefined])
    await ada.update(waiting, { confirm: yes })
    expect([await ada.text(done), await ada.text(waiting), await ada.text(working)]).toEqual([
      "kept",
      "ok=true",
      "ok=true"
    ])
    expect(log).toEqual([])
    await Promise.all([ada.stop(), other?.stop()])
    await query(url, "UPDATE sluice_task_store SET format = 3")
    await expect(start()).rejects.toThrow("holds tasks in format 3")
  })

  test("belong to one server, and the error for another says how to rename it", async () => {
    const url = await store.create()
    const start = (name) => onStdio({ name, items: [quick] }, { url })
    const billing = await start("billing")
    const { taskId } = await billing.run("quick")
    await billing.stop()
    const { message } = await start("shipping").catch((error) => error)
    expect(message).toContain('holds the tasks of the server "billing", and this server is "shipping"')
    await query(url, /run: (.*)$/.exec(message)[1])
    expect(await (await start("shipping")).text(taskId)).toBe("done")
  })

  describe.each([
    ["the application's own client", () => ({})],
    ["a url", (url) => ({ url: store.kind === "sqlite" ? `${url}.tasks` : url })]
  ])("on %s, under middleware that opens a transaction,", (_, settingsFor) => {
    const inTransaction = (run) => SqlClient.use((sql) => sql.withTransaction(run))
    const insert = inTransaction(SqlClient.use((sql) => Effect.asVoid(sql`INSERT INTO orders VALUES (1)`)))
    const items = [task("run", Effect.andThen(Task.step("insert", Schema.Void, insert), confirm()))]
    const start = async (middleware) => {
      const url = await store.create()
      await query(url, "CREATE TABLE orders (n INTEGER)")
      const client = await onStdio({ items, middleware }, settingsFor(url), await clientFor(url))
      return {
        ...client,
        rows: () => client.peer.runtime.runPromise(SqlClient.use((sql) => sql`SELECT n FROM orders`))
      }
    }

    test("fail at their first step, and the log says why", async () => {
      const client = await start(inTransaction)
      expect((await client.run("run")).status).toBe("failed")
      expect(client.logs.join()).toContain("A step cannot run inside a transaction that began outside it")
      expect(await client.rows()).toEqual([])
    })

    test("insert their row once, if it leaves their runs alone", async () => {
      const client = await start((run) => Call.Call.use((call) => (call.task ? run : inTransaction(run))))
      const { taskId } = await client.run("run")
      await client.update(taskId, { confirm: yes })
      expect([await client.text(taskId), await client.rows()]).toEqual(["ok=true", [{ n: 1 }]])
    })
  })

  test("can be answered by a process that has no server", async () => {
    const url = await store.create()
    const first = await onStdio({ items: [deploy([])] }, { url })
    const { taskId } = await first.run("deploy")
    await first.stop()
    const approving = Task.Tasks.use(({ list, answer }) =>
      Effect.tap(list(), ([{ id }]) => answer(id, { confirm: yes }))
    )
    expect(await Effect.runPromise(Effect.provide(approving, Task.layer({ url })))).toMatchObject([{ id: taskId }])
    expect(await (await onStdio({ items: [deploy([])] }, { url })).text(taskId)).toBe("ok=true")
  })

  test("whose tool is removed say so, keep out no new task, and go on if it comes back or fail in a day", async () => {
    const url = await store.create()
    let isOpen = false
    const round = Call.Call.use(({ round }) => (isOpen ? Effect.succeed(`round ${round}`) : Effect.never))
    const start = (...names) =>
      onStdio({ items: [quick, ...names.map((name) => task(name, round))] }, { url, maxWorking: 16 })
    const first = await start("back", "gone")
    const ids = []
    while (ids.length < 16) ids.push(await first.start(ids.length % 2 ? "back" : "gone"))
    expect((await first.call("quick")).error.message).toContain("maxWorking")
    await first.stop()

    isOpen = true
    const second = await start()
    for (const id of ids) await second.until(id, ({ statusMessage }) => statusMessage?.includes("has the tool"))
    expect((await second.run("quick")).status).toBe("completed")
    await second.stop()

    const third = await start("back")
    for (const id of ids.filter((_, at) => at % 2)) expect(await third.text(id)).toBe("round 0")
    expect((await third.get(ids[0])).result.status).toBe("working")
    leap(24 * 3_600_000)
    expect((await third.settled(ids[0])).error.message).toContain("for a day no server had the tool gone")
  })

  test("go on after a failed write, though the clock is set back", async () => {
    const log = []
    const gate = Latch.makeUnsafe()
    const items = [task("run", Effect.andThen(noted(log, "first", gate.await), noted(log, "second")))]
    const client = await withOwnClient(await store.create(), items)
    const taskId = await client.start("run")
    await eventually(() => log.length === 1)
    await client.sql("ALTER TABLE sluice_task_entries RENAME TO away")
    gate.openUnsafe()
    await eventually(() => client.logs.join().includes("The database of tasks failed"))
    leap(-3_600_000)
    const renewal = async () => JSON.stringify(await client.sql("SELECT MAX(acquired_at) AS at FROM sluice_node_locks"))
    for (const _ of [1, 2]) await renewal().then((last) => eventually(async () => (await renewal()) !== last))
    await client.sql("ALTER TABLE away RENAME TO sluice_task_entries")
    expect([await client.text(taskId), log]).toEqual(["second", ["first", "second"]])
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

describeSqlite("a SQLite file", (store) => {
  const filesOf = (url) => ["", "-wal", "-shm"].map((suffix) => url.slice("sqlite:".length) + suffix)

  test.each(["is new", "anyone could read"])("that %s is its owner's alone", async (age) => {
    const url = await store.create()
    if (age !== "is new")
      await query(url, "CREATE TABLE other (n INTEGER)").then(() => chmodSync(filesOf(url)[0], 0o644))
    await (await onStdio({ items: [quick] }, { url })).run("quick")
    expect(filesOf(url).map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600, 0o600])
  })

  test("loses a task's arguments soon after its end, from its log too", async () => {
    const url = await store.create()
    // Closing a file drops every lock that its process has on it, so another process reads it.
    const holdsSecret = () => spawnSync("grep", ["-q", "hunter2", ...filesOf(url)]).status === 0
    const client = await onStdio({ items: [deploy([])] }, { url })
    const { taskId } = await client.run("deploy", { password: "hunter2".repeat(2000) })
    expect(holdsSecret()).toBe(true)
    await client.update(taskId, { confirm: yes })
    await client.text(taskId)
    await eventually(() => !holdsSecret())
  })

  test("cannot serve Task.Tasks inside a transaction of its own client, which is told at once", async () => {
    const { peer } = await withOwnClient(await store.create(), [quick])
    const listing = SqlClient.use((sql) => sql.withTransaction(Task.Tasks.use(({ list }) => list())))
    await expect(peer.runtime.runPromise(listing)).rejects.toThrow("cannot be used inside a transaction")
  })
})

describeServers("several nodes", (store) => {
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

  test("hold a caller to its bound between them", async () => {
    const url = await store.create()
    const nodes = await Promise.all([1, 2, 3].map(() => onStdio({ items: [quick] }, { url, maxTasksPerCaller: 20 })))
    let accepted = 0
    while ((await nodes[accepted % 3].call("quick")).result) accepted++
    expect(accepted).toBe(20)
  })

  test("run the tasks of a tool that a rolling deploy adds, on the node that has it", async () => {
    const url = await store.create()
    const old = await onStdio({ items: [quick] }, { url })
    await old.run("quick")
    const fresh = await onStdio({ items: [quick, task("added", Effect.succeed("new"))] }, { url })
    const ids = await Promise.all(Array.from({ length: 32 }, () => fresh.start("added")))
    await eventually(() => old.logs.some((line) => line.includes("added, which this node lacks")))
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
