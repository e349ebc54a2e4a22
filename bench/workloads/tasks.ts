/** What tasks cost in each store. Every measurement has new nodes and an empty database. */
import { join, resolve } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import { codes } from "sluice-mcp/Errors"
import type { Contender } from "../contenders.ts"
import { interleave } from "../rounds.ts"
import { median } from "../stats.ts"
import { type Store, stores, withDatabase } from "../tasks/databases.ts"
import { inParallel, Refusal, startNode, type TaskNode, type TaskState, until } from "../tasks/node.ts"
import { readSteps } from "../tasks/steps.ts"
import type { Pairs } from "./baseline.ts"

export const taskWorkloads = (["memory", "sqlite", "postgres"] as const).map((store) => ({
  id: `tasks-${store}`,
  store
}))

export const batchTasks = 500
export const batches = 5
export const inFlight = 16
export const polls = 2000
export const calls = 200
export const takeovers = 3
export const waitingTasks = 10_000
/** Effect's cluster keeps what it made for a run for up to 15 seconds after the run has ended. */
export const quietSeconds = 16

export interface TaskCosts {
  readonly tasksPerSecond: number
  /** Only PostgreSQL spreads tasks over nodes. */
  readonly onThreeNodes: number | undefined
  readonly taskCpuMs: number
  /** Of a call from a client without the extension, which waits for its task. */
  readonly callMs: number
  readonly pollMs: number
  readonly pollCpuMs: number
  /** The slowest of the trials. Tasks in memory end with their process. */
  readonly takeoverSeconds: number | undefined
  readonly freshHeapMiB: number
  readonly waitingHeapMiB: number
}

/** Enough callers that none comes near its own bound on tasks. */
const callerOf = (index: number) => `caller-${index % 200}`

type Nodes = readonly [TaskNode, ...Array<TaskNode>]

const withNodes = <A>(store: Store, count: number, use: (nodes: Nodes) => Promise<A>, script?: string) =>
  withDatabase(store, async (url) => {
    const nodes: Nodes = [
      await startNode(url, "", script),
      ...(await Promise.all(Array.from({ length: count - 1 }, () => startNode(url, "", script))))
    ]
    return use(nodes).finally(() => Promise.all(nodes.map(({ stop }) => stop())))
  })

/** In memory each task reserves room for its result, so a store whose runs have fallen behind refuses the next for a moment. */
const unlessOverloaded = (error: unknown) => {
  if (error instanceof Refusal && error.code === codes.Overloaded) return undefined
  throw error
}

/** Makes `count` tasks of one step on the nodes in turn, and waits until each has completed, or with `ask` until each is asking. */
const runBatch = async (nodes: Nodes, count: number, ask: boolean, first = 0) => {
  const nodeFor = (at: number) => nodes[at % nodes.length] ?? nodes[0]
  const ids: Array<string> = []
  await inParallel(count, inFlight, async (at) => {
    const work = { key: `task-${at}`, steps: ask ? 2 : 1, ms: 0, ask }
    ids[at] = await until("room for a task", () =>
      nodeFor(at)
        .begin(callerOf(first + at), work)
        .catch(unlessOverloaded)
    )
  })
  const check = (task: TaskState, at: number) => {
    if (task.status === "working") return undefined
    if (ask ? task.status === "input_required" : task.result?.content[0]?.text.startsWith(`task-${at} `)) return task
    throw new Error(`a wrong answer: ${JSON.stringify(task)}`)
  }
  await inParallel(count, inFlight, (at) =>
    until("end of a task", async () => check(await nodeFor(at).get(callerOf(first + at), ids[at] ?? ""), at))
  )
  return ids
}

const rateOf = async (nodes: Nodes) => {
  const started = performance.now()
  await runBatch(nodes, batchTasks, false)
  return (1000 * batchTasks) / (performance.now() - started)
}

/** The first batches are not counted: the nodes share out their shards meanwhile, and compile their code. */
const measureRate = async (nodes: Nodes) => {
  const rates = []
  while (rates.length < nodes.length + batches) rates.push(await rateOf(nodes))
  return median(rates.slice(nodes.length))
}

/** The time that `work` takes and the CPU time that the node spends meanwhile, each divided by `count`. */
const costOf = async (node: TaskNode, count: number, work: () => Promise<unknown>) => {
  const cpuBefore = await node.gauge("cpuMs")
  const started = performance.now()
  await work()
  return { ms: (performance.now() - started) / count, cpuMs: ((await node.gauge("cpuMs")) - cpuBefore) / count }
}

const measureSpeed = async ([node]: Nodes) => {
  const [id = ""] = await runBatch([node], batchTasks, false)
  const rounds = []
  for (let round = 1; round <= batches; round++) {
    rounds.push(await costOf(node, batchTasks, () => runBatch([node], batchTasks, false, round * batchTasks)))
  }
  const poll = await costOf(node, polls, () => inParallel(polls, 1, () => node.get(callerOf(0), id)))
  const call = await costOf(node, calls, () =>
    inParallel(calls, 1, async (at) => {
      const work = { key: "call", steps: 1, ms: 0, ask: false }
      const { content } = await until("room for a call", () => node.call(callerOf(at), work).catch(unlessOverloaded))
      if (!content[0]?.text.startsWith("call ")) throw new Error(`a wrong answer: ${JSON.stringify(content)}`)
    })
  )
  return {
    callMs: call.ms,
    tasksPerSecond: 1000 / median(rounds.map(({ ms }) => ms)),
    taskCpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
    pollMs: poll.ms,
    pollCpuMs: poll.cpuMs
  }
}

const measureWaiting = async ([node]: Nodes) => {
  // The first task loads the engine, which is no cost of waiting.
  await runBatch([node], 1, false)
  const before = await node.gauge("heapMiB")
  for (let first = 0; first < waitingTasks; first += batchTasks) await runBatch([node], batchTasks, true, first)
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
  const speed = {
    ...(await withNodes(store, 1, measureSpeed)),
    onThreeNodes: store === "postgres" ? await withNodes(store, 3, measureRate) : undefined
  }
  const heap = await withNodes(store, 1, measureWaiting)
  if (store === "memory") return { ...speed, ...heap, takeoverSeconds: undefined }
  const trials = []
  while (trials.length < takeovers) trials.push(await withDatabase(store, measureTakeover))
  return { ...speed, ...heap, takeoverSeconds: Math.max(...trials) }
}

/** Batches on this build and on the baseline in turn, each with nodes and a database of its own. */
export const pairTasks = (store: Store, count: number, baseline: Contender, rounds: number): Promise<Pairs> => {
  const script = resolve(baseline.script, "../../bench/servers/tasks.js")
  const title = `Tasks in ${stores[store]}, on ${count === 1 ? "one node" : `${count} nodes`}`
  return withNodes(store, count, (own) => {
    const pair = async (other: Nodes): Promise<Pairs> => {
      const builds = [
        { label: "This build", nodes: own },
        { label: baseline.label, nodes: other }
      ] as const
      await interleave(builds, count + 1, ({ nodes }) => rateOf(nodes))
      const rates = await interleave(builds, rounds, ({ nodes }) => rateOf(nodes))
      return { title, unit: "calls/s", own: rates.get(builds[0]), baseline: rates.get(builds[1]) }
    }
    return withNodes(store, count, pair, script)
  })
}
