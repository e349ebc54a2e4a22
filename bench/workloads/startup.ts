/** Time from spawn to the `initialize` reply over stdio, and memory at that moment. */
import { bundle } from "../bundle.ts"
import type { Contender } from "../contenders.ts"
import { type Program, start } from "../driver/child.ts"
import { residentMiB } from "../driver/rss.ts"
import * as Stdio from "../driver/stdio.ts"
import { interleave, type Outcome } from "../rounds.ts"
import { median } from "../stats.ts"

export interface Start {
  readonly ms: number
  readonly residentMiB: number
}

export interface Startup {
  readonly contender: Contender
  readonly bundled: boolean
  readonly start: Outcome<Start>
}

/** The most that we aim to take, in time and in memory, as a ratio to the best official SDK. */
export const target = 1.1

export const startOnce = async (program: Program): Promise<Start> => {
  const spawned = performance.now()
  const child = start(program)
  try {
    await Stdio.handshake(Stdio.connect(child))
    return { ms: performance.now() - spawned, residentMiB: residentMiB(child) }
  } finally {
    await child.stop()
  }
}

/** Starts each server as installed and bundled. The peers are bundled too, or the match would be uneven. */
export const compareStartups = async (
  contenders: ReadonlyArray<Contender>,
  rounds: number
): Promise<ReadonlyArray<Startup>> => {
  const entrants = [false, true].flatMap((bundled) =>
    contenders
      .filter(({ role }) => !bundled || role !== "ceiling")
      .map((contender) => ({ label: contender.label, contender, bundled }))
  )
  const bundles = new Map<Contender, Program>()
  // A start is short and noisy, so a round has two. One more comes first and is not counted: it fills the file cache.
  const results = await interleave(entrants, 1 + 2 * rounds, async ({ contender, bundled }) => {
    if (!bundled) return startOnce(contender)
    const program = bundles.get(contender) ?? (await bundle(contender.id, contender.script))
    bundles.set(contender, program)
    return startOnce(program)
  })
  const medians = ([, ...starts]: ReadonlyArray<Start>) => ({
    ms: median(starts.map(({ ms }) => ms)),
    residentMiB: median(starts.map(({ residentMiB }) => residentMiB))
  })
  return Array.from(results, ([{ contender, bundled }, starts]) => ({
    contender,
    bundled,
    start: starts instanceof Error ? starts : medians(starts)
  }))
}
