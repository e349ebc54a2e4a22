/** How long a task lasts, and what its end leaves in metrics, spans and the log. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Tracer from "effect/Tracer"
import { expect, test } from "vitest"
import { ToolError } from "../../../../src/Errors.ts"
import { clock } from "../../../support/clock.ts"
import { eventually } from "../../../support/wire.ts"
import { confirm, leap, noted, onStdio, task, yes } from "./client.ts"

const [minute, hour, day] = [60_000, 3_600_000, 86_400_000]

/** Moves the time of day, and lets the sweep see it. */
const pass = async (millis) => {
  leap(millis)
  await clock.advance(2000)
}

test("without a ttl a task works for as long as it needs, and is kept for an hour after its end", async () => {
  const log = []
  const gate = Latch.makeUnsafe()
  const client = await onStdio({ items: [task("run", noted(log, "step", gate.await))] })
  const { taskId, ttlMs } = (await client.call("run")).result
  expect(ttlMs).toBeNull()
  await pass(61 * minute)
  await pass(400 * day)
  gate.openUnsafe()
  expect([await client.text(taskId), log]).toEqual(["step", ["step"]])
  await pass(59 * minute)
  expect((await client.get(taskId)).result.ttlMs).toBeGreaterThan(400 * day + 2 * hour)
  await pass(minute)
  expect((await client.get(taskId)).error.message).toContain("Unknown task")
})

test("without a ttl each question waits 7 days, and the task then fails", async () => {
  const client = await onStdio({ items: [task("run", Effect.andThen(confirm("one"), confirm("two")))] })
  const { taskId } = await client.run("run")
  await pass(7 * day - minute)
  await client.update(taskId, { one: yes })
  await client.until(taskId, ({ inputRequests }) => inputRequests?.two)
  await pass(7 * day - minute)
  expect((await client.get(taskId)).result.status).toBe("input_required")
  await pass(minute)
  expect((await client.get(taskId)).result.error.message).toContain("no answer in 7 days")
})

test("a task that fails has a metric, a span under its call's, and a log line with its id", async () => {
  const [registry, spans] = [new Map(), []]
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  const services = Layer.merge(Layer.succeed(Metric.MetricRegistry, registry), Layer.succeed(Tracer.Tracer, tracer))
  const items = [
    task("crash", Effect.die(new Error("password=hunter2"))),
    task("told", Effect.fail(new ToolError({ message: "No" }))),
    task("fine", Effect.succeed('"isError":true')),
    task("brief", Effect.never, { task: { ttl: "1 hour" } })
  ]
  const client = await onStdio({ items }, undefined, services)
  const { taskId } = await client.run("crash")
  for (const name of ["told", "fine"]) await client.run(name)
  const expired = await client.start("brief")
  await pass(hour)
  await eventually(() => client.logs.join().includes(`The task ${expired} of brief had not finished`))

  const metrics = await Effect.runPromise(Effect.provideService(Metric.snapshot, Metric.MetricRegistry, registry))
  const ends = metrics.filter(({ id }) => id === "mcp.server.task.duration")
  expect(
    ends.map(({ attributes, state }) => [attributes["gen_ai.tool.name"], attributes["error.type"], state.count])
  ).toEqual([
    ["crash", "-32603", 1],
    ["told", "tool_error", 1],
    ["fine", undefined, 1],
    ["brief", "expired", 1]
  ])
  const [call, run] = ["tools/call crash", "task crash"].map((name) => spans.find((span) => span.name === name))
  expect([run.traceId, run.parent.value.spanId]).toEqual([call.traceId, call.spanId])
  expect(run.attributes.get("error.type")).toBe("-32603")
  expect(run.status.exit.cause.reasons).toMatchObject([{ error: "Internal" }])
  expect(client.logs.find((line) => line.includes("hunter2"))).toContain(taskId)
})
