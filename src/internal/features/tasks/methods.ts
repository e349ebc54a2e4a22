/** `tasks/get`, `tasks/update` and `tasks/cancel`. */
import * as Effect from "effect/Effect"
import { Declined, InsufficientScope } from "../../../Errors.ts"
import { model, type Prepared, readAnswer, roots, url } from "../../server/call/questions.ts"
import { MissingExtension } from "../../base/errors.ts"
import { isAbsent, isObject, type JsonObject, own, stringify } from "../../base/json.ts"
import type { RequestContext, Sender } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { emptyResult } from "../../protocol/messages.ts"
import type { ClientInfo } from "../../protocol/peer.ts"
import { extensionId } from "./spec.ts"
import type { Hooks, Run } from "../../server/core.ts"
import { lacksScopes } from "../../server/methods/tools.ts"
import type { Change, Ledger } from "./ledger.ts"
import { type Detailed, type Entry, hasEnded, ownerOf, sizeOf, type Task } from "./store.ts"
import { isTaskId, pendingIn, resultFor } from "./view.ts"

/** For each method, a question that takes every well-formed answer. */
const lenient: Readonly<Record<string, Prepared<unknown>>> = {
  "elicitation/create": url("", "about:blank"),
  "sampling/createMessage": model([], {}),
  "roots/list": roots
}

const able: ClientInfo = {
  revision: "2026-07-28",
  client: undefined,
  can: { form: true, url: true, model: true, modelTools: true, roots: true }
}

/** Checks an answer as far as that can be done without its handler, which alone has the schema of a form. */
const checkAnswer = ({ method }: JsonObject, answer: unknown): Effect.Effect<unknown, unknown> =>
  lenient[method as string]!(able).pipe(
    Effect.flatMap((question) => readAnswer(question, answer, 0)),
    Effect.catchIf(
      (error) => error instanceof Declined,
      () => Effect.void
    )
  )

/** The same words for a task that never was, one that has expired, and another caller's. */
const unknownTask = (): Effect.Effect<never, unknown> => invalidParams("Unknown task; it may have expired")

const authorized = <T extends Task>(task: T | undefined, sender: Sender): Effect.Effect<T, unknown> => {
  if (task?.owner !== ownerOf(sender.caller)) return unknownTask()
  const { scopes = [] } = task
  return lacksScopes(scopes, sender) ? Effect.fail(new InsufficientScope({ scopes })) : Effect.succeed(task)
}

const method = (
  name: string,
  handle: (id: string, context: RequestContext) => Run
): NonNullable<Hooks["methods"]>[number] => ({
  name,
  // A slot bounds how many requests wait for the database.
  kind: "handler",
  subject: "taskId",
  handler: (_, context) => {
    const { peer, params } = context.request
    if (peer.extensions?.[extensionId] === undefined)
      return Effect.fail(new MissingExtension({ extension: extensionId }))
    if (typeof params.taskId !== "string") return invalidParams('"taskId" must be a string')
    return isTaskId(params.taskId) ? handle(params.taskId, context) : unknownTask()
  }
})

/** Answers to questions that are not open are ignored. A malformed one is refused. The task goes on once none is left. */
const answering = (
  task: Detailed,
  responses: JsonObject,
  maxBytes: number
): Effect.Effect<Change | undefined, unknown> => {
  const pending = pendingIn(task)
  const left = pending.filter(([key]) => isAbsent(own(responses, key)))
  const answered = pending.filter((question) => !left.includes(question))
  if (answered.length === 0) return Effect.undefined
  const entries = answered.map(([key, entry]): Entry => [entry, JSON.stringify(responses[key])])
  const bytes = task.bytes + sizeOf(entries)
  if (bytes > maxBytes) return invalidParams(`With these answers, the task exceeds maxTaskBytes (${maxBytes})`)
  return Effect.as(
    Effect.forEach(answered, ([key, , request]) => checkAnswer(request, responses[key])),
    left.length > 0
      ? { entries, bytes, detail: stringify(left) }
      : { entries, bytes, detail: undefined, message: undefined, status: "working", round: task.round + 1 }
  )
}

const cancelled: Change = { status: "cancelled", message: undefined, detail: undefined, node: undefined }

export const methodsOf = (ledger: Ledger): NonNullable<Hooks["methods"]> => {
  const changing = (
    id: string,
    sender: Sender,
    decide: (task: Detailed) => Effect.Effect<Change | undefined, unknown>
  ): Run =>
    Effect.flatMap(ledger.find([id]), ([task]) => authorized(task, sender)).pipe(
      Effect.andThen(ledger.change(id, decide)),
      Effect.as(emptyResult)
    )

  const get = method("tasks/get", (id, { sender }) =>
    Effect.flatMap(ledger.get(id), (task) => Effect.map(authorized(task, sender), resultFor))
  )
  const update = method("tasks/update", (id, { request, sender }) => {
    if (!isObject(request.params.inputResponses)) return invalidParams('"inputResponses" must be an object')
    return changing(id, sender, (task) =>
      answering(task, request.params.inputResponses as JsonObject, ledger.bounds.maxTaskBytes)
    )
  })
  const cancel = method("tasks/cancel", (id, { sender }) =>
    changing(id, sender, (task) => Effect.succeed(hasEnded(task) ? undefined : cancelled))
  )
  return [get, update, cancel]
}
