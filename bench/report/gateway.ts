import type { Outcome } from "../rounds.ts"
import type { Damage, Misdeed } from "../workloads/gateway-misdeeds.ts"
import { connections, type Entrant, type ProxyCosts } from "../workloads/gateway.ts"
import { milliseconds, percent, section, table, times, verdict, whole } from "./format.ts"

const targetRatio = 5
const targetAddedMs = 0.3
const targetGrowthMiB = 100

export const proxiesSection = (outcomes: ReadonlyMap<Entrant, Outcome<ProxyCosts>>) => {
  const costsOf = (role: Entrant["role"]) =>
    [...outcomes].flatMap(([entrant, costs]) => (entrant.role === role && !(costs instanceof Error) ? [costs] : []))
  const [[ours], [direct], peers] = [costsOf("ours"), costsOf("direct"), costsOf("peer")]
  const addedMs = ({ loneMs }: ProxyCosts) => loneMs - (direct?.loneMs ?? NaN)
  const rows = Array.from(outcomes, ([{ label, role }, costs]) =>
    costs instanceof Error
      ? [label, "**failed**"]
      : [
          label,
          whole(costs.busy.callsPerSecond),
          percent(costs.busy.spread),
          costs.cpuMs === undefined ? "" : milliseconds(costs.cpuMs),
          milliseconds(costs.loneMs),
          role === "direct" ? "" : milliseconds(addedMs(costs))
        ]
  )
  const ratio = (ours?.busy.callsPerSecond ?? NaN) / Math.max(...peers.map(({ busy }) => busy.callsPerSecond))
  return section(
    "The gateway",
    `Small \`echo\` calls over HTTP, in front of one stdio server on SDK 1.x: ${connections} at a time, and then alone. CPU \
is that of the row's own process. What a proxy adds includes the HTTP hop.`,
    table(["Through", "Calls/s", "Spread", "CPU ms a call", "Lone call ms", "Added ms"], rows),
    ours &&
      peers.length > 0 &&
      `${times(ratio)} the faster peer. ${verdict(`At least ${targetRatio}×`, ratio >= targetRatio)}. \
${verdict(`Under ${targetAddedMs} ms added`, addedMs(ours) < targetAddedMs)}.`
  )
}

export const misdeedsSection = (outcomes: ReadonlyMap<Misdeed, Outcome<Damage>>) => {
  const rows = Array.from(outcomes, ([{ title }, damage]) => {
    if (damage instanceof Error) return [title, "**failed**"]
    const { beforeMiB, peakMiB, seconds, p99Ms, started, left } = damage
    const met = peakMiB - beforeMiB < targetGrowthMiB && !left
    return [
      title,
      seconds.toFixed(1),
      ...[beforeMiB, peakMiB - beforeMiB].map(whole),
      milliseconds(p99Ms),
      `${left ?? "?"} of ${started}`,
      verdict(`under ${targetGrowthMiB} MiB, none left`, met)
    ]
  })
  return section(
    "A misbehaving upstream",
    table(
      [
        "The upstream",
        "Seconds",
        "RSS before, MiB",
        "Peak growth, MiB",
        "Neighbour's p99 ms",
        "Processes left",
        "Target"
      ],
      rows
    ),
    "The neighbour is a good upstream behind the same gateway. It is called every 10 ms, and must answer every call."
  )
}
