/** Spans and metrics, named as OpenTelemetry's conventions for MCP say. No label holds a peer's text. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as Record from "effect/Record"
import * as References from "effect/References"
import * as Tracer from "effect/Tracer"
import { codes, Internal, type WireError } from "../../Errors.ts"
import * as Eager from "../base/eager.ts"
import { cut, objectOrEmpty, oneLine } from "../base/json.ts"
import { digest } from "../base/platform.ts"
import { maskUrls } from "../base/secrets.ts"
import type { Activity, Circumstances, Failure, Monitor, RequestContext, Route } from "../dispatch/contract.ts"
import { disclose } from "../dispatch/failure.ts"
import { hasFailed, type Result } from "../protocol/messages.ts"
import type { Revision } from "../protocol/revision.ts"
import { codeOf } from "../protocol/wire.ts"
import { RefusalLog, type RefusalWatcher } from "./refusals.ts"
import { isTraced, remoteParentIn, traceStateOf } from "./traceContext.ts"

/** In seconds. */
export const durationBuckets: ReadonlyArray<number> = [
  0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300
]
/** Items can be registered without end, and a series is never dropped. */
const maxTargets = 1024
/** Each way in which a target fails is a series too. */
const maxNamedFailures = 1024
const maxLabelLength = 128
const other = "_OTHER"

/** Ours, and those that the protocol and the official SDKs use. An upstream may answer with any number. */
const knownCodes: ReadonlySet<number> = new Set([...Object.values(codes), -32000, -32001, -32042])

type FailureLabel = Failure | "expired" | typeof other

const bounded = (failure: FailureLabel | undefined): FailureLabel | undefined =>
  typeof failure === "number" && !knownCodes.has(failure) ? other : failure

/** Two names that differ only in half of a surrogate pair would be one name in UTF-8, and so one series given twice. */
export const asLabel = (name: string): string =>
  cut(oneLine(cut(name, maxLabelLength)), maxLabelLength).replace(/\p{Cs}/gu, "\ufffd")

const labelsOf = (method: string, target: string | undefined): Record<string, string> => ({
  "mcp.method.name": method,
  ...(target !== undefined && { [method === "tools/call" ? "gen_ai.tool.name" : "gen_ai.prompt.name"]: target })
})

const attributesOf = (
  { method, target, subject }: Route,
  { request, sender }: RequestContext
): Record<string, unknown> => {
  const { uri } = request.params
  const { sessionId, caller } = sender
  return {
    ...labelsOf(method, target),
    "jsonrpc.request.id": cut(request.id.replace(/^"|"$/g, ""), 128),
    "mcp.protocol.version": request.peer.revision,
    "network.transport": sender.headers === undefined ? "pipe" : "tcp",
    ...(sender.headers !== undefined && { "network.protocol.name": "http" }),
    // Whoever knows the id of an anonymous session can use that session.
    ...(sessionId !== undefined && { "mcp.session.id": caller === undefined ? digest(sessionId) : sessionId }),
    ...(method === "tools/call" && { "gen_ai.operation.name": "execute_tool" }),
    ...(subject === "uri" && typeof uri === "string" && { "mcp.resource.uri": maskUrls(cut(uri, 512)) })
  }
}

const failureLabelsOf = (failure: FailureLabel | undefined): Record<string, string> => ({
  ...(failure !== undefined && { "error.type": String(failure) }),
  ...(typeof failure === "number" && { "rpc.response.status_code": String(failure) })
})

type Stopped = Pick<RequestContext, "stoppedBy" | "interruption">
type Ending = WireError | Exclude<Failure, number>

/** Why a request failed, if it did. */
const endingOf = ({ stoppedBy, interruption }: Stopped, exit: Exit.Exit<Result, unknown>): Ending | undefined => {
  // The client has had its answer, whatever the handler went on to do.
  if (stoppedBy !== undefined) return stoppedBy
  if (interruption === "cancelled") return "cancelled"
  if (Exit.isSuccess(exit)) return hasFailed(exit.value) ? "tool_error" : undefined
  if (interruption === "suspended" && Cause.hasInterruptsOnly(exit.cause)) return undefined
  return disclose(exit.cause) ?? new Internal({ reference: "" })
}

/** Exporters publish a span's exit, so it gets the failure's tag alone: the cause may hold a secret, or a whole frame. */
export const inSpan = (
  name: string,
  options: Tracer.SpanOptionsNoTrace,
  revision: Revision,
  stopped: () => Stopped,
  run: Effect.Effect<Result, unknown>
): Effect.Effect<Result, unknown> => {
  const end = Effect.fnUntraced(function* (span: Tracer.Span, exit: Exit.Exit<Result, unknown>) {
    const ending = endingOf(stopped(), exit)
    const failure = typeof ending === "object" ? codeOf(ending, revision) : ending
    for (const [label, value] of Object.entries(failureLabelsOf(failure))) span.attribute(label, value)
    const shown = ending === undefined ? Exit.void : Exit.fail(typeof ending === "object" ? ending._tag : ending)
    span.end((yield* References.TracerTimingEnabled) ? yield* Clock.currentTimeNanos : 0n, shown)
  })
  return Effect.useSpan(name, options, (span) =>
    Effect.onExit(Effect.withParentSpan(run, span), (exit) => end(span, exit))
  )
}

