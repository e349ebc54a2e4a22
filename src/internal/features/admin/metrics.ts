/** The text that Prometheus scrapes. */
import * as Context from "effect/Context"
import { constVoid } from "effect/Function"
import * as Metric from "effect/Metric"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import { memoryOf, type Reading, states } from "./status.ts"

type Series = Metric.Metric.Metadata<unknown, unknown>

/** Prometheus's names end in their unit, and those of counters in `total`. */
const conventional = (series: Series): Series => {
  const { id, type, attributes } = series
  const suffix = type === "Counter" ? "total" : attributes?.unit === "s" ? "seconds" : ""
  return id.endsWith(suffix) ? series : { ...series, id: `${id}.${suffix}` }
}

/** What is read at a scrape enters no lasting registry, so an upstream that has been removed leaves no series behind. */
export const metricsOf = ({ core, upstreams }: Reading): string => {
  const all: Array<Series> = [...Context.get(core.services, Metric.MetricRegistry).values()]
  const add = (type: Series["type"], id: string, description: string, state: unknown, attributes = {}): void => {
    all.push({ id, type, description, attributes, hooks: { get: () => state, update: constVoid, modify: constVoid } })
  }
  const { used, limit } = memoryOf(core)
  add("Gauge", "mcp.server.memory.used.bytes", "How much of the memory budget is in use", { value: used })
  add("Gauge", "mcp.server.memory.limit.bytes", "The memory budget", { value: limit })
  for (const { name: upstream, state: present, tools, withheld, restarts, failures, durations } of upstreams) {
    for (const state of states) {
      const value = Number(state === present)
      add("Gauge", "mcp.upstream.state", "1 for the state that an upstream is in", { value }, { upstream, state })
    }
    const labels = { upstream }
    add("Gauge", "mcp.upstream.tools", "The tools of an upstream that are served", { value: tools }, labels)
    add("Gauge", "mcp.upstream.withheld", "The tools and prompts that pins keep back", { value: withheld }, labels)
    add("Counter", "mcp.upstream.restarts", "Attempts to start again after a failure", { count: restarts }, labels)
    add("Counter", "mcp.upstream.call.failures", "Calls that ended in an error", { count: failures }, labels)
    add("Histogram", "mcp.upstream.call.duration.seconds", "How long the calls of an upstream took", durations, labels)
  }
  const registry = new Map(all.map((series, index) => [String(index), conventional(series)]))
  return PrometheusMetrics.formatUnsafe(Context.add(core.services, Metric.MetricRegistry, registry))
}
