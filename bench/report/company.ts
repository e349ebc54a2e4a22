import type { Outcome } from "../rounds.ts"
import { median, quantile } from "../stats.ts"
import { large } from "../workloads/company-file.ts"
import { type CompanyCosts, inFlight, type Setting, trials } from "../workloads/company.ts"
import { speedOf } from "../workloads/throughput.ts"
import { milliseconds, percent, section, table, verdict, whole } from "./format.ts"

const title = "A company's file"
const targetShare = 0.8
const targetMs = 1000

const callsTable = ({ speeds }: CompanyCosts) => {
  const ratesOf = (role: Setting["role"]) => {
    const [, samples = []] = [...speeds].find(([setting]) => setting.role === role) ?? []
    return samples instanceof Error ? [] : samples.map(({ busy }) => busy.callsPerSecond)
  }
  const rows = Array.from(speeds, ([{ label, role }, samples]) => {
    if (samples instanceof Error) return [label, "**failed**"]
    const { callsPerSecond, spread, rates } = speedOf(samples.map(({ busy }) => busy))
    const sharesOf = (other: Setting["role"]) => rates.map((rate, round) => rate / (ratesOf(other)[round] ?? NaN))
    const shares = Float64Array.from(sharesOf("smallest")).sort()
    return [
      label,
      whole(callsPerSecond),
      percent(spread),
      milliseconds(median(samples.map(({ cpuMs }) => cpuMs))),
      milliseconds(median(samples.map(({ lone }) => lone.p50Ms))),
      percent(median(sharesOf("no roles"))),
      percent(median([...shares])),
      ...(role === "large"
        ? [
            `${percent(quantile(shares, 0.25))} to ${percent(quantile(shares, 0.75))}`,
            verdict(percent(targetShare), median([...shares]) >= targetShare)
          ]
        : [])
    ]
  })
  const shares = ["Of no roles", "Of 1 role", "Middle half", "Target"]
  return table(["File", "Calls/s", "Spread", "CPU ms a call", "Lone call ms", ...shares], rows)
}

const reloadsTable = ({ reloads }: CompanyCosts) =>
  table(
    ["Change", "Open streams", "After a save, ms", "Slowest", "With SIGHUP, ms", "Slowest", "Target"],
    reloads.map(({ title, listeners, afterSave, afterSignal }) => [
      title,
      whole(listeners),
      ...[afterSave, afterSignal].flatMap((times) => [median(times), Math.max(...times)].map(whole)),
      verdict(`all under ${whole(targetMs)} ms`, Math.max(...afterSave, ...afterSignal) < targetMs)
    ])
  )

export const companySection = (costs: Outcome<CompanyCosts>) =>
  costs instanceof Error
    ? section(title, "**failed**")
    : section(
        title,
        `The large file has ${large.servers} shared upstreams, ${whole(large.tools)} tools, ${large.roles} roles and \
${whole(large.keys)} keys. It gives its first list ${whole(costs.start.ms)} ms after the spawn, in ${whole(costs.start.miB)} MiB.`,
        `Small stateless calls over HTTP, ${inFlight} at a time and then alone. With the large file they take turns with every \
key. A share is the median ratio of the rates in one round. CPU is that of the command's own process.`,
        callsTable(costs),
        `The time from a save until a client's call shows the change, in ${trials} trials. Meanwhile the other users made \
${whole(costs.calls)} calls, and each got its answer.`,
        reloadsTable(costs)
      )
