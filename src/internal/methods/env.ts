/** What the methods of one server share. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { InvalidParams } from "../../Errors.ts"
import { resume } from "../asking/rounds.ts"
import { CurrentCall, type Host, within } from "../call.ts"
import type { Catalog } from "../catalog/catalog.ts"
import { asEffect } from "../catalog/entry.ts"
import type { Middleware, Options, Outcome } from "../config.ts"
import type { Task } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import * as Eager from "../eager.ts"
import { isAbsent } from "../json.ts"
import type { Result } from "../protocol/messages.ts"
import { isStateless } from "../protocol/revision.ts"

export interface Env extends Host {
  readonly catalog: Catalog
  readonly about: Pick<Options, "title" | "description" | "websiteUrl" | "icons">
  readonly middleware: Middleware | undefined
}

export type Run = Effect.Effect<Result, unknown>

export const invalidParams = (message: string): Effect.Effect<never, InvalidParams> =>
  reject(new InvalidParams({ message }))

/** Turns the failures that a method can word into its result, or into an error for the peer. */
export type Explain = (run: Run, call: CurrentCall) => Run

/** Closes the call's scope with a failure before that is worded as a result, so that a transaction in it rolls back. */
const closingScope = (cause: Cause.Cause<unknown>): Run =>
  Effect.flatMap(Effect.scope as Effect.Effect<Scope.Closeable>, (scope) =>
    Effect.onExit(Effect.failCause(cause), (exit) => Scope.close(scope, exit))
  )

/** Serves a call, a read or a get: the three methods that middleware wraps, and whose handlers may ask. */
export const invoke = (
  env: Env,
  task: Task,
  field: "name" | "uri",
  handle: (call: CurrentCall) => Run,
  explain: Explain
): Run => {
  const { params, peer } = task.request
  const name = params[field]
  if (typeof name !== "string") return invalidParams(`"${field}" must be a string`)
  const call = new CurrentCall(env, task, name)
  const { middleware } = env
  const isRetry = isStateless(peer.revision) && !(isAbsent(params.requestState) && isAbsent(params.inputResponses))
  if (middleware === undefined && !isRetry) {
    const run = (): Run => Eager.now(() => handle(call))
    return within(call, () => Eager.catchCause(run(), (cause) => explain(closingScope(cause), call)))
  }

  return within(call, () => {
    const resumed = isRetry ? resume(task, env.seal, env.config.limits) : Effect.undefined
    // The state is opened first, so that middleware sees the round; and its refusal comes inside, so that it sees that.
    return Effect.flatMap(Effect.exit(resumed), (exit) => {
      if (exit._tag === "Success") call.rounds = exit.value
      const run = explain(
        // In a scope of its own, the handler's finalizers see its failure, and run before middleware goes on.
        Effect.scoped(Effect.andThen(exit, () => handle(call))),
        call
      )
      if (middleware === undefined) return run
      const outcome = Effect.suspend(() => asEffect(middleware(run as unknown as Effect.Effect<Outcome, unknown>)))
      return explain(Effect.map(outcome, asResult), call)
    })
  })
}

const asResult = (outcome: Outcome): Result => {
  const result = outcome as Partial<Result> | undefined
  if (typeof result?.members !== "string") throw new TypeError("Middleware must succeed with the outcome of `run`")
  return result as Result
}
