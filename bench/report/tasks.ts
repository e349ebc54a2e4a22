import type { Outcome } from "../rounds.ts"
import { type Store, stores } from "../tasks/databases.ts"
import {
  batches,
  batchTasks,
  calls,
  inFlight,
  polls,
  quietSeconds,
  takeovers,
  type TaskCosts,
  waitingTasks
} from "../workloads/tasks.ts"
import { milliseconds, section, table, verdict, whole } from "./format.ts"

const cells = ({
  tasksPerSecond,
  onThreeNodes,
  taskCpuMs,
  callMs,
  pollMs,
  pollCpuMs,
  takeoverSeconds,
  freshHeapMiB,
  waitingHeapMiB
}: TaskCosts) => [
  whole(tasksPerSecond),
  onThreeNodes === undefined ? "" : whole(onThreeNodes),
  ...[taskCpuMs, callMs, pollMs, pollCpuMs].map(milliseconds),
  takeoverSeconds?.toFixed(1) ?? "",
  freshHeapMiB.toFixed(1),
  waitingHeapMiB.toFixed(1),
  [
    ...(onThreeNodes === undefined ? [] : [verdict("200 tasks/s", tasksPerSecond >= 200)]),
    ...(takeoverSeconds === undefined ? [] : [verdict("under 10 s", takeoverSeconds < 10)]),
    verdict("under 30 MiB", waitingHeapMiB < 30)
  ].join("; ")
]

/** A string says why a store was left out. */
export const tasksSection = (outcomes: ReadonlyMap<Store, Outcome<TaskCosts> | string>) => {
  const header = [
    "Store",
    "Tasks/s",
    "On 3 nodes",
    "Task CPU ms",
    "Call ms",
    "Poll ms",
    "Poll CPU ms",
    "Takeover s",
    "Fresh MiB",
    "Waiting MiB",
    "Targets"
  ]
  const rows = Array.from(outcomes, ([store, outcome]) => [
    stores[store],
    ...(typeof outcome === "string" ? [outcome] : outcome instanceof Error ? ["**failed**"] : cells(outcome))
  ])
  return section(
    "Tasks",
    `Tasks of one step are made over HTTP, ${inFlight} at a time, and polled to their end: the median of ${batches} \
batches of ${batchTasks}. A call is that of a client without the extension, and the mean of ${calls} in a row. A poll \
is the mean of ${whole(polls)}. CPU is the node's, without PostgreSQL's. Takeover is \
the slowest of ${takeovers}. Fresh is the heap that ${whole(waitingTasks)} tasks add just after the last has asked a \
question, and Waiting is the same ${quietSeconds} s later.`,
    table(header, rows)
  )
}
