/** Clients follow their tasks to the end through any node, while nodes are killed or paused, and connections are dropped. */
import { randomInt } from "node:crypto"
import { setTimeout as delay } from "node:timers/promises"
import { codes } from "sluice-mcp/Errors"
import { dropConnections } from "../../tasks/databases.ts"
import { inParallel, Refusal, startNode, type TaskNode, type TaskState, type Work } from "../../tasks/node.ts"

export const nodeCount = 3
export const inFlight = 400
const patienceSeconds = 300
/** Longer than a lease, so that the tasks of a paused node move. */
export const pauseSeconds = 9

/** What one client asked for, and the last that it heard. */
export interface Story {
  readonly work: Work
  readonly cancels: boolean
  readonly end: TaskState | Error
}

/** Of ten tasks, seven only work, two ask and are answered, and one is cancelled while it works or asks. */
const planOf = (index: number) => ({ ask: index % 10 >= 7, cancels: index % 10 === 9 })

export const run = async (url: string, stepLog: string, tasks: number, everyMs: number) => {
  const nodes: Array<TaskNode> = []
  const tally = { kills: 0, pauses: 0, drops: 0, acceptedInPauses: 0, slowestAcceptMs: 0, unanswered: 0, overloaded: 0 }
  const refusalsInPauses: Array<string> = []
  const crashes: Array<string> = []
  const stories: Array<Story> = []

  const addNode = async () => {
    const node = await startNode(url, stepLog)
    nodes.push(node)
    void node.ended.then(({ message }) => nodes.includes(node) && crashes.push(message))
  }

  const replacements: Array<Promise<unknown>> = []
  const kill = async () => {
    await nodes.splice(randomInt(nodes.length), 1)[0]?.stop()
    tally.kills++
    replacements.push(addNode().catch((error: Error) => crashes.push(error.message)))
  }

  /** As a load balancer would, it sends a paused node nothing more. Every other node must accept each task that it is sent. */
  const pause = async () => {
    const [paused] = nodes.splice(randomInt(nodes.length), 1) as [TaskNode]
    paused.process.kill("SIGSTOP")
    tally.pauses++
    for (const end = Date.now() + pauseSeconds * 1000; Date.now() < end; await delay(250)) {
      for (const node of nodes) {
        const started = performance.now()
        await node.begin("probe", { key: "probe", steps: 0, ms: 0, ask: false }).then(
          () => tally.acceptedInPauses++,
          (error: Error) => refusalsInPauses.push(error.message)
        )
        tally.slowestAcceptMs = Math.max(tally.slowestAcceptMs, performance.now() - started)
      }
    }
    paused.process.kill("SIGCONT")
    nodes.push(paused)
  }

  const drop = async () => {
    await dropConnections(url)
    tally.drops++
  }

  const makeTrouble = async () => {
    // A paused process that has the lock of a SQLite file holds up all others, and a file has no connections to drop.
    const troubles = url.startsWith("sqlite:") ? [kill] : [kill, pause, kill, drop]
    let turn = 0
    for (await delay(everyMs); stories.length < tasks; await delay(everyMs)) {
      // On a slow machine the last replacement may not be up yet, and some node must be there to ask.
      if (nodes.length >= 2) await troubles[turn++ % troubles.length]?.()
    }
    await Promise.all(replacements)
  }

  const follow = async (index: number) => {
    const { ask, cancels } = planOf(index)
    const caller = `caller-${index % 200}`
    const deadline = Date.now() + patienceSeconds * 1000
    let work: Work = { key: "", steps: 3, ms: 50, ask }
    let last: TaskState | undefined

    /** Tries again after `Overloaded` and when a node dies, as a client would. Any other error is a fault. */
    const persist = async <A>(send: (node: TaskNode) => Promise<A>): Promise<A> => {
      for (; Date.now() < deadline; await delay(250)) {
        try {
          return await send(nodes[randomInt(nodes.length)] as TaskNode)
        } catch (error) {
          if (error instanceof Refusal && error.code !== codes.Overloaded) throw error
          tally[error instanceof Refusal ? "overloaded" : "unanswered"]++
        }
      }
      throw new Error(`no end in ${patienceSeconds} s; the last state was ${JSON.stringify(last)}`)
    }

    const toEnd = async () => {
      // A call that got no answer may still have made a task, so each try has a key of its own.
      let tries = 0
      const id = await persist((node) => node.begin(caller, (work = { ...work, key: `${index}.${tries++}` })))
      if (cancels) await delay(randomInt(1000)).then(() => persist((node) => node.cancel(caller, id)))
      const answered = new Set<string>()
      for (;;) {
        await delay(1000)
        const task = (last = await persist((node) => node.get(caller, id)))
        if (task.status !== "working" && task.status !== "input_required") return task
        // An answer that was acknowledged is not sent again, so one that is lost leaves its task stuck.
        const keys = Object.keys(task.inputRequests ?? {}).filter((key) => !answered.has(key))
        if (keys.length > 0 && !cancels) await persist((node) => node.approve(caller, task))
        for (const key of keys) answered.add(key)
      }
    }

    const end = await toEnd().catch((error: Error) => error)
    stories.push({ work, cancels, end })
  }

  try {
    while (nodes.length < nodeCount) await addNode()
    await Promise.all([inParallel(tasks, inFlight, follow), makeTrouble()])
    return { stories, crashes, refusalsInPauses, ...tally }
  } finally {
    await Promise.all(nodes.splice(0).map(({ stop }) => stop()))
  }
}
