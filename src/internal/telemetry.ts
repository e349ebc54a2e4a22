/** Spans and metrics, named as OpenTelemetry's conventions for MCP say. No label holds a peer's text. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Headers } from "effect/http/Headers"
import * as HttpTraceContext from "effect/http/HttpTraceContext"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as References from "effect/References"
import * as Tracer from "effect/Tracer"
import type { WireError } from "../Errors.ts"
import type { Activity, Monitor, Route, Task } from "./dispatch/contract.ts"
import { disclose } from "./dispatch/failure.ts"
import { cut, objectOrEmpty } from "./json.ts"
import type { Result } from "./protocol/messages.ts"
import { codeOf } from "./protocol/wire.ts"

const seconds = [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300]
/** Items can be registered without end, and a series is never dropped. */
const maxTargets = 1024

const labelsOf = (method: string, target: string | undefined): Record<string, string> => ({
  "mcp.method.name": method,
  ...(target !== undefined && { [method === "tools/call" ? "gen_ai.tool.name" : "gen_ai.prompt.name"]: target })
})

const attributesOf = ({ method, target }: Route, { request, source }: Task): Record<string, unknown> => {
  const { uri } = request.params
  return {
    ...labelsOf(method, target),
    "jsonrpc.request.id": cut(request.id.replace(/^"|"$/g, ""), 128),
    "mcp.protocol.version": request.peer.revision,
    "network.transport": source.headers === undefined ? "pipe" : "tcp",
    ...(method === "tools/call" && { "gen_ai.operation.name": "execute_tool" }),
    ...(method.startsWith("resources/") && typeof uri === "string" && { "mcp.resource.uri": cut(uri, 512) })
  }
}

/** Why a request failed, in a word that is neither the peer's nor the handler's. */
const failureOf = (span: Tracer.Span, task: Task, exit: Exit.Exit<Result, unknown>): string | undefined => {
  if (Exit.isSuccess(exit)) return exit.value.isError ? "tool_error" : undefined
  if (task.interruption === "suspended") return undefined
  if (task.interruption === "cancelled") return "cancelled"
  const tag = task.interruption === undefined ? (disclose(exit.cause)?._tag ?? "Internal") : "TimedOut"
  span.attribute("rpc.response.status_code", String(codeOf(tag, task.request.peer.revision)))
  return tag
}

/** Exporters publish a span's exit, so it gets the failure's tag alone: the cause may hold a secret, or a whole frame. */
const end = (span: Tracer.Span, task: Task, exit: Exit.Exit<Result, unknown>): Effect.Effect<void> =>
  Effect.gen(function* () {
    const failure = failureOf(span, task, exit)
    if (failure !== undefined) span.attribute("error.type", failure)
    const shown = failure === undefined ? Exit.void : failure === "cancelled" ? Exit.interrupt() : Exit.fail(failure)
    span.end((yield* References.TracerTimingEnabled) ? yield* Clock.currentTimeNanos : 0n, shown)
  })

const traced = (route: Route, task: Task): Effect.Effect<Result, unknown> => {
  const { traceparent } = objectOrEmpty(task.request.params._meta)
  const parent =
    typeof traceparent === "string" ? HttpTraceContext.w3c({ traceparent } as unknown as Headers) : Option.none()
  const name = route.target === undefined ? route.method : `${route.method} ${route.target}`
  const options = {
    kind: "server",
    parent: Option.getOrUndefined(parent),
    attributes: attributesOf(route, task)
  } as const
  return Effect.useSpan(name, options, (span) =>
    Effect.suspend(() => route.run(task)).pipe(
      Effect.withParentSpan(span),
      Effect.onExit((exit) => end(span, task, exit))
    )
  )
}

export class Telemetry implements Monitor {
  /** Requests that are answered without suspending never show here. */
  readonly counts: Record<Activity, number> = { running: 0, waiting: 0, asking: 0, listening: 0 }
  readonly #context: Context.Context<never>
  readonly #active = new Map<Activity, Metric.Gauge<number>>()
  readonly #refusals = new Map<string, Metric.Counter<number>>()
  readonly #durations = new WeakMap<Route, Map<string | undefined, Metric.Histogram<number>>>()
  readonly #targets = new Set<string>()

  /** Metrics go to the registry of `context`. */
  constructor(context: Context.Context<never>) {
    // Each update looks these two up, which is quickest in a context that holds nothing else.
    this.#context = Context.make(Metric.MetricRegistry, Context.get(context, Metric.MetricRegistry)).pipe(
      Context.add(Metric.CurrentMetricAttributes, Context.get(context, Metric.CurrentMetricAttributes))
    )
    for (const state of Object.keys(this.counts) as Array<Activity>) {
      const gauge = Metric.gauge("mcp.server.requests.active", {
        description: "Requests in progress",
        attributes: { state }
      })
      gauge.modifyUnsafe(0, context)
      this.#active.set(state, gauge)
    }
  }

  /** A span costs more than the rest of a small call, so there is none unless someone could see it. */
  run(route: Route, task: Task): Effect.Effect<Result, unknown> {
    return Effect.withFiber(({ cache: { tracer, tracerEnabled } }) =>
      tracer === undefined || tracer === Tracer.nativeTracer || !tracerEnabled ? route.run(task) : traced(route, task)
    )
  }

  moved(from: Activity | undefined, to: Activity | undefined): void {
    if (from !== undefined) this.#count(from, -1)
    if (to !== undefined) this.#count(to, 1)
  }

  finished(route: Route, millis: number, failure: string | undefined): void {
    const histogram = this.#durations.get(route)?.get(failure) ?? this.#addHistogram(route, failure)
    histogram.updateUnsafe(millis / 1000, this.#context)
  }

  refused({ _tag }: WireError): void {
    const counter =
      this.#refusals.get(_tag) ??
      Metric.counter("mcp.server.refusals", {
        description: "Messages that ended in an error, by its tag",
        incremental: true,
        attributes: { "error.type": _tag }
      })
    this.#refusals.set(_tag, counter)
    counter.updateUnsafe(1, this.#context)
  }

  #count(state: Activity, change: number): void {
    this.counts[state] += change
    this.#active.get(state)?.modifyUnsafe(change, this.#context)
  }

  #addHistogram(route: Route, failure: string | undefined): Metric.Histogram<number> {
    const { method, target } = route
    if (target !== undefined && this.#targets.size < maxTargets) this.#targets.add(target)
    const histogram = Metric.histogram("mcp.server.operation.duration", {
      description: "Seconds from the start of a handler to its answer",
      boundaries: seconds,
      attributes: {
        ...labelsOf(method, target === undefined || this.#targets.has(target) ? target : "_OTHER"),
        ...(failure !== undefined && { "error.type": failure })
      }
    })
    this.#durations.set(
      route,
      (this.#durations.get(route) ?? new Map<string | undefined, typeof histogram>()).set(failure, histogram)
    )
    return histogram
  }
}