/** `ambient` is the span in context, such as that of the HTTP request. */
const traced = (
  route: Route,
  context: RequestContext,
  ambient: Tracer.AnySpan | undefined
): Effect.Effect<Result, unknown> => {
  const parent = remoteParentIn(objectOrEmpty(context.request.params._meta))
  const state = parent && traceStateOf(parent)
  const linked = parent !== undefined && ambient !== undefined
  const name = route.target === undefined ? route.method : `${route.method} ${route.target}`
  const options: Tracer.SpanOptionsNoTrace = {
    kind: "server",
    parent,
    links:
      linked && !Context.get(ambient.annotations, Tracer.DisablePropagation) ? [{ span: ambient, attributes: {} }] : [],
    // Effect's own exporter has no field for the state.
    attributes: { ...attributesOf(route, context), ...(state !== undefined && { "w3c.tracestate": state }) }
  }
  const run = Effect.suspend(() => route.run(context))
  return inSpan(name, options, context.request.peer.revision, () => context, run)
}

type Series = () => Metric.Metric.Hooks<number, unknown>

/** A metric's series in the registry of `context`. Effect would work out its key anew for each update. */
const seriesOf = (metric: Metric.Metric<number, unknown>, context: Context.Context<never>): Series => {
  const registry = Context.get(context, Metric.MetricRegistry)
  const alone: typeof registry = new Map()
  metric.valueUnsafe(Context.add(context, Metric.MetricRegistry, alone))
  const [key] = alone.keys()
  return () => {
    const series = registry.get(key!)
    if (series === undefined) metric.valueUnsafe(context)
    return (series ?? registry.get(key!)!).hooks
  }
}

export class Telemetry implements Monitor {
  /** Requests that are answered without suspending never show here. */
  readonly counts: Record<Activity, number> = { running: 0, waiting: 0, asking: 0, listening: 0 }
  readonly log: RefusalLog
  readonly watchers: Set<RefusalWatcher> = new Set()
  readonly #context: Context.Context<never>
  readonly #active: Record<Activity, Series>
  readonly #refusals = new Map<string, Metric.Counter<number>>()
  readonly #durations = new WeakMap<Route, Map<FailureLabel | undefined, Series>>()
  readonly #targets = new Set<string>()
  readonly #namedFailures = new Set<string>()

  /** Metrics go to the registry of `context`. */
  constructor(context: Context.Context<never>) {
    this.log = new RefusalLog(context)
    this.#context = context
    this.#active = Record.map(this.counts, (_, state) => {
      const options = { description: "Requests in progress", attributes: { state } }
      const series = seriesOf(Metric.gauge("mcp.server.requests.active", options), context)
      series().modify(0, context)
      return series
    })
  }

  run(route: Route, context: RequestContext): Effect.Effect<Result, unknown> {
    if (!isTraced(context.sender.services)) return Eager.now(() => route.run(context))
    return Effect.withFiber(({ cache: { tracerEnabled, span } }) =>
      tracerEnabled ? traced(route, context, span) : route.run(context)
    )
  }

  moved(from: Activity | undefined, to: Activity | undefined): void {
    if (from !== undefined) this.#count(from, -1)
    if (to !== undefined) this.#count(to, 1)
  }

  finished(route: Route, millis: number, given: Failure | undefined): void {
    const failure = bounded(given)
    const histogram = this.#durations.get(route)?.get(failure) ?? this.#addHistogram(route, failure)
    histogram().update(millis / 1000, this.#context)
  }

  refused(error: WireError, circumstances?: Circumstances): void {
    this.log.refused(error, circumstances)
    for (const watcher of this.watchers) watcher.refused(error, circumstances)
    const { _tag } = error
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

  /** The name of a tool or a prompt and its failure, as metrics have them. */
  labelsFor(target: string, given: FailureLabel | undefined): readonly [string, FailureLabel | undefined] {
    const [name, failure] = [asLabel(target), bounded(given)]
    const admits = (known: Set<string>, key: string, max: number): boolean =>
      (known.size < max ? known.add(key) : known).has(key)
    const isNamed =
      admits(this.#targets, name, maxTargets) &&
      (failure === undefined || admits(this.#namedFailures, `${failure} ${name}`, maxNamedFailures))
    return [isNamed ? name : other, failure]
  }

  #count(state: Activity, change: number): void {
    this.counts[state] += change
    this.#active[state]().modify(change, this.#context)
  }

  #addHistogram(route: Route, failure: FailureLabel | undefined): Series {
    const { method, target } = route
    const histogram = Metric.histogram("mcp.server.operation.duration", {
      description: "Seconds from the start of a handler to its answer",
      boundaries: durationBuckets,
      attributes: {
        ...labelsOf(method, target === undefined ? undefined : this.labelsFor(target, failure)[0]),
        ...failureLabelsOf(failure),
        // Effect's exporters take a metric's unit from this attribute.
        unit: "s"
      }
    })
    const series = seriesOf(histogram, this.#context)
    const known = this.#durations.get(route) ?? new Map<FailureLabel | undefined, Series>()
    this.#durations.set(route, known.set(failure, series))
    return series
  }
}
