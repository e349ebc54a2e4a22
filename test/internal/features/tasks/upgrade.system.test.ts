/** Nodes of release 0.1.0, whose built checkout is in `RELEASED_DIR`, are replaced by nodes of this one. */
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { describePostgres, describeSqlite } from "../../../support/databases.ts"
import { makeFolder } from "../../../support/examples.ts"
import { jobs, nodesOn, patiently } from "../../../support/taskNodes.ts"

const { RELEASED_DIR } = process.env

const releasedJobs = () => {
  const folder = makeFolder({})
  mkdirSync(join(folder, "node_modules"))
  symlinkSync(RELEASED_DIR, join(folder, "node_modules/sluice-mcp"))
  copyFileSync(jobs, join(folder, "jobs.mjs"))
  return join(folder, "jobs.mjs")
}

const upgrade = (store) =>
  it("finishes every task, and never runs a step on two nodes at once", { timeout: 180_000 }, async (context) => {
    const start = nodesOn(await store.create(), context)
    const script = releasedJobs()
    const old = [await start(script), await start(script)]
    const begin = (node, key, job) => node.begin({ key, ...job })
    const finished = await begin(old[0], "finished", { steps: 1, ms: 0 })
    const waiting = await Promise.all(
      old.map((node, at) => begin(node, `waiting${at}`, { steps: 2, ms: 0, confirm: true }))
    )
    for (const id of [finished, ...waiting]) await old[0].settled(id)
    const keys = Array.from({ length: 12 }, (_, at) => `running${at}`)
    const running = await Promise.all(keys.map((key) => begin(old[0], key, { steps: 3, ms: 4000 })))
    await patiently(() => keys.every((key) => start.events().some((event) => event.key === key && event.step === 2)))

    const fresh = await Promise.all([start(jobs), start(jobs)])
    const pids = fresh.map(({ child }) => child.pid)
    await patiently(() => start.events().some(({ pid }) => pids.includes(pid)))
    // An old node runs nothing more, and still serves its clients.
    const late = await begin(old[1], "late", { steps: 1, ms: 0 })
    await old[1].answer(waiting[0], true)
    await fresh[0].answer(waiting[1], false)
    const textOf = async (node, id) => (await node.ended(id)).result.content[0].text
    for (const id of [finished, late, ...running]) expect(await textOf(fresh[1], id)).toBe("done")
    expect([await textOf(old[0], waiting[0]), await textOf(fresh[0], waiting[1])]).toEqual(["ok=true", "ok=false"])

    for (const key of [...keys, "finished", "waiting0", "waiting1", "late"]) {
      const events = start.events().filter((event) => event.key === key)
      expect(events.map(({ kind }) => kind).join()).toMatch(/^(?:start,end,?)+$/)
      const steps = events.filter(({ kind }) => kind === "start").map(({ step }) => step)
      expect(steps).toEqual(steps.toSorted((a, b) => a - b))
      if (!keys.includes(key)) expect(steps).toEqual([...new Set(steps)])
      if (keys.includes(key) || key === "late") expect(pids).toContain(events.at(-1).pid)
    }
    await expect(start(script)).rejects.toThrow("holds tasks in format 2")
    for (const node of old) expect(await node.stop("SIGTERM")).toBe(0)
  })

describe.skipIf(!RELEASED_DIR)("an upgrade", () => {
  describeSqlite("on SQLite", upgrade)
  describePostgres("on PostgreSQL", upgrade)
})
