/** `npm run bench`: runs the chosen workloads one after another, and prints each table as it is ready. */
import { writeFileSync } from "node:fs"
import { type Contender, ours } from "./contenders.ts"
import { parseOptions, usage } from "./options.ts"
import { baselineSection } from "./report/baseline.ts"
import { chart } from "./report/chart.ts"
import { companySection } from "./report/company.ts"
import { misdeedsSection, proxiesSection } from "./report/gateway.ts"
import { neighbourSection } from "./report/neighbour.ts"
import { githubSection } from "./report/openapi.ts"
import { preamble } from "./report/preamble.ts"
import { startupSection } from "./report/resources.ts"
import { tasksSection } from "./report/tasks.ts"
import { comparisonSection, overheadSection, summarySection } from "./report/throughput.ts"
import { attempt, type Outcome } from "./rounds.ts"
import { lackOf, type Store } from "./tasks/databases.ts"
import { type Pairs, pairSpeeds, pairStartups } from "./workloads/baseline.ts"
import { measureCompany } from "./workloads/company.ts"
import { type Damage, measureDamage, type Misdeed } from "./workloads/gateway-misdeeds.ts"
import { compareProxies } from "./workloads/gateway.ts"
import { compareNeighbours } from "./workloads/neighbour.ts"
import { measureGithub } from "./workloads/openapi.ts"
import { compareStartups } from "./workloads/startup.ts"
import { measureTasks, pairTasks, type TaskCosts } from "./workloads/tasks.ts"
import { compare, type Comparison } from "./workloads/throughput.ts"

type Options = ReturnType<typeof parseOptions>

const runAgainst = async (baseline: Contender, { throughput, startup, taskStores, timing }: Options) => {
  console.log(preamble(timing))
  const pairs: Array<Pairs> = []
  for (const workload of throughput) pairs.push(await pairSpeeds(workload, baseline, timing))
  if (startup) pairs.push(await pairStartups(baseline, timing.rounds))
  for (const store of taskStores.filter((each) => !lackOf(each))) {
    for (const nodes of store === "postgres" ? [1, 3] : [1])
      pairs.push(await pairTasks(store, nodes, baseline, timing.rounds))
  }
  console.log(baselineSection(pairs))
}

const run = async (options: Options) => {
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

  for (const flood of options.floods) {
    const experiences = await compareNeighbours(flood, contenders, options.floodSeconds)
    if (experiences.size > 0) console.log(neighbourSection(flood, experiences))
  }

  if (withOurs && options.taskStores.length > 0) {
    const costs = new Map<Store, Outcome<TaskCosts> | string>()
    for (const store of options.taskStores) {
      costs.set(store, lackOf(store) ?? (await attempt(`Tasks in ${store}`, () => measureTasks(store))))
    }
    console.log(tasksSection(costs))
  }

  if (withOurs && options.proxies) console.log(proxiesSection(await compareProxies(timing)))
  if (withOurs && options.misdeeds.length > 0) {
    const damages = new Map<Misdeed, Outcome<Damage>>()
    for (const misdeed of options.misdeeds)
      damages.set(misdeed, await attempt(misdeed.title, () => measureDamage(misdeed)))
    console.log(misdeedsSection(damages))
  }

  if (withOurs && options.company)
    console.log(companySection(await attempt("A company's file", () => measureCompany(timing))))

  if (withOurs && options.github)
    console.log(githubSection(await attempt("GitHub's API", () => measureGithub(timing.rounds))))
}

await attempt("The benchmark", async () => {
  const options = parseOptions(process.argv.slice(2))
  if (options.help) console.log(usage)
  else if (options.baseline) await runAgainst(options.baseline, options)
  else await run(options)
})
