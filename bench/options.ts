import { parseArgs } from "node:util"
import { contenders } from "./contenders.ts"
import { floods } from "./neighbour/floods.ts"
import { baselineIn, smallCalls } from "./workloads/baseline.ts"
import { misdeeds } from "./workloads/gateway-misdeeds.ts"
import { overheads } from "./workloads/overheads.ts"
import { taskWorkloads } from "./workloads/tasks.ts"
import { workloads } from "./workloads/throughput.ts"

const onTheWorkbench = workloads.filter(({ program }) => program === undefined)

const ids = (items: ReadonlyArray<{ readonly id: string }>) => items.map(({ id }) => id)

const groups = new Map([
  ["speed", [...ids(workloads), ...ids(overheads), "startup"]],
  ["neighbour", ids(floods)],
  ["tasks", ids(taskWorkloads)],
  ["gateway", ["proxies", ...ids(misdeeds)]],
  ["config", ["company"]],
  ["openapi", ["github"]]
])

export const usage = `Usage: npm run bench -- [flags]

  -w, --workloads LIST  workloads or groups, with commas between (default: all)
${Array.from(groups, ([group, members]) => `${" ".repeat(26)}${group}: ${members.join(", ")}`).join("\n")}
  -s, --servers LIST    of ${ids(contenders).join(", ")} (default: all)
      --rounds N        measured rounds for each server (default: 9)
      --seconds N       length of a round (default: 0.5)
      --warmup N        most seconds of load before the first round (default: 4)
      --flood-seconds N how long the quiet caller is timed beside each flood (default: 2)
      --baseline DIR    compare this build with the built checkout in DIR, and not with the peers
                        (defaults: -w ${smallCalls.join()} --rounds 15 --seconds 0.2)
      --chart FILE      write the headline workloads as an SVG bar chart
  -h, --help

Tables go to stdout. A wrong answer or a failed server makes the exit code 1; a missed target does not.`

const select = (flag: string, list: string | undefined, known: ReadonlyArray<string>) => {
  const chosen = list?.split(",").flatMap((name) => groups.get(name) ?? [name]) ?? known
  const unknown = chosen.find((name) => !known.includes(name))
  if (unknown !== undefined) throw new Error(`--${flag} has no "${unknown}"`)
  return new Set(chosen)
}

const positive = (flag: string, text: string) => {
  const value = Number(text)
  if (!(value > 0 && Number.isFinite(value))) throw new Error(`--${flag} must be a positive number`)
  return value
}

/** Throws at a bad flag. */
export const parseOptions = (args: Array<string>) => {
  const { values } = parseArgs({
    args,
    options: {
      workloads: { type: "string", short: "w" },
      servers: { type: "string", short: "s" },
      rounds: { type: "string" },
      seconds: { type: "string" },
      warmup: { type: "string", default: "4" },
      "flood-seconds": { type: "string", default: "2" },
      baseline: { type: "string" },
      chart: { type: "string" },
      help: { type: "boolean", short: "h" }
    }
  })
  const baseline = values.baseline === undefined ? undefined : baselineIn(values.baseline)
  if (baseline && (values.servers ?? values.chart))
    throw new Error("--baseline goes with neither --servers nor --chart")
  const chosen = baseline
    ? select("workloads with --baseline", values.workloads ?? smallCalls.join(), [
        ...ids(onTheWorkbench),
        "startup",
        ...ids(taskWorkloads)
      ])
    : select("workloads", values.workloads, [...groups.values()].flat())
  const servers = select("servers", values.servers, ids(contenders))
  return {
    help: values.help,
    chart: values.chart,
    baseline,
    contenders: contenders.filter(({ id }) => servers.has(id)),
    throughput: workloads.filter(({ id }) => chosen.has(id)),
    overheads: overheads.filter(({ id }) => chosen.has(id)),
    startup: chosen.has("startup"),
    floods: floods.filter(({ id }) => chosen.has(id)),
    taskStores: taskWorkloads.filter(({ id }) => chosen.has(id)).map(({ store }) => store),
    proxies: chosen.has("proxies"),
    misdeeds: misdeeds.filter(({ id }) => chosen.has(id)),
    company: chosen.has("company"),
    github: chosen.has("github"),
    floodSeconds: positive("flood-seconds", values["flood-seconds"]),
    timing: {
      rounds: Math.ceil(positive("rounds", values.rounds ?? (baseline ? "15" : "9"))),
      seconds: positive("seconds", values.seconds ?? (baseline ? "0.2" : "0.5")),
      warmup: positive("warmup", values.warmup)
    }
  }
}
