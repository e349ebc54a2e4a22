/** `tasks/get`, `tasks/update` and `tasks/cancel`. */
import * as Effect from "effect/Effect"
import { InsufficientScope } from "../../../Errors.ts"
import { MissingExtension } from "../../base/errors.ts"
import { isObject } from "../../base/json.ts"
import type { RequestContext, Sender } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { emptyResult } from "../../protocol/messages.ts"
import type { Hooks, Run } from "../../server/core.ts"
import { lacksScopes } from "../../server/methods/tools.ts"
import { answering, cancelling, type Change } from "./changes.ts"
import type { Ledger } from "./ledger.ts"
import { extensionId } from "./spec.ts"
import { type Detailed, ownerOf } from "./store.ts"
import { isTaskId, questionsIn, resultFor } from "./view.ts"

/** The same words for a task that never was, one that has expired, and another caller's. */
export const unknownTask = "Unknown task; it may have expired"

/** The task, if it is this caller's. It fails if the caller no longer has the scopes of its tool. */
export const ownTask = (ledger: Ledger, id: string, sender: Sender): Effect.Effect<Detailed | undefined, unknown> =>
  Effect.flatMap(isTaskId(id) ? ledger.get(id) : Effect.undefined, (task) => {
    if (task?.owner !== ownerOf(sender.caller)) return Effect.undefined
    const { scopes = [] } = task
    return lacksScopes(scopes, sender) ? Effect.fail(new InsufficientScope({ scopes })) : Effect.succeed(task)
  })

export const methodsOf = (ledger: Ledger): NonNullable<Hooks["methods"]> => {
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
      return Effect.flatMap(ownTask(ledger, params.taskId, context.sender), (task) =>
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
