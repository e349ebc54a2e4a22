/** Whatever happens to the nodes or their database, no accepted task is lost and no finished step runs again. */
import { setTimeout as delay } from "node:timers/promises"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import { expect, it } from "vitest"
import { describeDatabases, query, startPostgres } from "../../../support/databases.ts"
import { jobs, nodesOn, patiently } from "../../../support/taskNodes.ts"
import { call } from "../../../support/wire.ts"

const completed = (text) => ({ status: "completed", result: { content: [{ type: "text", text }] } })
const upTo = (count) => Array.from({ length: count }, (_, at) => at + 1)
const sorted = (steps) => steps.toSorted((a, b) => a - b)
const logsOf = (nodes) => nodes.map((node) => node.steps())
const stepsOf = (nodes) => sorted(logsOf(nodes).flat())

/**
 * Checks the nodes' logs of one job. A step writes its line just before it is stored, so the last step that a node ran
 * before the job left it may run once more. Any other step is known to have finished, since the next one followed.
 */
const expectEachOnce = (logs, count) => {
  expect([...new Set(sorted(logs.flat()))]).toEqual(upTo(count))
  const finished = logs.flatMap((log) => log.filter((step, at) => log[at + 1] === step + 1))
  expect(sorted(finished)).toEqual([...new Set(sorted(finished))])
}

const options = { concurrent: true, timeout: 180_000 }

/** A database that no other test uses. A SQLite file cannot be stopped, so its write lock is held instead. */
const stoppable = async (store, { onTestFinished }) => {
  if (store.kind === "postgres") {
    const postgres = await startPostgres(store.isPooled)
    onTestFinished(() => postgres.remove())
    return { url: await postgres.create(), stop: () => postgres.stop("immediate"), start: postgres.start }
  }
  const url = await store.create()
  const file = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(url.slice("sqlite:".length), {
    timeout: 30_000
  })
  onTestFinished(() => file.close())
  return { url, stop: () => file.exec("BEGIN EXCLUSIVE"), start: () => file.exec("ROLLBACK") }
}

