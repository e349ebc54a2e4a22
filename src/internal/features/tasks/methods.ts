/** `tasks/get`, `tasks/update` and `tasks/cancel`. */
import * as Effect from "effect/Effect"
import { InsufficientScope } from "../../../Errors.ts"
import { MissingExtension } from "../../base/errors.ts"
import { isObject } from "../../base/json.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { emptyResult } from "../../protocol/messages.ts"
import { RequestPort } from "../../server/call/request.ts"
import type { Hooks, Run, ServerCore } from "../../server/core.ts"
import { within } from "../../server/invoke.ts"
import { lacksScopes } from "../../server/methods/tools.ts"
import { answering, cancelling, type Change } from "./changes.ts"
import type { Ledger } from "./ledger.ts"
import { extensionId } from "./spec.ts"
import { type Detailed, ownerOf, type Task } from "./store.ts"
import { isTaskId, questionsIn, resultFor } from "./view.ts"

/** The same words for a task that never was, one that has expired, and another caller's. */
export const unknownTask = "Unknown task; it may have expired"

/** False if `access` now denies the task's tool to this caller, as after a change of roles. */
export const isStillAllowed = (
  core: ServerCore,
  port: RequestPort,
  { tool }: Task
): Effect.Effect<boolean, unknown> => {
  const guard = core.catalog.collections.tools.get(tool)?.guard
  if (guard === undefined) return Effect.succeed(true)
  return Effect.map(
    within(port.listing(tool), () => guard.decision),
    (decision) => decision !== "deny"
  )
}

/** The task, if it is this caller's. It fails if the caller no longer has the scopes of its tool. */
export const ownTask = (
  core: ServerCore,
  ledger: Ledger,
  id: string,
  port: RequestPort
): Effect.Effect<Detailed | undefined, unknown> =>
  Effect.flatMap(isTaskId(id) ? ledger.get(id) : Effect.undefined, (task) => {
    if (task?.owner !== ownerOf(port.caller)) return Effect.undefined
    const { scopes = [] } = task
    if (lacksScopes(scopes, port.context.sender)) return Effect.fail(new InsufficientScope({ scopes }))
    return Effect.mapEager(isStillAllowed(core, port, task), (isAllowed) => {
      if (!isAllowed) port.verdict = "denied"
      return isAllowed ? task : undefined
    })
  })

export const methodsOf = (core: ServerCore, ledger: Ledger): NonNullable<Hooks["methods"]> => {
  const method = (
    name: string,
    handle: (task: Detailed, context: RequestContext) => Run
  ): NonNullable<Hooks["methods"]>[number] => ({
    name,
    kind: "handler",
    subject: "taskId",
    handler: (_, context) => {
      const { peer, params } = context.request
      if (peer.extensions?.[extensionId] === undefined)
        return Effect.fail(new MissingExtension({ extension: extensionId }))
      if (typeof params.taskId !== "string") return invalidParams('"taskId" must be a string')
      return Effect.flatMap(ownTask(core, ledger, params.taskId, new RequestPort(core, context, "")), (task) =>
        task === undefined ? invalidParams(unknownTask) : handle(task, context)
      )
    }
  })

  const changing = (known: Detailed, decide: (task: Detailed) => Effect.Effect<Change | undefined, unknown>): Run =>
    Effect.as(ledger.change(known.id, decide, known), emptyResult)

  return [
    method("tasks/get", (task) => Effect.succeed(resultFor(task))),
    method("tasks/update", (known, { request }) => {
      const { inputResponses } = request.params
      if (!isObject(inputResponses)) return invalidParams('"inputResponses" must be an object')
      return changing(known, (task) => answering(task, questionsIn(task), inputResponses, ledger.bounds.maxTaskBytes))
    }),
    method("tasks/cancel", (known) => changing(known, cancelling))
  ]
}
