/** The span of each run of a task, and the metric, the log line and the audit record of its end. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Tracer from "effect/Tracer"
import type { WireError } from "../../../Errors.ts"
import { oneLine } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import type { CallOutcome, Failure } from "../../dispatch/contract.ts"
import type { Heading } from "../../server/audit/record.ts"
import type { Run, ServerCore } from "../../server/core.ts"
import { inSpan } from "../../server/telemetry.ts"
import { isTraced } from "../../server/traceContext.ts"
import type { TaskPort } from "./port.ts"
import { type Detailed, hasEnded, type StoredCall, type Task } from "./store.ts"

const seconds = [0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 14_400, 86_400, 604_800]

export const currentSpan: Effect.Effect<StoredCall["span"]> = Effect.withFiber(({ context, cache: { span } }) =>
  Effect.succeed(
    span && isTraced(context) ? { traceId: span.traceId, spanId: span.spanId, sampled: span.sampled } : undefined
  )
)

/** Makes each run a child of the call that started the task, and names the task in the handler's log entries. */
export const traceRun = (port: TaskPort, stoppedBy: () => WireError | undefined, run: Run): Run =>
  Effect.withFiber(({ context }) => {
    const { task, name, caller, span, revision } = port
    const annotated = Effect.annotateLogs(run, "taskId", task.id)
    if (!isTraced(context)) return annotated
    // Whoever knows the id of an anonymous task can use that task.
    const id = caller === undefined ? digest(task.id) : task.id
    const attributes = { "gen_ai.tool.name": name, "mcp.task.id": id, "mcp.task.run": task.run }
    const options = { parent: span && Tracer.externalSpan(span), attributes }
    const stopped = () => ({ stoppedBy: stoppedBy(), interruption: port.interruption })
    return inSpan(`task ${name}`, options, revision, stopped, annotated)
  })

const outcomeOf = ({ status, outcome = "ok" }: Task): CallOutcome =>
  status === "completed" ? outcome : status === "cancelled" ? status : "failed"

const failureOf = (task: Detailed): Failure | "expired" | undefined => {
  const { status, detail = "{}" } = task
  if (!hasEnded(task)) return "expired"
  if (status === "cancelled") return status
  if (status === "failed") return (JSON.parse(detail) as { readonly code: number }).code
  return outcomeOf(task) === "ok" ? undefined : "tool_error"
}

/** A task that has not ended has been deleted at the end of its `ttl`. */
export const reportEnd = ({ audit, monitor, services }: ServerCore, task: Detailed): Effect.Effect<void> => {
  const { id, tool, status, message = "", heading } = task
  // A task that was accepted while its server had no `audit` has no first record, and gets no second.
  if (heading !== undefined) audit?.record(JSON.parse(heading) as Heading, outcomeOf(task), Date.now() - task.createdAt)
  const [name, failure] = monitor.labelsFor(tool, failureOf(task))
  Metric.histogram("mcp.server.task.duration", {
    description: "Seconds from the creation of a task to its end",
    boundaries: seconds,
    attributes: { "gen_ai.tool.name": name, ...(failure !== undefined && { "error.type": String(failure) }), unit: "s" }
  }).updateUnsafe(Math.max(0, Date.now() - task.createdAt) / 1000, services)
  if (failure === "expired") return Effect.logWarning(`The task ${id} of ${tool} had not finished when its ttl ran out`)
  return status === "failed" ? Effect.logWarning(oneLine(`The task ${id} of ${tool} failed: ${message}`)) : Effect.void
}
