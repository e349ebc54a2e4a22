import { type Contender, isPeer, ours } from "../contenders.ts"
import type { Outcome } from "../rounds.ts"
import { median } from "../stats.ts"
import { type Comparison, loadFor, type Speed } from "../workloads/throughput.ts"
import { milliseconds, percent, section, table, times, verdict, whole } from "./format.ts"

/** The servers that finished, with their calls a second, in the order of the tables. */
export const ratesOf = ({ speeds }: Comparison) =>
  [...speeds].flatMap(([contender, speed]) =>
    speed instanceof Error ? [] : [{ contender, rate: speed.callsPerSecond }]
  )

const fastest = (comparisons: ReadonlyArray<Comparison>, among: (contender: Contender) => boolean) =>
  comparisons
    .flatMap(ratesOf)
    .filter(({ contender }) => among(contender))
    .sort((a, b) => b.rate - a.rate)[0]

const columns = ["Calls/s", "Spread", "p50 ms", "p99 ms", "Driver CPU"]

const cells = (speed: Outcome<Speed> | undefined) => {
  if (speed === undefined) return ["absent"]
  if (speed instanceof Error) return ["**failed**"]
  const { callsPerSecond, spread, p50Ms, p99Ms, driverLoad } = speed
  return [whole(callsPerSecond), percent(spread), milliseconds(p50Ms), milliseconds(p99Ms), percent(driverLoad)]
}

export const comparisonSection = ({ workload, speeds }: Comparison, contenders: ReadonlyArray<Contender>) => {
  const rows = contenders.map((contender) => {
    const { revision } = loadFor(contender, workload) ?? workload
    const label = revision === workload.revision ? contender.label : `${contender.label} (on ${revision})`
    return [label, ...cells(speeds.get(contender))]
  })
  return section(workload.title, table(["Server", ...columns], rows))
}

/** These differences are smaller than a machine's drift, so each round is compared with its own partner. */
export const overheadSection = ({ workload, speeds }: Comparison) => {
  const [base, other] = [...speeds].flatMap(([{ label }, speed]) =>
    speed instanceof Error ? [] : [{ label, ...speed }]
  )
  const rows = Array.from(speeds, ([{ label }, speed]) => [label, ...cells(speed)])
  const ratio = base && other && median(other.rates.map((rate, round) => rate / base.rates[round]!))
  return section(
    workload.title,
    table(["Server", ...columns], rows),
    ratio !== undefined && `With ${other?.label}: ${times(ratio)} the speed with ${base?.label}, in the median round.`
  )
}

/** Our row for a comparison, against the fastest peer of any of `rivals`. */
const standing = (title: string, comparison: Comparison, rivals: ReadonlyArray<Comparison>, target?: number) => {
  const own = fastest([comparison], (contender) => contender === ours)
  const peer = fastest(rivals, isPeer)
  const ceiling = fastest([comparison], ({ role }) => role === "ceiling")
  const { targetShare } = comparison.workload
  if (!own) return [title, "**failed**"]
  const ofShare = ceiling && targetShare ? verdict(percent(targetShare), own.rate / ceiling.rate >= targetShare) : ""
  return [
    title,
    whole(own.rate),
    peer ? `${peer.contender.label}, ${whole(peer.rate)}` : "",
    peer ? times(own.rate / peer.rate) : "",
    ceiling ? percent(own.rate / ceiling.rate) : "",
    peer && target ? verdict(`${target}×`, own.rate / peer.rate >= target) : ofShare
  ]
}

export const summarySection = (comparisons: ReadonlyArray<Comparison>) => {
  const rows = comparisons.flatMap((comparison) => {
    const { title, target, olderEra } = comparison.workload
    const older = comparisons.find(({ workload }) => workload.id === olderEra)
    const row = standing(title, comparison, [comparison], target)
    return older ? [row, standing("The same, against peers in either era", comparison, [comparison, older])] : [row]
  })
  return section(
    "Throughput in summary",
    table(["Workload", "Calls/s", "Fastest peer", "Ratio", "Of the bare loop", "Target"], rows)
  )
}
