/** A task as a client sees it. */
import { stringify } from "../../base/json.ts"
import { type Result, resultOfMembers } from "../../protocol/messages.ts"
import type { Detailed, Pending } from "./store.ts"

const pollIntervalMs = 1000

export const isTaskId = (id: unknown): id is string => typeof id === "string" && /^[\da-f-]{36}$/.test(id)

export const pendingIn = ({ status, detail }: Detailed): ReadonlyArray<Pending> =>
  status === "input_required" ? (JSON.parse(detail ?? "[]") as Array<Pending>) : []

const detailOf = (task: Detailed): string => {
  if (task.status === "completed") return `,"result":${task.detail}`
  if (task.status === "failed") return `,"error":${task.detail}`
  if (task.status !== "input_required") return ""
  return `,"inputRequests":${stringify(Object.fromEntries(pendingIn(task).map(([key, , request]) => [key, request])))}`
}

/** The task's fields as JSON text, without the braces. */
export const membersOf = (task: Detailed): string =>
  stringify({
    taskId: task.id,
    status: task.status,
    statusMessage: task.message,
    createdAt: new Date(task.createdAt).toISOString(),
    lastUpdatedAt: new Date(task.updatedAt).toISOString(),
    ttlMs: task.expiresAt - task.createdAt,
    pollIntervalMs
  }).slice(1, -1) + detailOf(task)

export const resultFor = (task: Detailed): Result => resultOfMembers(membersOf(task))
