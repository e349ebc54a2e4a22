/** The tables of start-up. */
import { ours } from "../contenders.ts"
import { type Startup, target } from "../workloads/startup.ts"
import { section, table, times, verdict, whole } from "./format.ts"

const form = (bundled: boolean) => (bundled ? "bundled" : "as installed")

/** Our start against the least time and the least memory of the official SDKs. No row if either side is missing. */
const standing = (startups: ReadonlyArray<Startup>, weBundle: boolean, theyBundle: boolean) => {
  const starts = (matches: (startup: Startup) => boolean) =>
    startups.filter(matches).flatMap(({ start }) => (start instanceof Error ? [] : [start]))
  const [own] = starts(({ contender, bundled }) => contender === ours && bundled === weBundle)
  const official = starts(({ contender, bundled }) => contender.role === "official" && bundled === theyBundle)
  if (!own || official.length === 0) return []
  const cells = (["ms", "residentMiB"] as const).flatMap((measure) => {
    const ratio = own[measure] / Math.min(...official.map((start) => start[measure]))
    return [times(ratio), verdict(`${target}×`, ratio <= target)]
  })
  return [[form(weBundle), form(theyBundle), ...cells]]
}

export const startupSection = (startups: ReadonlyArray<Startup>) => {
  const rows = startups.map(({ contender, bundled, start }) => [
    contender.label,
    form(bundled),
    ...(start instanceof Error ? ["**failed**"] : [whole(start.ms), whole(start.residentMiB)])
  ])
  const standings = [
    ...standing(startups, false, false),
    ...standing(startups, true, false),
    ...standing(startups, true, true)
  ]
  return section(
    "Spawn to the `initialize` reply",
    table(["Server", "Form", "ms", "RSS MiB"], rows),
    standings.length > 0 && table([ours.label, "Best official SDK", "Time", "Target", "Memory", "Target"], standings)
  )
}
