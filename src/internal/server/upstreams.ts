/** What a server knows of the servers that it relays to, for its health route and its operator. Features fill it in. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { ToolError } from "../../Errors.ts"
import { collectionNames } from "./catalog/collection.ts"
import type { Catalog } from "./catalog/catalog.ts"
import { durationBuckets } from "./telemetry.ts"

/** One that is `idle` runs only on demand, and nobody is using it. */
export type UpstreamState = "down" | "starting" | "up" | "idle"

/** It holds no known secret, but the rest is an upstream's text. */
export interface LastError {
  /** In ISO 8601. */
  readonly time: string
  readonly message: string
  /** What a process wrote last. */
  readonly stderr: ReadonlyArray<string>
}

/** A REST API has answered with a failing `status`, or not at all. Only the model gets `more`, which may hold the response. */
export class ApiError extends ToolError {
  readonly summary: string
  readonly status: number | undefined

  constructor(summary: string, more: string, status?: number) {
    super({ message: summary + more })
    this.summary = summary
    this.status = status
  }
}

export interface Condition {
  readonly state: UpstreamState
  readonly tools: number
  /** The tools and prompts that pins keep back. */
  readonly withheld: number
  /** Its processes or connections. */
  readonly instances: { readonly up: number; readonly down: number }
  readonly restarts: number
  readonly lastError: LastError | undefined
}

/** The requests that were meant for one upstream. Its series is in no shared registry, so it goes when the upstream does. */
export class CallTally {
  failed = 0
  readonly #context = Context.make(Metric.MetricRegistry, new Map())
  readonly #histogram = Metric.histogram("duration", { boundaries: durationBuckets })

  /** In seconds. */
  get durations(): Metric.HistogramState {
    return this.#histogram.valueUnsafe(this.#context)
  }

  /** `since` is from `performance.now()`. */
  add(since: number, hasFailed: boolean): void {
    this.#histogram.updateUnsafe((performance.now() - since) / 1000, this.#context)
    if (hasFailed) this.failed++
  }
}

export interface Upstream {
  readonly name: string
  readonly kind: "command" | "url" | "server" | "api"
  /** Whether only a call can start it, so that it could never recover on a node that gets none. */
  readonly isOnDemand: boolean
  readonly calls: CallTally
  condition(): Condition
  /** Finds out whether it still answers, if that is in doubt. What it gives completes once `condition` tells. */
  check?(): Effect.Effect<void> | undefined
}

/** A refused connection shows well within this. What takes longer shows the next time. */
const checkMillis = 250

export const checkAll = (upstreams: Iterable<Upstream>): Effect.Effect<void> =>
  Effect.suspend(() => {
    const checks = [...upstreams].flatMap((upstream) => upstream.check?.() ?? [])
    return checks.length === 0 ? Effect.void : Effect.asVoid(Effect.timeoutOption(Effect.all(checks), checkMillis))
  })

interface Serving {
  readonly upstreams: ReadonlySet<Upstream>
  readonly catalog: Catalog
  readonly extensions: ReadonlyArray<{ readonly items?: ReadonlyArray<unknown> }>
}

/** The items of extensions, such as `read_more`, only lead to others. */
const hasOwnItems = ({ catalog, extensions }: Serving): boolean =>
  collectionNames.reduce((count, name) => count + catalog.collections[name].size, 0) >
  extensions.reduce((count, { items }) => count + (items?.length ?? 0), 0)

/** False if all that a server offers comes from upstreams, and none of those is up. */
export const canServe = (server: Serving): Effect.Effect<boolean> => {
  const upstreams = [...server.upstreams]
  if (upstreams.length === 0 || upstreams.some(({ isOnDemand }) => isOnDemand) || hasOwnItems(server))
    return Effect.succeed(true)
  const isUp = (upstream: Upstream): boolean => upstream.condition().state === "up"
  // One that is sure to be up spares the others a check.
  if (upstreams.some((upstream) => isUp(upstream) && upstream.check?.() === undefined)) return Effect.succeed(true)
  return Effect.map(checkAll(upstreams), () => upstreams.some(isUp))
}
