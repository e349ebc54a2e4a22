import { parseArgs } from "node:util"
import { contenders } from "./contenders.ts"
import { httpMemoryWorkloads } from "./workloads/memory-http.ts"
import { stdioMemoryWorkloads } from "./workloads/memory-stdio.ts"
import { worstMemoryWorkloads } from "./workloads/memory-worst.ts"
import { overheads } from "./workloads/overheads.ts"
import { workloads } from "./workloads/throughput.ts"

const memoryWorkloads = [...stdioMemoryWorkloads, ...httpMemoryWorkloads, ...worstMemoryWorkloads]

const ids = (items: ReadonlyArray<{ readonly id: string }>) => items.map(({ id }) => id)

const groups = new Map([
  ["speed", [...ids(workloads), ...ids(overheads), "startup"]],
  ["memory", ids(memoryWorkloads)]
])

export const usage = `Usage: npm run bench -- [flags]

  -w, --workloads LIST  workloads or groups, with commas between (default: all)
${Array.from(groups, ([group, members]) => `${" ".repeat(26)}${group}: ${members.join(", ")}`).join("\n")}
  -s, --servers LIST    of ${ids(contenders).join(", ")} (default: all)
      --rounds N        measured rounds for each server (default: 9)
      --seconds N       length of a round (default: 0.5)
      --warmup N        most seconds of load before the first round (default: 4)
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
      rounds: { type: "string", default: "9" },
      seconds: { type: "string", default: "0.5" },
      warmup: { type: "string", default: "4" },
      chart: { type: "string" },
      help: { type: "boolean", short: "h" }
    }
  })
  const chosen = select("workloads", values.workloads, [...groups.values()].flat())
  const servers = select("servers", values.servers, ids(contenders))
  return {
    help: values.help,
    chart: values.chart,
    contenders: contenders.filter(({ id }) => servers.has(id)),
    throughput: workloads.filter(({ id }) => chosen.has(id)),
    overheads: overheads.filter(({ id }) => chosen.has(id)),
    startup: chosen.has("startup"),
    memory: memoryWorkloads.filter(({ id }) => chosen.has(id)),
    timing: {
      rounds: Math.ceil(positive("rounds", values.rounds)),
      seconds: positive("seconds", values.seconds),
      warmup: positive("warmup", values.warmup)
    }
  }
}
