/** `npm run soak`: mixed requests on each transport, after which nothing may be lost and nothing left. */
import { parseArgs } from "node:util"
import { section, table, whole } from "../report/format.ts"
import { type Transport, transports } from "./clients.ts"
import { kinds } from "./mix.ts"
import { heapCapMiB, inFlight, type Outcome, rounds, slackBytes, soak } from "./run.ts"

const known = Object.keys(transports)

const usage = `Usage: npm run soak -- [flags]

  --requests N      for each transport (default: 1000000)
  --transport LIST  of ${known.join(", ")}, with commas between (default: all)
  -h, --help

In crowd, a greedy caller floods the server after each round, beside a quiet one.
A leak, a lost request, or a quiet caller who is refused or loses a session makes the exit code 1.`

const readFlags = () => {
  try {
    const { values } = parseArgs({
      options: {
        requests: { type: "string", default: "1000000" },
        transport: { type: "string", default: known.join() },
        help: { type: "boolean", short: "h" }
      }
    })
    const requests = Number(values.requests)
    const chosen = values.transport.split(",")
    const unknown = chosen.find((name) => !known.includes(name))
    if (!Number.isSafeInteger(requests) || requests < 1) throw new Error("--requests must be a positive whole number")
    if (unknown !== undefined) throw new Error(`--transport has no "${unknown}"`)
    return { help: values.help, requests, chosen: chosen as Array<Transport> }
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${usage}`)
    return process.exit(2)
  }
}

const mebibytes = (bytes: number | undefined) => (bytes === undefined ? "" : (bytes / 2 ** 20).toFixed(2))

const report = (requests: number, outcomes: ReadonlyArray<Outcome>) => {
  const row = (title: string, cell: (outcome: Outcome) => string) => [title, ...outcomes.map(cell)]
  const rows = [
    ...kinds.map((kind) => row(kind, ({ accounted }) => whole(accounted.get(kind) ?? 0))),
    row("accounted for", ({ accounted }) => whole([...accounted.values()].reduce((sum, count) => sum + count, 0))),
    row("quiet calls served", ({ quietCalls }) => whole(quietCalls)),
    ...Array.from({ length: rounds }, (_, at) => row(`MiB after round ${at + 1}`, ({ bytes }) => mebibytes(bytes[at]))),
    row("seconds", ({ seconds }) => whole(seconds)),
    row("verdict", ({ faults }) => (faults.length === 0 ? "passed" : "**failed**"))
  ]
  return section(
    "Soak",
    `${whole(requests)} requests on each transport, ${inFlight} in flight, on Node ${process.versions.node} with the \
heap capped at ${heapCapMiB} MiB. After each round no fiber, call, session, slot, timer or socket may be left. MiB is \
the heap and the buffers after collection, less compiled code, and may grow by ${mebibytes(slackBytes)} from the first round to the last.`,
    table(["", ...outcomes.map(({ transport }) => transport)], rows),
    outcomes
      .flatMap(({ transport, faults }) => faults.slice(0, 10).map((fault) => `- ${transport}: ${fault}`))
      .join("\n")
  )
}

const { help, requests, chosen } = readFlags()
const outcomes: Array<Outcome> = []
for (const transport of help ? [] : chosen) outcomes.push(await soak(transport, requests))
// A soak that has failed leaves requests waiting.
process.stdout.write(help ? `${usage}\n` : report(requests, outcomes), () =>
  process.exit(outcomes.some(({ faults }) => faults.length > 0) ? 1 : 0)
)
