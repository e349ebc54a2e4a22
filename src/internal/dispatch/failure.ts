/** Decides what a peer may hear of a failure. The rest goes to the log, under a reference. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Tracer from "effect/Tracer"
import * as Errors from "../../Errors.ts"
import { ForwardedError, MissingExtension, ServerFault, TokenRefused } from "../base/errors.ts"
import { cut, oneLine } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import { masked, maskUrls, type Secrets } from "../base/secrets.ts"
import type { CallFacts } from "./contract.ts"

/** Errors that the server made for the peer. One of the same class from a handler holds that handler's text. */
const forThePeer = new WeakSet<object>()

/** Fails with an error that the peer is to be told. */
export const reject = <E extends Errors.WireError>(error: E): Effect.Effect<never, E> => {
  forThePeer.add(error)
  return Effect.fail(error)
}

export const invalidParams = (message: string): Effect.Effect<never, Errors.InvalidParams> =>
  reject(new Errors.InvalidParams({ message }))

/** These are worded by a server, whoever fails with them. Plain JavaScript can make one that has no such words. */
export const isWorded = (error: unknown): error is Errors.WireError =>
  error instanceof ForwardedError ||
  error instanceof ServerFault ||
  error instanceof MissingExtension ||
  error instanceof TokenRefused ||
  error instanceof Errors.MethodNotFound ||
  error instanceof Errors.Unauthorized ||
  (error instanceof Errors.MissingClientCapability && typeof error.capability === "string") ||
  (error instanceof Errors.RateLimited && Number.isFinite(error.retryAfterMs)) ||
  (error instanceof Errors.InsufficientScope && Array.isArray(error.scopes) && error.scopes.every(Predicate.isString))

/** The one error or defect in a cause. With several, something else went wrong too, and the log should have it. */
export const soleFailure = (cause: Cause.Cause<unknown>): unknown => {
  const failures = cause.reasons.flatMap((reason) =>
    Cause.isFailReason(reason) ? [reason.error] : Cause.isDieReason(reason) ? [reason.defect] : []
  )
  const [first] = failures
  // Concurrent asks are all declined together.
  const alike = first instanceof Error && failures.every((other) => other?.constructor === first.constructor)
  return failures.length === 1 || alike ? first : undefined
}

const blamesArguments = (error: unknown, depth = 0): boolean =>
  error instanceof Errors.InvalidArgument ||
  (depth < 16 &&
    typeof error === "object" &&
    error !== null &&
    "cause" in error &&
    blamesArguments(error.cause, depth + 1))

/** The error that the peer is told, unless the failure is private. Classes count, not tags, which anything can carry. */
export const disclose = (cause: Cause.Cause<unknown>): Errors.WireError | undefined => {
  try {
    const error = soleFailure(cause)
    if (error instanceof Error && (forThePeer.has(error) || isWorded(error))) {
      return error as Errors.WireError
    }
    return blamesArguments(error) ? new Errors.InvalidArgument({ message: "Invalid argument" }) : undefined
  } catch {
    // A handler can throw anything, even an object whose getters throw.
    return undefined
  }
}

/** The advice in a `Mistake` comes first, and without a stack, which would show only this library's code. */
const entryFor = (what: string, cause: Cause.Cause<unknown>): string => {
  const error = soleFailure(cause)
  return error instanceof Mistake ? `${error.message}. ${what}` : `${what}: ${Cause.pretty(cause)}`
}

/** A reporter must not be given a secret either, and one that throws must not cost the log its entry. */
const report = (cause: Cause.Cause<unknown>, redacted: string | undefined): Effect.Effect<void> =>
  Effect.ignoreCause(
    Effect.withErrorReporting(redacted === undefined ? Effect.failCause(cause) : Effect.die(new Error(redacted)))
  )

/**
 * Logs a cause on one line, and gives it to the `ErrorReporter`s. A handler's error may quote the peer, who must not be able to
 * forge a log entry.
 */
export const logCause = (what: string, cause: Cause.Cause<unknown>, ...secrets: Secrets): Effect.Effect<void> =>
  Effect.try(() => entryFor(what, cause)).pipe(
    Effect.orElseSucceed(() => `${what}: (the cause cannot be printed)`),
    Effect.flatMap((text) => {
      const shown = masked(text, secrets)
      return Effect.andThen(
        Effect.logError(oneLine(cut(shown, 16_384))),
        report(cause, shown === text ? undefined : shown)
      )
    })
  )

/** A logger adds its entry to a live span, which must hold no error text. One that stands for the span still gives its ids. */
const withoutLiveSpan = (context: Context.Context<never>): Context.Context<never> => {
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  if (span === undefined) return context
  const { traceId, spanId, sampled } = span
  return Context.add(context, Tracer.ParentSpan, Tracer.externalSpan({ traceId, spanId, sampled }))
}

/** Writes to the log as the call's handler would have, and with fields that say whose call it was. */
export const forCall = (call: Partial<CallFacts>, log: Effect.Effect<void>): Effect.Effect<void> => {
  const { caller, method, upstream, id: callId, logContext } = call
  const name = call.name && maskUrls(cut(call.name, 1024))
  const fields = Object.entries({ caller, method, [method === "tools/call" ? "tool" : "name"]: name, upstream, callId })
  const annotated = Effect.annotateLogs(
    log,
    Object.fromEntries(fields.flatMap(([key, value]) => (value ? [[key, oneLine(cut(value, 512))]] : [])))
  )
  return logContext === undefined ? annotated : Effect.setContext(annotated, withoutLiveSpan(logContext))
}

/** An `Internal` error, and the effect that logs its cause. */
export const conceal = (
  where: string,
  cause: Cause.Cause<unknown>,
  ...secrets: Secrets
): [Errors.Internal, Effect.Effect<void>] => {
  const error = new Errors.Internal({ reference: crypto.randomUUID().slice(-12) })
  return [error, logCause(`${error.message} in ${where}`, cause, ...secrets)]
}
