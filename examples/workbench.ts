/** The server that the benchmarks and stress checks drive, with default limits and nothing but the public API. */
import { appendFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Cli from "sluice-mcp/Cli"
import { InvalidArgument } from "sluice-mcp/Errors"
import * as Task from "sluice-mcp/Task"
import * as Tool from "sluice-mcp/Tool"

const echo = Tool.make("echo", {
  description: "Return the text",
  input: Schema.Struct({ text: Schema.String }),
  handler: ({ text }) => Effect.succeed(text)
})

const Row = Schema.Struct({
  id: Schema.Int,
  name: Schema.String,
  price: Schema.Number,
  tags: Schema.Array(Schema.String)
})

const summarize = Tool.make("summarize", {
  description: "Count the rows and add up their prices",
  input: Schema.Struct({ rows: Schema.Array(Row) }),
  output: Schema.Struct({ count: Schema.Int, total: Schema.Number }),
  handler: ({ rows }) => Effect.succeed({ count: rows.length, total: rows.reduce((sum, row) => sum + row.price, 0) })
})

const blob = Tool.make("blob", {
  description: "Return that many x",
  input: Schema.Struct({ bytes: Schema.Int.check(Schema.isGreaterThanOrEqualTo(0)) }),
  handler: ({ bytes }) => Effect.sync(() => "x".repeat(bytes))
})

const sleepers = { running: 0, peak: 0, interrupted: 0 }

const sleep = Tool.make("sleep", {
  description: "Wait for that many milliseconds",
  input: Schema.Struct({ ms: Schema.Int }),
  handler: ({ ms }) =>
    Effect.acquireUseRelease(
      Effect.sync(() => (sleepers.peak = Math.max(sleepers.peak, ++sleepers.running))),
      () => Effect.as(Effect.sleep(ms), "slept"),
      (_, exit) =>
        Effect.sync(() => {
          sleepers.running--
          if (exit._tag === "Failure") sleepers.interrupted++
        })
    )
})

const gauge = Tool.make("gauge", {
  description: "Report how many sleeps are running, the most that ever were, and how many were interrupted",
  handler: () => Effect.sync(() => JSON.stringify(sleepers))
})

const crash = Tool.make("crash", {
  description: "Throw an error whose text must stay private",
  handler: () => {
    throw new Error("password=hunter2")
  }
})

const reject = Tool.make("reject", {
  description: "Blame the arguments, with a text that must stay private",
  handler: () => Effect.fail(new InvalidArgument({ message: "password=hunter2" }))
})

const noisy = Tool.make("noisy", {
  description: "Write to the console and to the log",
  handler: Effect.fnUntraced(function* () {
    console.log("noise from console.log")
    yield* Effect.log("noise from Effect.log")
    return "done"
  })
})

const askToConfirm = Effect.map(
  Ask.form("confirm", { message: "Go ahead?", schema: Schema.Struct({ ok: Schema.Boolean }) }),
  ({ ok }) => `ok=${ok}`
)

const confirm = Tool.make("confirm", { description: "Ask the user for a yes or a no", handler: () => askToConfirm })

const { TASKS_URL, JOB_LOG } = process.env

const job = Tool.make("job", {
  description: "Take that many steps of that many milliseconds, as a task",
  input: Schema.Struct({ steps: Schema.Int, ms: Schema.Int, confirm: Schema.optional(Schema.Boolean) }),
  task: true,
  handler: Effect.fnUntraced(function* ({ steps, ms, confirm }) {
    for (let step = 1; step <= steps; step++) {
      const log = Effect.sync(() => (JOB_LOG ? appendFileSync(JOB_LOG, `${step}\n`) : undefined))
      yield* Task.step(`step ${step}`, Schema.Void, Effect.andThen(Effect.sleep(ms), log))
    }
    return confirm ? yield* askToConfirm : "done"
  })
})

const { REDIS_URL, STATE_KEY, AUTH_ISSUER, AUTH_JWKS_URL = "", AUTH_AUDIENCE = "" } = process.env

// Auth and Redis are imported only when they are wanted, so that a stdio server starts without them.
const auth = AUTH_ISSUER
  ? (await import("sluice-mcp/Auth")).jwt({ issuer: AUTH_ISSUER, jwksUrl: AUTH_JWKS_URL, audience: AUTH_AUDIENCE })
  : undefined
const redis = REDIS_URL ? (await import("sluice-mcp/Redis")).layer({ url: REDIS_URL }) : undefined

Cli.run(
  {
    name: "workbench",
    version: "1.0.0",
    items: [echo, summarize, blob, sleep, gauge, crash, reject, noisy, confirm, ...(TASKS_URL ? [job] : [])],
    stateKeys: STATE_KEY ? [STATE_KEY] : undefined,
    // Processes that share only the key cannot reach each other's waiting handlers.
    replay: Boolean(STATE_KEY) && !REDIS_URL,
    auth
  },
  Layer.merge(redis ?? Layer.empty, Task.layer({ url: TASKS_URL || "memory:" }))
)
