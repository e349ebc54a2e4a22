/** A node that keeps its tasks at `TASKS_URL`, or in memory without one. Each step that runs is noted in `STEP_LOG`. */
import { appendFileSync } from "node:fs"
import { setImmediate as nextTurn } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Call from "sluice-mcp/Call"
import * as Cli from "sluice-mcp/Cli"
import * as Task from "sluice-mcp/Task"
import * as Tool from "sluice-mcp/Tool"
import { caller } from "./shared-tools.ts"

const { TASKS_URL, STEP_LOG } = process.env

/** Gives a value that no other run gives, so a task's result tells which run of each step was kept. */
const runStep = (key: string, step: number, ms: number) =>
  Call.Call.use(({ task }) => {
    const run = crypto.randomUUID()
    const line = { key, step, run, taskRun: task?.run, pid: process.pid, at: Date.now() }
    if (STEP_LOG) appendFileSync(STEP_LOG, `${JSON.stringify(line)}\n`)
    return ms > 0 ? Effect.as(Effect.sleep(ms), run) : Effect.succeed(run)
  })

const work = Tool.make("work", {
  input: Schema.Struct({ key: Schema.String, steps: Schema.Int, ms: Schema.Int, ask: Schema.Boolean }),
  task: true,
  handler: Effect.fnUntraced(function* ({ key, steps, ms, ask }) {
    const runs: Array<string> = []
    for (let step = 1; step <= steps; step++) {
      if (ask && step === steps) yield* Ask.form("go", { message: key, schema: Schema.Struct({ ok: Schema.Boolean }) })
      runs.push(yield* Task.step(`step-${step}`, Schema.String, runStep(key, step, ms)))
    }
    return [key, ...runs].join(" ")
  })
})

const cpuMs = Tool.make("cpuMs", {
  execute: () => {
    const { user, system } = process.cpuUsage()
    return String((user + system) / 1000)
  }
})

const heapMiB = Tool.make("heapMiB", {
  execute: async () => {
    for (let pass = 0; pass < 3; pass++) {
      gc?.()
      await nextTurn()
    }
    const { heapUsed, arrayBuffers } = process.memoryUsage()
    return String((heapUsed + arrayBuffers) / 2 ** 20)
  }
})

Cli.run({ name: "tasks", items: [work, cpuMs, heapMiB], caller }, Task.layer({ url: TASKS_URL || "memory:" }))
