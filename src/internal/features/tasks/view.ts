/** A task as a client sees it. */
import { stringify } from "../../base/json.ts"
import { type Result, resultOfMembers } from "../../protocol/messages.ts"
import { applicationForm } from "../../server/call/questions.ts"
import { type Detailed, never, type Pending } from "./store.ts"

const pollIntervalMs = 1000

export const isTaskId = (id: unknown): id is string => typeof id === "string" && /^[\da-f-]{36}$/.test(id)

export const pendingIn = ({ status, detail }: Detailed): ReadonlyArray<Pending> =>
  status === "input_required" ? (JSON.parse(detail ?? "[]") as Array<Pending>) : []

/** A client neither sees nor answers the questions that are for the application. */
export const questionsIn = (task: Detailed): ReadonlyArray<Pending> =>
  pendingIn(task).filter(([, , { method }]) => method !== applicationForm)

/** Its status and message for the client, to whom a task that waits for the application alone is still working. */
export const standingOf = (task: Detailed, questions: ReadonlyArray<Pending>): Pick<Detailed, "status" | "message"> =>
  task.status === "input_required" && questions.length === 0
    ? { status: "working", message: "Waiting for someone else's answer" }
    : task

const detailOf = (task: Detailed, questions: ReadonlyArray<Pending>): string => {
  if (task.status === "completed") return `,"result":${task.detail}`
  if (task.status === "failed") return `,"error":${task.detail}`
  if (questions.length === 0) return ""
  return `,"inputRequests":${stringify(Object.fromEntries(questions.map(([key, , request]) => [key, request])))}`
}

/** The task's fields as JSON text, without the braces. */
export const membersOf = (task: Detailed): string => {
  const questions = questionsIn(task)
  const { status, message } = standingOf(task, questions)
  const fields = stringify({
    taskId: task.id,
    status,
    statusMessage: message,
    createdAt: new Date(task.createdAt).toISOString(),
    lastUpdatedAt: new Date(task.updatedAt).toISOString(),
    ttlMs: task.expiresAt === never ? null : task.expiresAt - task.createdAt,
    pollIntervalMs
  })
  return fields.slice(1, -1) + detailOf(task, questions)
}

export const resultFor = (task: Detailed): Result => resultOfMembers(membersOf(task))
