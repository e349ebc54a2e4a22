/** Calls a second and latency, for each server under the same load. */
import { built, type Contender, ours } from "../contenders.ts"
import type { Program } from "../driver/child.ts"
import { type Client, type Load, open } from "../driver/clients.ts"
import type { Sample } from "../driver/load.ts"
import { echo, LEGACY, MODERN, sleep, smallEcho, summarize } from "../driver/messages.ts"
import { interleave, type Outcome } from "../rounds.ts"
import { median } from "../stats.ts"

export interface Workload extends Load {
  readonly id: string
  readonly title: string
  /** The least ratio to the fastest peer that we aim for. */
  readonly target?: number
  /** The least share of the bare loop's speed that we aim for. */
  readonly targetShare?: number
  /** Our server for this load, if that is not the workbench. */
  readonly program?: Program
  /** Whether the chart shows it. */
  readonly headline?: boolean
  /** The id of the same load in the older era, which more peers can run. */
  readonly olderEra?: string
}

export interface Timing {
  readonly rounds: number
  readonly seconds: number
  readonly warmup: number
}

/** Medians over the rounds. */
export interface Speed extends Omit<Sample, "calls"> {
  /** The fastest round less the slowest, as a share of the median. */
  readonly spread: number
  /** Calls a second in each round. */
  readonly rates: ReadonlyArray<number>
}

export interface Comparison {
  readonly workload: Workload
  /** A server that lacks the workload's mode has no entry. */
  readonly speeds: ReadonlyMap<Contender, Outcome<Speed>>
}

export const pipelined = { transport: "stdio", revision: LEGACY, call: smallEcho, inFlight: 64 } as const

/** Eight is as many handlers as we run at once by default. The peers have no such limit. */
const suspending = { ...pipelined, call: sleep(0), inFlight: 8 }

export const workloads: ReadonlyArray<Workload> = [
  { ...pipelined, id: "echo", title: "stdio, small echo, 64 in flight, 2025-11-25", target: 4.5, headline: true },
  {
    ...pipelined,
    id: "echo-modern",
    title: "stdio, small echo, 64 in flight, 2026-07-28",
    revision: MODERN,
    olderEra: "echo",
    target: 4
  },
  { ...pipelined, id: "serial", title: "stdio, small echo, one at a time", inFlight: 1, target: 1.2 },
  {
    ...pipelined,
    id: "summarize",
    title: "stdio, summarize of 200 rows, 8 in flight",
    call: summarize(200),
    inFlight: 8,
    target: 1.3
  },
  {
    ...pipelined,
    id: "large",
    title: "stdio, echo of 192 KiB, 4 in flight",
    call: echo("x".repeat(192 * 1024)),
    inFlight: 4,
    target: 1
  },
  // Text with nothing to escape takes a shorter way through our encoder, so this is the same size with lines and quotes.
  {
    ...pipelined,
    id: "prose",
    title: "stdio, echo of 192 KiB with line breaks, 4 in flight",
    call: echo(`${'Some words, and a "quote".'.padEnd(63)}\n`.repeat(3 * 1024)),
    inFlight: 4
  },
  { ...suspending, id: "suspend", title: "stdio, a handler that suspends, 8 in flight", target: 2.5, headline: true },
  {
    ...suspending,
    id: "suspend-async",
    title: "stdio, an async function that suspends, 8 in flight",
    program: { script: built("servers/styles.js"), env: { BENCH_STYLE: "sleep" } },
    target: 2.5
  },
  {
    id: "http",
    title: "HTTP, stateless small echo, 32 connections",
    transport: "stateless",
    revision: MODERN,
    call: smallEcho,
    inFlight: 32,
    target: 8
  },
  {
    id: "http-session",
    title: "HTTP, small echo, 32 sessions",
    transport: "session",
    revision: LEGACY,
    call: smallEcho,
    inFlight: 32,
    targetShare: 0.85
  },
  {
    id: "http-suspend",
    title: "HTTP, a handler that suspends, 32 sessions",
    transport: "session",
    revision: LEGACY,
    call: sleep(0),
    inFlight: 32,
    headline: true
  }
]

/** The load as this server can take it. Without 2026-07-28 it can still be stateless, by opening no session. */
export const loadFor = (contender: Contender, load: Load): Load | undefined => {
  if (contender.modern || load.revision === LEGACY) return load
  return load.transport === "stateless" ? { ...load, revision: LEGACY } : undefined
}

export const speedOf = (samples: ReadonlyArray<Sample>): Speed => {
  const rates = samples.map((sample) => sample.callsPerSecond)
  return {
    rates,
    callsPerSecond: median(rates),
    p50Ms: median(samples.map((sample) => sample.p50Ms)),
    p99Ms: median(samples.map((sample) => sample.p99Ms)),
    driverLoad: median(samples.map((sample) => sample.driverLoad)),
    spread: (Math.max(...rates) - Math.min(...rates)) / median(rates)
  }
}

/** V8 optimises by the number of calls, not by time: a fast server is warm in a second, a slow one needs four. */
export const warmCalls = 30_000

export const warmUp = async (client: Pick<Client, "run">, maxSeconds: number) => {
  for (let calls = 0, left = maxSeconds; calls < warmCalls && left > 0; left--) {
    const seconds = Math.min(1, left)
    calls += (await client.run(seconds)).callsPerSecond * seconds
  }
}

/** Each server is started and warmed once for the workload, and idles while another is measured. */
export const compare = async (
  workload: Workload,
  contenders: ReadonlyArray<Contender>,
  { rounds, seconds, warmup }: Timing
): Promise<Comparison> => {
  const clients = new Map<Contender, Client>()
  const warmClient = async (contender: Contender) => {
    const program = contender === ours ? (workload.program ?? ours) : contender
    const client = await open(program, loadFor(contender, workload) ?? workload)
    clients.set(contender, client)
    await warmUp(client, warmup)
    return client
  }
  const entrants = contenders.filter((contender) => loadFor(contender, workload))
  const results = await interleave(entrants, rounds, async (contender) =>
    (clients.get(contender) ?? (await warmClient(contender))).run(seconds)
  )
  for (const client of clients.values()) await client.stop()
  const speeds = new Map<Contender, Outcome<Speed>>()
  for (const [contender, samples] of results) {
    speeds.set(contender, samples instanceof Error ? samples : speedOf(samples))
  }
  return { workload, speeds }
}
