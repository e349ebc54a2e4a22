/** Runs the work that middleware wraps, such as a call, a read or a get. */
import * as Eager from "../base/eager.ts"
import * as Context from "effect/Context"
import { Call } from "../../Call.ts"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { ToolError } from "../../Errors.ts"
import { isAbsent, objectOrEmpty } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import type { Port } from "./call/port.ts"
import { RequestPort } from "./call/request.ts"
import { resume } from "./call/rounds.ts"
import { firstMatch } from "./catalog/resources.ts"
import type { RequestContext } from "../dispatch/contract.ts"
import { soleFailure } from "../dispatch/failure.ts"
import type { Result } from "../protocol/messages.ts"
import { isStateless } from "../protocol/revision.ts"
import { namesHold, resumeHold } from "./answers.ts"
import type { Outcome } from "./config.ts"
import type { Run, ServerCore } from "./core.ts"
import type { Explain } from "./explain.ts"

/** The `replay` of the item that a request names. Middleware may ask before it is known whether that item is visible. */
export const replayOfItem = (core: ServerCore, context: RequestContext, name: string): boolean | undefined => {
  const targets = core.methods.get(context.request.method)?.targets
  if (targets !== undefined) return core.catalog.seenBy(context)[targets].get(name)?.replay
  return firstMatch(core.catalog.seenBy(context, name), name)?.replay
}

/**
 * Gives `use` the port of a request about `name`, unless the request only brings answers to a call that is held. A replayed
 * call first gets back the answers that its state holds.
 */
export const withPort = (
  core: ServerCore,
  context: RequestContext,
  name: string,
  use: (port: RequestPort) => Run
): Run => {
  const { params, peer } = context.request
  const port = new RequestPort(core, context, name)
  const isRetry = !(isAbsent(params.requestState) && isAbsent(params.inputResponses)) && isStateless(peer.revision)
  if (!isRetry) return use(port)
  if (namesHold(context.request)) return context.route.forbidden ? use(port) : resumeHold(core, port)
  // Nothing says which question such an answer is for, so it could be a yes to another one.
  if (isAbsent(params.requestState) && !port.replays) return use(port)
  return Effect.flatMap(Effect.exit(resume(context, core.seal, core.limits)), (exit) => {
    if (exit._tag === "Success") port.rounds = exit.value
    else port.refusal = Effect.failCause(exit.cause)
    return use(port)
  })
}

export const invoke = <P extends Port>(
  { middleware }: ServerCore,
  port: P,
  handle: () => Run,
  explain: Explain<P>
): Run =>
  within(port, () => {
    if (middleware === undefined) {
      const run = port.refusal ?? Eager.now(handle)
      if (Eager.isSuccess(run) && !run.value.isError) return run
      const onFailure = (cause: Cause.Cause<unknown>): Run => explain(unlessErrorResult(closingScope(cause)), port)
      return Effect.matchCauseEffect(run, {
        onFailure,
        onSuccess: (result) =>
          hasFailed(result) ? onFailure(Cause.fail(new ErrorResult(result))) : Effect.succeed(result)
      })
    }
    const checked = Effect.filterOrFail(
      port.refusal ?? Effect.suspend(handle),
      (result) => !hasFailed(result),
      (result) => new ErrorResult(result)
    )
    // In a scope of its own, the handler's finalizers see its failure, and run before middleware goes on.
    const run = Effect.scoped(checked) as unknown as Effect.Effect<Outcome, unknown>
    const outcome = Effect.suspend(() => Eager.asEffect(middleware(run)))
    return explain(unlessErrorResult(Effect.map(outcome, asResult)), port)
  })

const hasFailed = ({ isError, isPartial }: Result): boolean => isError && isPartial !== true

const textOf = ({ members }: Result): string => {
  const { content } = JSON.parse(`{${members}}`) as { readonly content?: unknown }
  return [content]
    .flat()
    .map((block) => objectOrEmpty(block).text)
    .filter((text) => typeof text === "string")
    .join("\n")
}

/** A result with `isError`, while it passes through finalizers and middleware as the failure that it is. */
class ErrorResult extends ToolError {
  readonly #result: Result

  constructor(result: Result) {
    super({ message: "" })
    // Few look at it, and the result may be long.
    Object.defineProperty(this, "message", { get: () => textOf(result) })
    this.#result = result
  }

  get result(): Result {
    return this.#result
  }
}

const unlessErrorResult = (run: Run): Run =>
  Effect.catchCause(run, (cause) => {
    const error = soleFailure(cause)
    return error instanceof ErrorResult ? Effect.succeed(error.result) : Effect.failCause(cause)
  })

/** Runs `body` with the port as its `Call`, and with a scope of its own. */
export const within = <A, E>(port: Port, body: () => Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiber((fiber) => {
    const outer = fiber.context
    const scope = Scope.makeUnsafe()
    // `Effect.provide` and `Effect.scoped` would cost more than a small handler does.
    fiber.setContext(Context.add(Context.add(outer, Call, port), Scope.Scope, scope))
    const effect = Eager.now(body)
    if (Eager.isSuccess(effect) && scope.state._tag === "Empty") {
      fiber.setContext(outer)
      return effect
    }
    const restore = (): undefined => {
      fiber.setContext(outer)
    }
    return Effect.onExitPrimitive(effect, (exit) => {
      const closing = Scope.closeUnsafe(scope, exit)
      return closing === undefined ? restore() : Effect.onExitPrimitive(closing, restore)
    })
  })

/** Closes the call's scope with a failure before that is worded as a result, so that a transaction in it rolls back. */
const closingScope = (cause: Cause.Cause<unknown>): Run =>
  Effect.flatMap(Effect.scope as Effect.Effect<Scope.Closeable>, (scope) =>
    Effect.onExit(Effect.failCause(cause), (exit) => Scope.close(scope, exit))
  )

const asResult = (outcome: Outcome): Result => {
  const result = outcome as Partial<Result> | undefined
  if (typeof result?.members !== "string") throw new Mistake("Middleware must succeed with the outcome of `run`")
  return result as Result
}
