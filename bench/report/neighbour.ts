import { type Contender, ours } from "../contenders.ts"
import type { Flood } from "../neighbour/floods.ts"
import type { Experience } from "../neighbour/quiet.ts"
import type { Outcome } from "../rounds.ts"
import { quantile } from "../stats.ts"
import { patienceSeconds } from "../workloads/neighbour.ts"
import { milliseconds, section, table, verdict, whole } from "./format.ts"

const cells = ({ targetMs }: Flood, contender: Contender, { calls, session, floodServed }: Experience) => {
  // A call that was not served ranks as the slowest, or refusing would make a server look fast.
  const sorted = Float64Array.from(calls, (call) => (call instanceof Error ? Infinity : call)).sort()
  const served = sorted.filter(Number.isFinite).length
  const [p50, p99] = [quantile(sorted, 0.5), quantile(sorted, 0.99)]
  const met = served === calls.length && session === "kept" && p99 < (targetMs ?? Infinity)
  return [
    `${Math.floor((100 * served) / calls.length)}%`,
    ...[p50, p99].map((ms) => (Number.isFinite(ms) ? milliseconds(ms) : "unserved")),
    session,
    floodServed > 0 ? whole(floodServed) : "",
    calls.find((call) => call instanceof Error)?.message.split(":")[0] ?? "",
    contender === ours ? verdict(targetMs ? `100%, p99 under ${targetMs}` : "100%", met) : ""
  ]
}

export const neighbourSection = (flood: Flood, experiences: ReadonlyMap<Contender, Outcome<Experience>>) => {
  const served = `Served in ${patienceSeconds} s`
  const header = ["Server", served, "p50 ms", "p99 ms", "Idle session", "Flood served", "First failure", "Target"]
  const rows = Array.from(experiences, ([contender, experience]) => [
    contender.label,
    ...(experience instanceof Error ? ["**failed**"] : cells(flood, contender, experience))
  ])
  return section(`A quiet caller beside a flood: ${flood.title}`, table(header, rows))
}
