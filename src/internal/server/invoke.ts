/** Runs a call, a read or a get: the three kinds of work that middleware wraps, and whose handlers may ask. */
import * as Eager from "../base/eager.ts"
import * as Context from "effect/Context"
import { Call } from "../../Call.ts"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { isAbsent } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import type { Port } from "../call/port.ts"
import { RequestPort } from "../call/request.ts"
import { resume } from "../call/rounds.ts"
import type { RequestContext } from "../dispatch/contract.ts"
import type { Result } from "../protocol/messages.ts"
import { isStateless } from "../protocol/revision.ts"
import type { Outcome } from "./config.ts"
import type { Run, ServerCore } from "./core.ts"
import type { Explain } from "./explain.ts"

/** Gives `use` the port of a request about `name`. A retry first gets back the answers that its state holds. */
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
      return Eager.catchCause(port.refusal ?? Eager.now(handle), (cause) => explain(closingScope(cause), port))
    }
    // In a scope of its own, the handler's finalizers see its failure, and run before middleware goes on.
    const run = explain(Effect.scoped(port.refusal ?? Effect.suspend(handle)), port)
    const outcome = Effect.suspend(() => Eager.asEffect(middleware(run as unknown as Effect.Effect<Outcome, unknown>)))
    return explain(Effect.map(outcome, asResult), port)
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
