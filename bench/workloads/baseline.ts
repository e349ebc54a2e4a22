/** This build against another checkout's, to see what a change costs. */
import { existsSync } from "node:fs"
import { resolve } from "node:path"
import { type Contender, ours } from "../contenders.ts"
import { interleave, type Outcome } from "../rounds.ts"
import { startOnce } from "./startup.ts"
import { compare, type Timing, type Workload } from "./throughput.ts"

/** One measure in each round, for both builds. */
export interface Pairs {
  readonly title: string
  readonly unit: "calls/s" | "ms"
  readonly own: Outcome<ReadonlyArray<number>> | undefined
  readonly baseline: Outcome<ReadonlyArray<number>> | undefined
}

/** The workloads that run unless others are chosen. */
export const smallCalls = ["echo", "serial", "http", "http-session", "startup"]

/** The other checkout's workbench imports that checkout's library and dependencies. */
export const baselineIn = (directory: string): Contender => {
  const script = resolve(process.env.INIT_CWD ?? "", directory, "build/examples/workbench.js")
  if (!existsSync(script)) throw new Error(`--baseline needs a built checkout, and there is no ${script}`)
  return { ...ours, id: "baseline", label: "The baseline", script }
}

export const pairSpeeds = async (workload: Workload, baseline: Contender, timing: Timing): Promise<Pairs> => {
  const { speeds } = await compare(workload, [ours, baseline], timing)
  const ratesOf = (build: Contender) => {
    const speed = speeds.get(build)
    return speed instanceof Error ? speed : speed?.rates
  }
  return { title: workload.title, unit: "calls/s", own: ratesOf(ours), baseline: ratesOf(baseline) }
}

export const pairStartups = async (baseline: Contender, rounds: number): Promise<Pairs> => {
  const measure = async (build: Contender) => (await startOnce(build)).ms
  // The first starts are not counted: they fill the file cache.
  await interleave([ours, baseline], 1, measure)
  const times = await interleave([ours, baseline], rounds, measure)
  return { title: "Spawn to the `initialize` reply", unit: "ms", own: times.get(ours), baseline: times.get(baseline) }
}
