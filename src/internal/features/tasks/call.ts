/** What becomes of a call of a tool that has the `task` option: a new task, a run of one, or an ordinary call. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { MissingExtension } from "../../base/errors.ts"
import type { JsonObject } from "../../base/json.ts"
import { callNow } from "../../server/call/plainCall.ts"
import { fromStored, toStored } from "../../server/call/replay.ts"
import { RequestPort } from "../../server/call/request.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { extensionId, IgnoresRequired, taskIn, type TaskOptions } from "./spec.ts"
import type { Run, ToolCall } from "../../server/core.ts"
import { priceOfRun } from "./admission.ts"
import type { Ledger } from "./ledger.ts"
import { TaskPort } from "./port.ts"
import { defaultTtlMillis } from "./settings.ts"
import { callKey, type Entry, ownerOf, sizeOf, type StoredCall, type Task } from "./store.ts"
import { resultFor } from "./view.ts"

type Next = (call: ToolCall) => Run

/** Gives the result as it is stored, if there is a `before`. */
const runBefore = ({ before }: TaskOptions, input: unknown): Effect.Effect<string | undefined, unknown> => {
  if (before === undefined) return Effect.undefined
  const accept = (value: unknown): Effect.Effect<unknown, unknown> =>
    Effect.isEffect(value) ? (value as Effect.Effect<unknown, unknown>) : Effect.succeed(value)
  return Effect.map(
    Effect.suspend(() => callNow((call) => before(input as JsonObject, call), accept)),
    toStored
  )
}

const withBefore = (call: ToolCall, before: string | undefined): ToolCall => {
  if (before === undefined) return call
  const { tool } = call
  const handler: (input: JsonObject, before: unknown) => ReturnType<typeof tool.options.handler> = tool.options.handler
  return {
    ...call,
    tool: { ...tool, options: { ...tool.options, handler: (input) => handler(input, fromStored(before)) } }
  }
}

const createTask = Effect.fnUntraced(function* (ledger: Ledger, { tool, port, input }: ToolCall, options: TaskOptions) {
  const before = yield* runBefore(options, input)
  const { revision, caller, client, can, extensions } = port
  const auth = port.auth && { caller: port.auth.caller, scopes: port.auth.scopes, claims: port.auth.claims }
  const call: StoredCall = { revision, arguments: port.arguments, before, caller, auth, client, can, extensions }
  const entries: ReadonlyArray<Entry> = [[callKey, JSON.stringify(call)]]
  const bytes = sizeOf(entries)
  const { maxTaskBytes } = ledger.bounds
  if (bytes > maxTaskBytes) return yield* invalidParams(`The task exceeds maxTaskBytes (${maxTaskBytes})`)
  if (priceOfRun(entries) > ledger.maxPrice)
    return yield* invalidParams("The task needs more than half of limits.memory")
  const now = Date.now()
  const task: Task = {
    id: crypto.randomUUID(),
    owner: ownerOf(caller),
    status: "working",
    tool: tool.key,
    scopes: tool.options.scopes,
    createdAt: now,
    updatedAt: now,
    expiresAt: now + Math.ceil(Duration.toMillis(options.ttl ?? 0) || defaultTtlMillis),
    version: 0,
    round: 0,
    run: 0,
    crashes: 0,
    steps: 0,
    bytes
  }
  yield* ledger.create(task, entries, port.maxOutputBytes)
  return { ...resultFor(task), type: "task" }
})

const runAsCall = Effect.fnUntraced(function* (call: ToolCall, options: TaskOptions, next: Next) {
  if (options.required === true && !(yield* IgnoresRequired))
    return yield* new MissingExtension({ extension: extensionId })
  const { port, input } = call
  const before = runBefore(options, input)
  const hasRounds = options.before !== undefined && port instanceof RequestPort
  return yield* next(withBefore(call, yield* hasRounds ? port.openRound().before(before) : before))
})

export const callTool = (ledger: Ledger, call: ToolCall, next: Next): Run => {
  const { tool, port } = call
  if (port instanceof TaskPort) return next(withBefore(call, port.before))
  const task = taskIn(tool.options)
  if (!task) return next(call)
  const options = task === true ? {} : task
  return port.extensions?.[extensionId] === undefined
    ? runAsCall(call, options, next)
    : createTask(ledger, call, options)
}
