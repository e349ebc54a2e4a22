/** What tasks cost in each store. Every measurement has new nodes and an empty database. */
import { join } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import { median } from "../stats.ts"
import { type Store, withDatabase } from "../tasks/databases.ts"
import { inParallel, startNode, type TaskNode, type TaskState, until } from "../tasks/node.ts"
import { readSteps } from "../tasks/steps.ts"

export const taskWorkloads = (["memory", "sqlite", "postgres"] as const).map((store) => ({
  id: `tasks-${store}`,
  store
}))

export const batchTasks = 500
export const batches = 5
export const inFlight = 16
export const polls = 2000
export const takeovers = 3
export const waitingTasks = 10_000
/** Effect's cluster keeps what it made for a run for up to 15 seconds after the run has ended. */
export const quietSeconds = 16

export interface TaskCosts {
  readonly tasksPerSecond: number
  readonly taskCpuMs: number
  readonly pollMs: number
  readonly pollCpuMs: number
  /** The slowest of the trials. Tasks in memory end with their process. */
  readonly takeoverSeconds: number | undefined
  readonly freshHeapMiB: number
  readonly waitingHeapMiB: number
}

/** Enough callers that none comes near its own bound on tasks. */
const callerOf = (index: number) => `caller-${index % 200}`

const withNode = <A>(store: Store, use: (node: TaskNode) => Promise<A>) =>
  withDatabase(store, async (url) => {
    const node = await startNode(url)
    return use(node).finally(node.stop)
  })

/** Makes `count` tasks of one step, and then waits until each has completed, or with `ask` until each is asking. */
const runBatch = async (node: TaskNode, count: number, ask: boolean, first = 0) => {
  const ids: Array<string> = []
  await inParallel(count, inFlight, async (at) => {
    ids[at] = await node.begin(callerOf(first + at), { key: `task-${at}`, steps: ask ? 2 : 1, ms: 0, ask })
  })
  const check = (task: TaskState, at: number) => {
    if (task.status === "working") return undefined
    if (ask ? task.status === "input_required" : task.result?.content[0]?.text.startsWith(`task-${at} `)) return task
    throw new Error(`a wrong answer: ${JSON.stringify(task)}`)
  }
  await inParallel(count, inFlight, (at) =>
    until("end of a task", async () => check(await node.get(callerOf(first + at), ids[at] ?? ""), at))
  )
  return ids
}

/** The time that `work` takes and the CPU time that the node spends meanwhile, each divided by `count`. */
const costOf = async (node: TaskNode, count: number, work: () => Promise<unknown>) => {
  const cpuBefore = await node.gauge("cpuMs")
  const started = performance.now()
  await work()
  return { ms: (performance.now() - started) / count, cpuMs: ((await node.gauge("cpuMs")) - cpuBefore) / count }
}

const measureSpeed = async (node: TaskNode) => {
  const [id = ""] = await runBatch(node, batchTasks, false)
  const rounds = []
  for (let round = 1; round <= batches; round++) {
    rounds.push(await costOf(node, batchTasks, () => runBatch(node, batchTasks, false, round * batchTasks)))
  }
  const poll = await costOf(node, polls, () => inParallel(polls, 1, () => node.get(callerOf(0), id)))
  return {
    tasksPerSecond: 1000 / median(rounds.map(({ ms }) => ms)),
    taskCpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
    pollMs: poll.ms,
    pollCpuMs: poll.cpuMs
  }
}

const measureWaiting = async (node: TaskNode) => {
  // The first task loads the engine, which is no cost of waiting.
  await runBatch(node, 1, false)
  const before = await node.gauge("heapMiB")
  for (let first = 0; first < waitingTasks; first += batchTasks) await runBatch(node, batchTasks, true, first)
  const freshHeapMiB = (await node.gauge("heapMiB")) - before
  await delay(quietSeconds * 1000)
  return { freshHeapMiB, waitingHeapMiB: (await node.gauge("heapMiB")) - before }
}

/** From `kill -9` of the node that runs a step until the other node begins that step. */
const measureTakeover = async (url: string, folder: string) => {
  const log = join(folder, "steps.log")
  const nodes = [await startNode(url, log), await startNode(url, log)] as const
  const latest = () => readSteps(log).get("long")?.at(-1)
  try {
    await nodes[0].begin(callerOf(0), { key: "long", steps: 1, ms: 600_000, ask: false })
    await until("first step", latest)
    // The nodes settle, and the kill falls anywhere between two renewals of a lease.
    await delay(4000 + Math.random() * 2000)
    const pid = latest()?.pid
    const killedAt = Date.now()
    await nodes.find(({ process }) => process.pid === pid)?.stop()
    const { at } = await until("takeover", () => [latest()].find((run) => run?.pid !== pid))
    return (at - killedAt) / 1000
  } finally {
    await Promise.all(nodes.map(({ stop }) => stop()))
  }
}

export const measureTasks = async (store: Store): Promise<TaskCosts> => {
  const speed = await withNode(store, measureSpeed)
  const heap = await withNode(store, measureWaiting)
  if (store === "memory") return { ...speed, ...heap, takeoverSeconds: undefined }
  const trials = []
  while (trials.length < takeovers) trials.push(await withDatabase(store, measureTakeover))
  return { ...speed, ...heap, takeoverSeconds: Math.max(...trials) }
}
