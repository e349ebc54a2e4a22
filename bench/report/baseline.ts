import { median, quantile } from "../stats.ts"
import type { Pairs } from "../workloads/baseline.ts"
import { section, table, times, whole } from "./format.ts"

const row = ({ title, unit, own, baseline }: Pairs) => {
  if (!own || !baseline || own instanceof Error || baseline instanceof Error) return [title, "**failed**"]
  const ratios = own.map((value, round) => value / baseline[round]!).sort((a, b) => a - b)
  const between = (...shares: Array<number>) => shares.map((q) => quantile(ratios, q).toFixed(2)).join(" to ")
  const spreads = [between(0.25, 0.75), between(0, 1)]
  return [title, unit, whole(median(own)), whole(median(baseline)), times(median(ratios)), ...spreads]
}

export const baselineSection = (pairs: ReadonlyArray<Pairs>) =>
  section(
    "This build against the baseline",
    table(["Workload", "Unit", "This build", "Baseline", "Ratio", "Middle half", "All rounds"], pairs.map(row)),
    "Each round of this build is divided by the baseline's next to it, and the ratio is the median of those. " +
      "Above 1 is better for calls/s, and worse for ms."
  )
