/** What becomes of a call of a tool that has the `task` option: a new task, or a run of one. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { MissingExtension } from "../../base/errors.ts"
import type { JsonObject } from "../../base/json.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { callNow } from "../../server/call/plainCall.ts"
import { fromStored, toStored } from "../../server/call/replay.ts"
import type { RequestPort } from "../../server/call/request.ts"
import type { Round } from "../../server/call/rounds.ts"
import type { Run, ServerCore, ToolCall } from "../../server/core.ts"
import { IsTestClient } from "../../server/extensions.ts"
import { priceOfRun } from "./admission.ts"
import { afterwards } from "./afterwards.ts"
import type { Ledger } from "./ledger.ts"
import { TaskPort } from "./port.ts"
import { extensionId, taskIn, type TaskOptions } from "./spec.ts"
import {
  answerKey,
  callKey,
  type Entry,
  isStepKey,
  never,
  ownerOf,
  sizeOf,
  stepKey,
  type StoredCall,
  type Task
} from "./store.ts"
import { currentSpan } from "./telemetry.ts"
import { resultFor } from "./view.ts"
import type { Waiting } from "./waiting.ts"

/** Gives the result as it is stored, if there is a `before`. */
const runBefore = (
  { before }: TaskOptions,
  port: RequestPort,
  input: unknown
): Effect.Effect<string | undefined, unknown> => {
  if (before === undefined) return Effect.undefined
  const accept = (value: unknown): Effect.Effect<unknown, unknown> =>
    Effect.isEffect(value) ? (value as Effect.Effect<unknown, unknown>) : Effect.succeed(value)
  const running = Effect.suspend(() => callNow((call) => before(input as JsonObject, call), accept))
  return port.openRound().before(Effect.map(running, toStored))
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

/** A `requestState` may hold steps and answers from when the tool was no task. The task goes on from them. */
const entriesIn = (round: Round | undefined): ReadonlyArray<Entry> => {
  const { steps = [], answers = [] } = round?.carried ?? {}
  return [
    ...steps.map(([name, text]): Entry => [stepKey(name), text]),
    ...answers.map(([name, hash, answer], at): Entry => {
      const times = answers.slice(0, at + 1).filter((other) => other[0] === name && other[1] === hash).length
      return [answerKey(name, hash, times), JSON.stringify(answer)]
    })
  ]
}

const draftTask = Effect.fnUntraced(function* (ledger: Ledger, call: ToolCall, options: TaskOptions) {
  const { tool, input } = call
  const port = call.port as RequestPort
  const before = yield* runBefore(options, port, input)
  const { id, revision, caller, client, can, extensions } = port
  const auth = port.auth && { caller: port.auth.caller, scopes: port.auth.scopes, claims: port.auth.claims }
  const span = yield* currentSpan
  const stored: StoredCall = {
    id,
    span,
    revision,
    arguments: port.arguments,
    before,
    caller,
    auth,
    accountOwner: port.auth?.accountOwner,
    client,
    can,
    extensions
  }
  const entries: ReadonlyArray<Entry> = [[callKey, JSON.stringify(stored)], ...entriesIn(port.rounds)]
  const bytes = sizeOf(entries)
  const { maxTaskBytes } = ledger.bounds
  if (bytes > maxTaskBytes) return yield* invalidParams(`The task exceeds maxTaskBytes (${maxTaskBytes})`)
  if (priceOfRun(entries) > ledger.maxPrice)
    return yield* invalidParams("The task needs more than half of limits.memory")
  const now = Date.now()
  const ttl = Math.ceil(Duration.toMillis(options.ttl ?? 0))
  const task: Task = {
    id: crypto.randomUUID(),
    owner: ownerOf(caller),
    status: "working",
    tool: tool.key,
    scopes: tool.options.scopes,
    createdAt: now,
    updatedAt: now,
    ...(ttl === 0 ? { expiresAt: never, isOpenEnded: true } : { expiresAt: now + ttl }),
    version: 0,
    round: 0,
    run: 0,
    crashes: 0,
    steps: entries.filter(([key]) => isStepKey(key)).length,
    bytes,
    heading: port.heading ? JSON.stringify(port.heading) : undefined
  }
  return { task, entries }
})

/** The call's record says whether the task was stored, even if its client has left meanwhile. The task's end has the second. */
const audited = ({ audit }: ServerCore, port: RequestPort, creating: Effect.Effect<void, unknown>): typeof creating => {
  const { heading } = port
  if (audit === undefined || !heading) return creating
  const startedAt = performance.now() - port.context.queuedMillis
  const recorded = Effect.suspend(() => {
    if (port.context.over) return Effect.interrupt
    audit.takeOver(port)
    return Effect.onExit(creating, ({ _tag }) =>
      Effect.sync(() =>
        audit.record(heading, _tag === "Success" ? "accepted" : "failed", performance.now() - startedAt)
      )
    )
  })
  return Effect.uninterruptible(recorded)
}

export const callTool = (
  core: ServerCore,
  ledger: Ledger,
  waiting: Waiting,
  call: ToolCall,
  next: (call: ToolCall) => Run
): Run => {
  if (call.port instanceof TaskPort) return next(withBefore(call, call.port.before))
  const options = taskIn(call.tool.options)
  if (options === undefined) return next(call)
  const port = call.port as RequestPort
  const hasExtension = port.extensions[extensionId] !== undefined
  return Effect.gen(function* () {
    if (!hasExtension && options.required === true && !(yield* IsTestClient))
      return yield* new MissingExtension({ extension: extensionId })
    const { task, entries } = yield* draftTask(ledger, call, options)
    const creating = audited(core, port, ledger.create(task, entries, port.maxOutputBytes, !hasExtension))
    return yield* afterwards(
      hasExtension ? Effect.as(creating, { ...resultFor(task), type: "task" }) : waiting.forNew(port, task, creating)
    )
  })
}
