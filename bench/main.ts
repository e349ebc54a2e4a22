/** `npm run bench`: runs the chosen workloads one after another, and prints each table as it is ready. */
import { writeFileSync } from "node:fs"
import { ours } from "./contenders.ts"
import { parseOptions, usage } from "./options.ts"
import { chart } from "./report/chart.ts"
import { preamble } from "./report/preamble.ts"
import { memorySection, startupSection } from "./report/resources.ts"
import { comparisonSection, overheadSection, summarySection } from "./report/throughput.ts"
import { attempt, type Outcome } from "./rounds.ts"
import type { Growth, MemoryWorkload } from "./workloads/memory.ts"
import { compareStartups } from "./workloads/startup.ts"
import { compare, type Comparison } from "./workloads/throughput.ts"

const run = async (options: ReturnType<typeof parseOptions>) => {
  const { contenders, timing } = options
  const withOurs = contenders.includes(ours)
  console.log(preamble(timing))

  const comparisons: Array<Comparison> = []
  for (const workload of options.throughput) {
    const comparison = await compare(workload, contenders, timing)
    comparisons.push(comparison)
    console.log(comparisonSection(comparison, contenders))
  }
  if (withOurs && comparisons.length > 0) console.log(summarySection(comparisons))
  if (options.chart) {
    const headlines = comparisons.filter(({ workload }) => workload.headline)
    writeFileSync(options.chart, chart(headlines.length > 0 ? headlines : comparisons))
  }

  for (const overhead of withOurs ? options.overheads : []) console.log(overheadSection(await overhead.run(timing)))
  if (options.startup) console.log(startupSection(await compareStartups(contenders, timing.rounds)))

  if (withOurs && options.memory.length > 0) {
    const growths = new Map<MemoryWorkload, Outcome<Growth>>()
    for (const workload of options.memory) growths.set(workload, await attempt(workload.title, workload.run))
    console.log(memorySection(growths))
  }
}

await attempt("The benchmark", async () => {
  const options = parseOptions(process.argv.slice(2))
  if (options.help) console.log(usage)
  else await run(options)
})
