/** The official client with its tasks extension. */
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client"
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"
import { expect, onTestFinished } from "vitest"
import { eventually } from "./wire.ts"

/** Connects to the server at `root`, or else to a program that it spawns, until the test ends. */
export const connectTasks = async ({ root, headers, args, cwd, env, answer }) => {
  const tasks = new TasksClientExtension()
  const client = new Client(
    { name: "test", version: "1" },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" }, extensions: [tasks] }
  )
  if (answer) client.setRequestHandler("elicitation/create", ({ params }) => answer(params))
  await client.connect(
    root
      ? new StreamableHTTPClientTransport(new URL(`${root}/mcp`), { requestInit: { headers } })
      : new StdioClientTransport({ command: process.execPath, args, cwd, env, stderr: "ignore" })
  )
  onTestFinished(() => client.close())
  return {
    client,
    tasks,
    /** Calls a tool, and gives the id of its task. */
    begin: async (name: string, input = {}) => {
      const outcome = await tasks.callTool({ name, arguments: input })
      expect(outcome.kind).toBe("task")
      return outcome.task.taskId
    },
    /** The task, once it matches. */
    once: (taskId: string, matches) => eventually(() => tasks.get(taskId).then((task) => matches(task) && task)),
    end: (taskId: string) => tasks.waitFor(taskId, { pollIntervalMs: 20 })
  }
}

export const isAsking = ({ status }) => status === "input_required"