describeDatabases("workbench processes", (store) => {
  const setUp = async (context, count, url = store.create(), script?) => {
    const start = nodesOn(await url, context)
    return { start, nodes: await Promise.all(upTo(count).map(() => start(script))) }
  }

  it("give SDK 1 the result of 30 steps, though both nodes are replaced meanwhile", options, async (context) => {
    const { nodes: old, start } = await setUp(context, 2)
    const call = async ({ root }, name, input) => {
      const client = new Client({ name: "test", version: "1" })
      await client.connect(new StreamableHTTPClientTransport(new URL(`${root}/mcp`)))
      return client.callTool({ name, arguments: input }).finally(() => client.close())
    }
    let reply = call(old[0], "job", { steps: 30, ms: 500 })
    const fresh = []
    for (const node of old) {
      const done = stepsOf([...old, ...fresh]).length
      await patiently(() => stepsOf([...old, ...fresh]).length >= done + 2)
      fresh.push(await start())
      expect(await node.stop("SIGTERM")).toBe(0)
    }
    const taskId = String((await reply)._meta["sluice-mcp/taskId"])
    expect((await reply).content[0].text).toContain(`wait_for_task with {"taskId":"${taskId}"}`)
    while ((await reply)._meta?.["sluice-mcp/taskId"]) reply = call(fresh[1], "wait_for_task", { taskId })
    expect((await reply).content).toEqual([{ type: "text", text: "done" }])
    expectEachOnce(logsOf([...old, ...fresh]), 30)
  })

  it("go on with all tasks, and start new ones, after two kills from outside", options, async (context) => {
    const { nodes, start } = await setUp(context, 1, undefined, jobs)
    let [node] = nodes
    for (const n of upTo(20)) await node.begin({ key: `long${n}`, steps: 1, ms: 600_000 })
    for (const runs of [1, 2, 3]) {
      await patiently(() => start.events().length === 20 * runs)
      if (runs < 3) node = await node.stop().then(() => start(jobs))
    }
    expect(await node.ended(await node.begin({ key: "new", steps: 1, ms: 0 }))).toMatchObject(completed("done"))
  })

  it.skipIf(store.kind === "sqlite")("go on accepting and finishing while one is paused", options, async (context) => {
    const url = await store.create()
    const { nodes, start } = await setUp(context, 2, url, jobs)
    const [paused, healthy] = nodes
    const keys = upTo(12).map((n) => `long${n}`)
    const ids = await Promise.all(keys.map((key) => healthy.begin({ key, steps: 4, ms: 2000 })))
    await patiently(() => start.events().some(({ pid }) => pid === paused.child.pid))

    // It is stopped again and again, until that happens while it is in the middle of accepting a task.
    let isFlooding = true
    const flood = async () => {
      // oxlint-disable-next-line no-unmodified-loop-condition
      while (isFlooding) await paused.send(call(1, "job", { steps: 0 })).catch(() => {})
    }
    const floods = Promise.all(upTo(4).map(flood))
    const open =
      "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction' AND backend_xid IS NOT NULL AND state_change < now() - interval '200 ms'"
    await patiently(async () => {
      paused.child.kill("SIGSTOP")
      await delay(300)
      if ((await query(url, open)).length > 0) return true
      paused.child.kill("SIGCONT")
      return delay(100)
    })
    isFlooding = false

    for (const n of upTo(20))
      ids.push((await healthy.send(call(1, "job", { key: `new${n}`, steps: 1, ms: 0 }))).result.taskId)
    for (const id of ids) expect(await healthy.ended(id)).toMatchObject(completed("done"))
    const before = start.events().filter(({ kind }) => kind === "start")
    paused.child.kill("SIGCONT")
    await floods
    expect(await paused.ended(await paused.begin({ steps: 0 }))).toMatchObject(completed("done"))
    expect(start.events().filter(({ kind }) => kind === "start")).toEqual(before)
  })

  it("finish a task whose node got kill -9 in the middle of a step", options, async (context) => {
    const { nodes } = await setUp(context, 2)
    const id = await nodes[0].begin({ steps: 12, ms: 1000 })
    const victim = await patiently(() => nodes.find((node) => node.steps().includes(2)))
    await delay(500)
    await victim.stop()

    const survivor = nodes.find((node) => node !== victim)
    expect(await survivor.ended(id)).toMatchObject(completed("done"))
    expect(survivor.steps()).toContain(12)
    expectEachOnce(logsOf(nodes), 12)
  })

  it("take an answer through another node, after the one that asked has died", options, async (context) => {
    const { nodes, start } = await setUp(context, 1)
    const [first] = nodes
    const id = await first.begin({ steps: 3, ms: 0, confirm: true })
    const { inputRequests } = await first.settled(id)
    const second = await start()
    await first.stop()

    expect(await second.get(id)).toMatchObject({ status: "input_required", inputRequests })
    await second.answer(id, true)
    expect(await second.ended(id)).toMatchObject(completed("ok=true"))
    expect([first.steps(), second.steps()]).toEqual([[1, 2, 3], []])
  })

  it("stop a task that is cancelled through another node, and never take it up again", options, async (context) => {
    const { nodes } = await setUp(context, 2)
    const id = await nodes[0].begin({ steps: 900, ms: 200 })
    const runner = await patiently(() => nodes.find((node) => node.steps().includes(3)))
    const other = nodes.find((node) => node !== runner)
    await other.cancel(id)
    for (const node of nodes) expect(await node.ended(id)).toMatchObject({ status: "cancelled" })

    // The runner may hear of the cancel a little later. Then the log stays as it is for the length of ten steps.
    await patiently(async () => {
      const before = stepsOf(nodes)
      await delay(2000)
      return stepsOf(nodes).length === before.length
    })
    // Tasks are spread over the nodes, so once all of these have ended, the runner's share has been taken over.
    await runner.stop()
    const atRest = stepsOf(nodes)
    const others = await Promise.all(upTo(12).map(() => other.begin({ steps: 0, ms: 0 })))
    for (const each of others) expect(await other.ended(each)).toMatchObject(completed("done"))
    await delay(1000)
    expect(stepsOf(nodes)).toEqual(atRest)
    expect(await other.get(id)).toMatchObject({ status: "cancelled" })
  })

  it("keep running, waiting and new tasks through a rolling restart", options, async (context) => {
    const { nodes: old, start } = await setUp(context, 2)
    const waiting = await Promise.all(upTo(6).map((n) => old[n % 2].begin({ steps: 2, ms: 0, confirm: true })))
    for (const id of waiting) await old[0].settled(id)
    const earlier = old.map((node) => node.steps().length)
    const logsSince = (nodes) => logsOf(nodes).map((log, at) => log.slice(earlier[at] ?? 0))
    const running = await old[0].begin({ steps: 40, ms: 400 })
    await patiently(() => logsSince(old).flat().includes(3))

    const fresh = []
    const late = []
    for (const node of old) {
      fresh.push(await start())
      late.push(await node.begin({ steps: 0, ms: 0 }))
      expect(await node.stop("SIGTERM")).toBe(0)
    }

    for (const id of waiting) await fresh[0].answer(id, false)
    for (const id of waiting) expect(await fresh[1].ended(id)).toMatchObject(completed("ok=false"))
    for (const id of [running, ...late]) expect(await fresh[1].ended(id)).toMatchObject(completed("done"))
    expectEachOnce(logsSince([...old, ...fresh]), 40)
  })

  it("refuse new tasks while the database is away, and finish the old ones afterwards", options, async (context) => {
    const database = await stoppable(store, context)
    const { nodes } = await setUp(context, 2, database.url)
    const waiting = await nodes[0].begin({ steps: 0, ms: 0, confirm: true })
    await nodes[0].settled(waiting)
    const running = await nodes[0].begin({ steps: 8, ms: 500 })
    await patiently(() => stepsOf(nodes).includes(2))
    const firstSteps = () => stepsOf(nodes).filter((step) => step === 1)
    const before = firstSteps()

    await database.stop()
    const refused = await nodes[1].send(call(1, "job", { steps: 1, ms: 0 }))
    expect(refused.error).toMatchObject({ code: -31000 })
    expect((await nodes[0].send(call(1, "echo", { text: "up" }))).result.content[0].text).toBe("up")
    // Longer than a node's lease on its tasks.
    await delay(8000)
    await database.start()

    await nodes[1].answer(waiting, true)
    expect(await nodes[0].ended(waiting)).toMatchObject(completed("ok=true"))
    expect(await nodes[1].ended(running)).toMatchObject(completed("done"))
    for (const node of nodes) {
      expect(await node.ended(await node.begin({ steps: 0, ms: 0 }))).toMatchObject(completed("done"))
    }
    expectEachOnce(logsOf(nodes), 8)
    // The refused job would have written one too.
    expect(firstSteps()).toEqual(before)
  })
})
