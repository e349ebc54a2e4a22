/** A process of `servers/tasks.ts`, and the requests that a client with the tasks extension makes of it. */
import { once } from "node:events"
import { Agent, type IncomingMessage, request } from "node:http"
import { json } from "node:stream/consumers"
import { setTimeout as delay } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { asCaller, host, serve } from "../driver/http.ts"
import { clientInfo, MODERN } from "../driver/messages.ts"

/** The arguments of the tool `work`. With `ask`, it asks before its last step. */
export interface Work {
  readonly key: string
  readonly steps: number
  readonly ms: number
  readonly ask: boolean
}

interface ToolResult {
  readonly content: ReadonlyArray<{ readonly text: string }>
}

export interface TaskState {
  readonly taskId: string
  readonly status: "working" | "input_required" | "completed" | "cancelled" | "failed"
  readonly inputRequests?: object
  readonly result?: ToolResult
  readonly error?: object
}

/** The server has answered with an error. Any other failure leaves open whether it acted on the request. */
export class Refusal extends Error {
  readonly code: number
  constructor({ code, message }: { readonly code: number; readonly message: string }) {
    super(`${code}: ${message}`)
    this.code = code
  }
}

const _meta = {
  "io.modelcontextprotocol/protocolVersion": MODERN,
  "io.modelcontextprotocol/clientInfo": clientInfo,
  "io.modelcontextprotocol/clientCapabilities": {
    elicitation: { form: {} },
    extensions: { "io.modelcontextprotocol/tasks": {} }
  }
}

const withoutTasks = { ..._meta, "io.modelcontextprotocol/clientCapabilities": {} }

const ownScript = fileURLToPath(new URL("../servers/tasks.js", import.meta.url))

export const startNode = async (url: string, stepLog = "", script = ownScript) => {
  const child = await serve({ script, env: { TASKS_URL: url, STEP_LOG: stepLog, NODE_OPTIONS: "--expose-gc" } })
  const agent = new Agent({ keepAlive: true, timeout: 60_000 })

  const send = async <A>(caller: string, method: string, name: string, params: object) => {
    const headers = {
      ...asCaller(caller),
      Accept: "application/json, text/event-stream",
      "Content-Type": "application/json",
      "MCP-Protocol-Version": MODERN,
      "Mcp-Method": method,
      "Mcp-Name": name
    }
    const signal = AbortSignal.timeout(30_000)
    const posted = request({ agent, host, port: child.port, path: "/mcp", method: "POST", headers, signal })
    // An error after the response has begun fails the reading of its body.
    posted.on("error", () => {}).end(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { _meta, ...params } }))
    const [response] = (await once(posted, "response")) as [IncomingMessage]
    const { result, error } = (await json(response)) as { result: A; error?: { code: number; message: string } }
    if (error) throw new Refusal(error)
    return result
  }

  return {
    ...child,
    begin: async (caller: string, work: Work) => {
      const task = await send<Partial<TaskState>>(caller, "tools/call", "work", { name: "work", arguments: work })
      if (task.taskId === undefined) throw new Error(`no task was made: ${JSON.stringify(task)}`)
      return task.taskId
    },
    /** As a client without the extension, whose call waits for the task. */
    call: (caller: string, work: Work) =>
      send<ToolResult>(caller, "tools/call", "work", { name: "work", arguments: work, _meta: withoutTasks }),
    get: (caller: string, taskId: string) => send<TaskState>(caller, "tasks/get", taskId, { taskId }),
    cancel: (caller: string, taskId: string) => send(caller, "tasks/cancel", taskId, { taskId }),
    approve: (caller: string, { taskId, inputRequests = {} }: TaskState) => {
      const answers = Object.keys(inputRequests).map((key) => [key, { action: "accept", content: { ok: true } }])
      return send(caller, "tasks/update", taskId, { taskId, inputResponses: Object.fromEntries(answers) })
    },
    gauge: async (name: "cpuMs" | "heapMiB") =>
      Number((await send<ToolResult>("gauge", "tools/call", name, { name })).content[0]?.text)
  }
}

export type TaskNode = Awaited<ReturnType<typeof startNode>>

/** Polls until `check` gives a value. */
export const until = async <A>(what: string, check: () => Promise<A | undefined> | A | undefined, everyMs = 50) => {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await delay(everyMs)) {
    const value = await check()
    if (value !== undefined) return value
  }
  throw new Error(`no ${what} in 120 s`)
}

/** Calls `each` with every number below `count`, `width` at a time. */
export const inParallel = async (count: number, width: number, each: (index: number) => Promise<unknown>) => {
  let next = 0
  const lane = async () => {
    while (next < count) await each(next++)
  }
  await Promise.all(Array.from({ length: width }, lane))
}
