/** The official client's tasks extension checks what it receives against schemas of its own. */
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../support/clients.ts"
import { example } from "../support/examples.ts"
import { accept } from "../support/peer.ts"
import { startHttp } from "../support/process.ts"
import { connectTasks, isAsking } from "../support/taskClient.ts"

const args = [example("everything")]
const targetOf = async (transport) => (transport === "stdio" ? { args } : { root: (await startHttp(args)).root })
const text = (text) => ({ content: [{ type: "text", text }] })
const completed = (result) => ({ status: "completed", result })

describe.each(["stdio", "http"])("the tasks extension over %s", (transport) => {
  it("follows a task to each of its ends", async () => {
    const { tasks, begin, once, end } = await connectTasks(await targetOf(transport))
    const greeting = await tasks.callTool({ name: "greet", arguments: { name: "雷" } })
    expect(greeting).toMatchObject({ kind: "result", result: text("Hello, 雷!") })

    const slow = await begin("slow_compute", { seconds: 600, label: "π" })
    const quick = await begin("slow_compute", { seconds: 0, label: "e" })
    const failing = await begin("failing_job")
    const crashing = await begin("protocol_error_job")

    expect(await end(quick)).toMatchObject(completed(text("Computed e")))
    expect(await end(failing)).toMatchObject(completed({ isError: true, ...text("The job has failed") }))
    const crashed = await end(crashing)
    expect(crashed).toMatchObject({ status: "failed", error: { code: -32603 } })
    expect(JSON.stringify(crashed)).not.toContain("hunter2")

    const working = await once(slow, ({ statusMessage }) => statusMessage)
    expect(working).toMatchObject({ status: "working", statusMessage: "Computing π" })
    await tasks.cancel(slow)
    expect(await end(slow)).toMatchObject({ status: "cancelled" })
    await expect(tasks.get("unknown")).rejects.toMatchObject({ code: -32602 })
  })

  it("answers before a task is made, and one question at a time while it runs", async () => {
    const answer = () => accept({ name: "early" })
    const { tasks, begin, once, end } = await connectTasks({ ...(await targetOf(transport)), answer })
    expect(await end(await begin("test_tool_with_task"))).toMatchObject(completed(text("Hello, early!")))

    const id = await begin("multi_input")
    const { inputRequests } = await once(id, isAsking)
    const keyOf = (message) => Object.keys(inputRequests).find((key) => inputRequests[key].params.message === message)
    await tasks.update(id, { [keyOf("Your name?")]: accept({ name: "late" }) })
    const rest = await once(id, (task) => isAsking(task) && Object.keys(task.inputRequests).length === 1)
    expect(Object.keys(rest.inputRequests)).toEqual([keyOf("Go ahead?")])
    await tasks.update(id, { [keyOf("Go ahead?")]: accept({ confirm: true }) })
    expect(await end(id)).toMatchObject(completed(text("late said yes")))
  })
})

it.each(clients)("gives $name, which lacks the extension, the result of its task", async (kind) => {
  const { call } = await connectClient(kind, {
    ...(await targetOf(kind.transport)),
    capabilities: { elicitation: {} },
    answers: { "elicitation/create": () => accept({ confirm: true }) }
  })
  expect(await call("confirm_delete", { filename: "a.txt" })).toMatchObject(text("Deleted a.txt"))
  await expect(call("failing_job")).rejects.toMatchObject({ code: -32021 })
})
