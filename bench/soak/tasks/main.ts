/** `npm run soak:tasks`: tasks on nodes that keep being killed, paused and cut off, after which each one must be accounted for. */
import { join } from "node:path"
import { parseArgs } from "node:util"
import { section, table, whole } from "../../report/format.ts"
import { attempt } from "../../rounds.ts"
import { lackOf, stores, withDatabase } from "../../tasks/databases.ts"
import { readSteps } from "../../tasks/steps.ts"
import { faultOf, repeatsIn } from "./audit.ts"
import { inFlight, nodeCount, pauseSeconds, run } from "./run.ts"

const usage = `Usage: npm run soak:tasks -- [flags]

  --tasks N       how many tasks (default: 5000)
  --store NAME    postgres, for which it starts a server of its own, or sqlite (default: postgres)
  --every N       seconds from one kill, pause or loss of connections to the next (default: 4)
  -h, --help

A task that is lost, stuck or wrong, a finished step that runs again, or a task that is refused while another node
is paused, makes the exit code 1.`

const soak = async (store: "postgres" | "sqlite", tasks: number, everySeconds: number) => {
  const started = performance.now()
  const { stories, steps, crashes, refusalsInPauses, ...tally } = await withDatabase(store, async (url, folder) => {
    const log = join(folder, "steps.log")
    return { ...(await run(url, log, tasks, everySeconds * 1000)), steps: readSteps(log) }
  })
  const audited = stories.map((story) => ({ ...story, fault: faultOf(story, steps.get(story.work.key) ?? []) }))
  const sound = audited.filter(({ fault }) => fault === undefined)
  const faults = [
    ...crashes.map((message) => `a node ended by itself: ${message}`),
    ...refusalsInPauses.map((message) => `a healthy node accepted no task during a pause: ${message}`),
    ...audited.flatMap(({ work, fault }) => (fault === undefined ? [] : [`task ${work.key}: ${fault}`]))
  ]
  const counts = {
    completed: sound.filter(({ work }) => !work.ask).length,
    "answered and completed": sound.filter(({ work, cancels }) => work.ask && !cancels).length,
    cancelled: sound.filter(({ cancels }) => cancels).length,
    "accounted for": sound.length,
    faults: faults.length,
    "nodes killed": tally.kills,
    "nodes paused": tally.pauses,
    "losses of every connection": tally.drops,
    "probes that healthy nodes accepted during pauses": tally.acceptedInPauses,
    "the slowest of those, in ms": tally.slowestAcceptMs,
    "steps cut short and run again": [...steps.values()].reduce((sum, runs) => sum + repeatsIn(runs), 0),
    "requests with no answer, sent again": tally.unanswered,
    "requests refused as Overloaded, sent again": tally.overloaded,
    seconds: (performance.now() - started) / 1000
  }
  const rows = Object.entries(counts).map(([title, count]) => [title, whole(count)])
  console.log(
    section(
      "Soak of tasks",
      `${whole(tasks)} tasks of three steps, ${inFlight} at a time, on ${nodeCount} nodes of Node ${process.versions.node}. \
Every ${everySeconds} s one node is killed and replaced${store === "sqlite" ? "" : `, or one is paused for ${pauseSeconds} s, or every connection is dropped`}.`,
      table(["", stores[store]], [...rows, ["verdict", faults.length === 0 ? "passed" : "**failed**"]]),
      faults
        .slice(0, 10)
        .map((fault) => `- ${fault}`)
        .join("\n")
    )
  )
  if (faults.length > 0) process.exitCode = 1
}

await attempt("The soak", async () => {
  const { values } = parseArgs({
    options: {
      tasks: { type: "string", default: "5000" },
      store: { type: "string", default: "postgres" },
      every: { type: "string", default: "4" },
      help: { type: "boolean", short: "h" }
    }
  })
  if (values.help) return console.log(usage)
  const [store, tasks, everySeconds] = [values.store, Number(values.tasks), Number(values.every)]
  if (store !== "postgres" && store !== "sqlite") throw new Error(`--store has no "${store}"`)
  if (!Number.isSafeInteger(tasks) || tasks < 1) throw new Error("--tasks must be a positive whole number")
  if (!(everySeconds > 0 && everySeconds < 3600)) throw new Error("--every must be between 0 and 3600")
  if (lackOf(store)) throw new Error(`--store ${store} ${lackOf(store)}`)
  await soak(store, tasks, everySeconds)
})
