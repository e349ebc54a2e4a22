/** What a server is doing at one moment. */
import * as Effect from "effect/Effect"
import type * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import type { Activity } from "../../dispatch/contract.ts"
import type { ServerCore } from "../../server/core.ts"
import { asLabel } from "../../server/telemetry.ts"
import { checkAll, type Condition, type Upstream, type UpstreamState } from "../../server/upstreams.ts"
import { apiCalls, apisOf } from "./apis.ts"
import { LatestRefusals, type Refused } from "./refusals.ts"

/** The most pressing first. */
export const states: ReadonlyArray<UpstreamState> = ["down", "starting", "up", "idle"]

export interface UpstreamReading extends Condition, Pick<Upstream, "name" | "kind"> {
  readonly failures: number
  readonly durations: Metric.HistogramState
}

export interface Reading {
  readonly core: ServerCore
  readonly upstreams: ReadonlyArray<UpstreamReading>
  readonly refusals: ReadonlyArray<Refused>
}

export interface UpstreamStatus extends Omit<UpstreamReading, "durations"> {
  readonly calls: number
  /** In milliseconds. Absent before the first call. */
  readonly latency: { readonly mean: number; readonly p95: number } | undefined
}

/** The content of `/status.json`. */
export interface Status {
  readonly name: string
  readonly version: string
  readonly time: string
  readonly upstreams: ReadonlyArray<UpstreamStatus>
  /** In bytes. */
  readonly memory: { readonly used: number; readonly limit: number }
  readonly requests: Readonly<Record<Activity, number>>
  readonly refusals: ReadonlyArray<Refused>
}

/** Mounts that have no name of their own may share one, and Prometheus refuses a series that is given twice. */
const readAll = (upstreams: ReadonlyArray<Upstream>): Array<UpstreamReading> => {
  const taken = new Set<string>()
  return upstreams.map((upstream) => {
    const { kind, calls } = upstream
    const label = asLabel(upstream.name)
    let name = label
    for (let twin = 2; taken.has(name); twin++) name = `${label} (${twin})`
    taken.add(name)
    return { name, kind, ...upstream.condition(), failures: calls.failed, durations: calls.durations }
  })
}

/** Starts to note what the server would not keep otherwise, and gives the way to read it all. */
export const watch = (core: ServerCore): Effect.Effect<Effect.Effect<Reading>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const latest = new LatestRefusals()
    yield* Effect.orDie(core.openExtensions([apiCalls]))
    core.monitor.watchers.add(latest)
    yield* Effect.addFinalizer(() => Effect.sync(() => core.monitor.watchers.delete(latest)))
    return Effect.map(checkAll(core.upstreams), () => ({
      core,
      upstreams: readAll([...core.upstreams, ...apisOf(core).values()]),
      refusals: latest.all
    }))
  })

export const memoryOf = ({ memory, config }: ServerCore): Status["memory"] => ({
  used: memory.total + memory.urgent.total,
  limit: config.limits.memory
})

/** The percentile is the end of its bucket, so it errs on the slow side. */
const latencyOf = ({ count, sum, max, buckets }: Metric.HistogramState): UpstreamStatus["latency"] => {
  const millis = (seconds: number): number => Math.round(seconds * 10_000) / 10
  const end = buckets.find(([, within]) => within >= 0.95 * count)?.[0] ?? max
  return count === 0 ? undefined : { mean: millis(sum / count), p95: millis(Math.min(end, max)) }
}

export const statusOf = ({ core, upstreams, refusals }: Reading): Status => ({
  name: core.config.name,
  version: core.config.version,
  time: new Date().toISOString(),
  upstreams: upstreams
    .map(({ durations, ...rest }) => ({ ...rest, calls: durations.count, latency: latencyOf(durations) }))
    .sort((a, b) => states.indexOf(a.state) - states.indexOf(b.state)),
  memory: memoryOf(core),
  requests: { ...core.monitor.counts },
  refusals
})
