/** Runs the work that middleware wraps, such as a call, a read or a get, and words the failures that a client is shown. */
import * as Eager from "../base/eager.ts"
import * as Context from "effect/Context"
import { Call } from "../../Call.ts"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { identity } from "effect/Function"
import * as Scope from "effect/Scope"
import { Declined, ResourceNotFound, ToolError } from "../../Errors.ts"
import { cut, isAbsent, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { type Port, tell } from "./call/port.ts"
import { RequestPort } from "./call/request.ts"
import { bindingOf, foreignState, responsesIn, resume } from "./call/rounds.ts"
import { firstMatch } from "./catalog/resources.ts"
import type { RequestContext } from "../dispatch/contract.ts"
import { invalidParams, reject, soleFailure } from "../dispatch/failure.ts"
import { lostHold } from "../dispatch/holds.ts"
import { hasFailed, type Request, type Result, uncached } from "../protocol/messages.ts"
import { isStateless } from "../protocol/revision.ts"
import type { Trail } from "./audit/trail.ts"
import type { Run, ServerCore } from "./core.ts"
import { outcomeOf, resultIn } from "./middleware.ts"

/** The `replay` of the item that a request names. Middleware may ask before it is known whether that item is visible. */
export const replayOfItem = (core: ServerCore, context: RequestContext, name: string): boolean | undefined => {
  const targets = core.methods.get(context.request.method)?.targets
  if (targets !== undefined) return core.catalog.seenBy(context)[targets].get(name)?.replay
  return firstMatch(core.catalog.seenBy(context, name), name)?.replay
}

/** Whether a request of revision 2026-07-28 brings answers to a held call. It then runs no handler of its own. */
export const namesHold = ({ params: { requestState }, peer }: Request): boolean =>
  typeof requestState === "string" && requestState.startsWith("v2.") && isStateless(peer.revision)

/** What was read with a user's answers is for that one request. */
const forOneRequest = (result: Result): Result =>
  result.freshness === undefined ? result : { ...result, freshness: uncached }

const resumeHold = ({ seal, holds }: ServerCore, port: RequestPort): Run => {
  const { params } = port.context.request
  const id = seal.open("v2", params.requestState as string, bindingOf(port.context))
  port.isRefused = id === undefined
  if (id === undefined) return foreignState()
  const resume = (responses: JsonObject) => holds.resume(id, responses, port.caller, (said) => tell(port, said))
  return Effect.flatMap(Effect.flatMap(responsesIn(params), resume), (reached): Run => {
    if ("hold" in reached) return Effect.succeed(port.asking(reached))
    if ("encoded" in reached) return Effect.succeed(forOneRequest(reached.encoded))
    return reject(("error" in reached ? reached : lostHold()).error)
  })
}

const audited =
  (audit: Trail, run: (port: RequestPort) => Run) =>
  (port: RequestPort): Run => {
    const admitted = audit.admit()
    return admitted === undefined ? run(audit.begin(port)) : Effect.flatMap(admitted, () => run(audit.begin(port)))
  }

/**
 * Gives `run` the port of a request about `name`, unless the request only brings answers to a call that is held. A replayed
 * call first gets back the answers that its state holds.
 */
export const withPort = (
  core: ServerCore,
  context: RequestContext,
  name: string,
  run: (port: RequestPort) => Run
): Run => {
  const use = core.audit === undefined ? run : audited(core.audit, run)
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
  middleware === undefined
    ? within(port, () => explained(port.refusal ?? Eager.now(handle), port, explain), failingIfError)
    : within(port, () => {
        const handled = Effect.withFiber((fiber) => {
          port.logContext = fiber.context
          return port.refusal ?? handle()
        })
        const checked = Effect.flatMap(handled, (result) =>
          hasFailed(result) ? Effect.fail(new ErrorResult(result)) : Effect.succeed(outcomeOf(result))
        )
        // In a scope of its own, the handler's finalizers see its failure, and run before middleware goes on.
        const outcome = Effect.suspend(() => Eager.asEffect(middleware(Effect.scoped(checked))))
        return explain(unlessErrorResult(Effect.map(outcome, resultIn)), port)
      })

const explained = <P>(run: Run, port: P, explain: Explain<P>): Run =>
  Eager.catchCause(run, (cause) => explain(closingScope(cause), port))

const failingIfError = (exit: Exit.Exit<Result, unknown>): Exit.Exit<Result, unknown> =>
  Exit.isSuccess(exit) && hasFailed(exit.value) ? Exit.fail(new ErrorResult(exit.value)) : exit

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

/** Runs `body` with the port as its `Call`, and with a scope of its own. Its finalizers see the exit that `shown` gives. */
export const within = <A, E>(
  port: Port,
  body: () => Effect.Effect<A, E>,
  shown: (exit: Exit.Exit<A, E>) => Exit.Exit<A, E> = identity
): Effect.Effect<A, E> =>
  Effect.withFiber((fiber) => {
    const outer = fiber.context
    const scope = Scope.makeUnsafe()
    // `Effect.provide` and `Effect.scoped` would cost more than a small handler does.
    fiber.setContext(Context.addUnsafe(Context.addUnsafe(outer, Call.key, port), Scope.Scope.key, scope))
    port.logContext = fiber.context
    const effect = Eager.now(body)
    if (Eager.isSuccess(effect) && scope.state._tag === "Empty") {
      fiber.setContext(outer)
      return effect
    }
    const restore = (): undefined => {
      fiber.setContext(outer)
    }
    return Effect.onExitPrimitive(effect, (exit) => {
      const closing = scope.state._tag === "Closed" ? undefined : Scope.closeUnsafe(scope, shown(exit))
      return closing === undefined ? restore() : Effect.onExitPrimitive(closing, restore)
    })
  })

/** Closes the call's scope with a failure before that is worded as a result, so that a transaction in it rolls back. */
const closingScope = (cause: Cause.Cause<unknown>): Run =>
  Effect.flatMap(Effect.scope as Effect.Effect<Scope.Closeable>, (scope) =>
    Effect.onExit(Effect.failCause(cause), (exit) => Scope.close(scope, exit))
  )

/** Turns the failures that a method can put into words into its result, or into an error for the peer. */
export type Explain<P> = (run: Run, port: P) => Run

/** The text that an author has chosen to show. */
export const shownText = (cause: Cause.Cause<unknown>): string | undefined => {
  const error = soleFailure(cause)
  return error instanceof ToolError || error instanceof Declined ? error.message : undefined
}

/** The same, for a failure that ends a call. It notes on the port how the call has ended. */
export const endingText = (cause: Cause.Cause<unknown>, port: Port): string | undefined => {
  const text = shownText(cause)
  if (text !== undefined) port.verdict ??= soleFailure(cause) instanceof Declined ? "declined" : "tool_error"
  return text
}

/** For the methods that have no `isError` result. The URI of a missing resource is the request's, not the handler's. */
export const explainAsError: Explain<RequestPort> = (run, port) =>
  Effect.catchCause(run, (cause) => {
    const { route, request } = port.context
    const text = endingText(cause, port)
    if (text !== undefined) return invalidParams(cut(text, 4096))
    if (route.subject !== "uri" || !(soleFailure(cause) instanceof ResourceNotFound)) return Effect.failCause(cause)
    const { uri } = request.params
    return reject(new ResourceNotFound({ uri: cut(uri as string, 512) }))
  })
