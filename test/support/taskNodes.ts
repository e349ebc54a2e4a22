/** Workbench processes that share a database of tasks. They take the test's context, so tests can run concurrently. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { postStateless, replyIn } from "./http.ts"
import { accept } from "./peer.ts"
import { fromRoot, start, workbench } from "./process.ts"
import { call, eventually, request } from "./wire.ts"

const capabilities = { elicitation: { form: {} }, extensions: { "io.modelcontextprotocol/tasks": {} } }

/** A takeover takes seconds, and far more on a busy machine. */
export const patiently = (check) => eventually(check, 90_000)

export const jobs = fromRoot("test/fixtures/jobs.mjs")

/**
 * Gives a function that starts one more node. Each workbench has a `JOB_LOG` of its own, which tells who ran a step. Nodes of
 * `jobs` share one log, which `events` reads.
 */
export const nodesOn = (url: string, { onTestFinished }) => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-jobs-"))
  const programs = []
  onTestFinished(async () => {
    await Promise.all(programs.map((program) => program.stop()))
    rmSync(folder, { recursive: true })
  })

  const SHARED_LOG = join(folder, "shared.log")
  writeFileSync(SHARED_LOG, "")
  const events = () =>
    Array.from(readFileSync(SHARED_LOG, "utf8").matchAll(/(\w+) (\w+) (\d+) (\d+)\n/g), ([, kind, key, step, pid]) => ({
      kind,
      key,
      step: Number(step),
      pid: Number(pid)
    }))

  const startNode = async (script = workbench) => {
    const log = join(folder, `${programs.length}.log`)
    writeFileSync(log, "")
    const args = [script, "-t", "http", "--address", "127.0.0.1:0"]
    const program = start(args, { env: { TASKS_URL: url, JOB_LOG: log, SHARED_LOG }, keep: true })
    programs.push(program)
    // Ten nodes start at once, which can take longer than `startHttp` waits.
    const root = await patiently(() => {
      if (program.child.exitCode !== null) throw new Error(`The node has exited: ${program.stderr}`)
      return /listening on (http:\/\/[\d.:]+)/.exec(program.stderr)?.[1]
    })
    const send = async (message) => {
      const headers = message.params.taskId ? { "mcp-name": message.params.taskId } : {}
      return replyIn(await postStateless(root, message, { capabilities, headers }))
    }
    /** Tries again after `Overloaded`, as a client would. */
    const resultOf = async (message) => {
      const reply = await patiently(() => send(message).then((reply) => reply.error?.code !== -31000 && reply))
      if (reply.error) throw new Error(`${message.method} failed: ${JSON.stringify(reply.error)}\n${program.stderr}`)
      return reply.result
    }
    const get = (taskId) => resultOf(request(1, "tasks/get", { taskId }))
    /** The task, once it asks or has ended. */
    const settled = (taskId, matches = ({ status }) => status !== "working") =>
      patiently(async () => {
        const task = await get(taskId)
        return matches(task) ? task : new Promise((resolve) => setTimeout(resolve, 200))
      })
    return Object.assign(program, {
      root,
      send,
      get,
      settled,
      ended: (taskId) => settled(taskId, ({ status }) => status !== "working" && status !== "input_required"),
      begin: async (job) => (await resultOf(call(1, "job", job))).taskId,
      cancel: (taskId) => resultOf(request(1, "tasks/cancel", { taskId })),
      answer: async (taskId, ok) => {
        const [key] = Object.keys((await settled(taskId)).inputRequests)
        await resultOf(request(1, "tasks/update", { taskId, inputResponses: { [key]: accept({ ok }) } }))
      },
      /** The steps that this node has run to their end. */
      steps: () => readFileSync(log, "utf8").split("\n").slice(0, -1).map(Number)
    })
  }
  return Object.assign(startNode, { events })
}
