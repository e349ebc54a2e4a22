/** The library with default limits. Its handlers keep what they are given, and allocate nothing but their results. */
import { setTimeout as delay } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Ask, Call, Limits, Resource, type Server, Task, Tool } from "sluice-mcp"
import * as Cli from "sluice-mcp/Cli"
import { caller, sharedTools } from "../servers/shared-tools.ts"
import { inputs } from "./inputs.ts"

const input = inputs.effect
type Input = typeof input.Type

/** Keeps its input, `Call.arguments`, which is a second copy of that, and the client's answer. */
const hold = (given: Input, answer?: unknown) =>
  Call.Call.use((call) => {
    const kept = [given, call.arguments, answer]
    return Effect.map(Effect.sleep(Math.max(0, given.until - Date.now())), () => kept && "x".repeat(given.bytes))
  })
const handler = (given: Input) => hold(given)

const form = Ask.form("go", { message: "Go on?", schema: Schema.Struct({}) })
const model = Ask.model("say", { messages: "Say something", maxTokens: 100 })

let working = 0
const work = Effect.promise(async () => {
  const others = working++
  await delay(50)
  working--
  if (others > 0) throw new Error(`${others + 1} calls were at work at once`)
})

const unsettled: Array<unknown> = []
const never = (given: Input) => new Promise<string>((resolve) => unsettled.push([given, resolve]))

const items = [
  ...sharedTools,
  Tool.make("hold", { input, handler }),
  Tool.make("zod", { input: inputs.zod, handler }),
  Tool.make("raw", { input: inputs.raw, handler: (given) => hold(given as Input) }),
  Tool.make("task", { input, task: true, handler }),
  Tool.make("paged", { input, paging: true, handler }),
  Tool.make("large", { input, limits: Limits.raised({ maxOutputBytes: 4 * 2 ** 20 + 1024 }), handler }),
  Tool.make("ask", { input, handler: (given) => Effect.flatMap(model, (answer) => hold(given, answer)) }),
  Tool.make("askingTask", { input, task: true, handler: (given) => Effect.andThen(form, () => hold(given)) }),
  Tool.make("beside", { concurrency: 1, handler: () => Effect.as(Effect.all([form, work], { concurrency: 2 }), "") }),
  Tool.make("never", { input, timeout: 200, execute: never }),
  Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed(""), changes: () => Stream.never })
]

const stuck = (record: Server.AuditRecord) =>
  record.outcome === "ok" ? delay(50, record) : new Promise((resolve) => unsettled.push([record, resolve]))
const audit = process.env.BENCH_WAY === "audited" ? stuck : undefined

Cli.run({ name: "memory", items, caller, audit, listChanged: true }, Task.layer({ url: "memory:" }))
