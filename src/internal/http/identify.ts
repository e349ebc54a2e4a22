/** Finds out who is calling, from the access token or from the application. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { InsufficientScope, Overloaded, Unauthorized } from "../../Errors.ts"
import { tokenIn } from "../dispatch/contract.ts"
import { isWorded, logCause, soleFailure } from "../dispatch/failure.ts"
import { Stop } from "./respond.ts"
import type { Auth } from "./settings.ts"
import type { Visit } from "./site.ts"

/** A check that cannot be made lets nobody in, and is no reason for a client to throw its token away. */
const refuse = (visit: Visit, what: string, cause: Cause.Cause<unknown>): Effect.Effect<never, Stop> => {
  const error = soleFailure(cause)
  const isVerdict = error instanceof Unauthorized || error instanceof InsufficientScope
  if (isVerdict && isWorded(error)) return Effect.fail(Stop.of(error))
  const stop = Stop.of(new Overloaded({ reason: "credentials cannot be checked at the moment" }))
  // That is how a verifier repeats a failure which is in the log already.
  if (error instanceof Overloaded) return Effect.fail(stop)
  return Effect.andThen(logCause(`${what} failed`, cause, tokenIn(visit.headers)), Effect.fail(stop))
}

const verify = (visit: Visit, auth: Auth): Effect.Effect<void, unknown> => {
  const token = tokenIn(visit.headers)
  if (token === undefined) return Effect.fail(new Unauthorized())
  return Effect.flatMap(
    Effect.suspend(() => auth.verify(Redacted.make(token))),
    (credentials) => {
      visit.auth = credentials
      visit.caller = credentials.caller
      const { scopes } = auth
      return scopes.every((scope) => credentials.scopes.includes(scope))
        ? Effect.void
        : new InsufficientScope({ scopes })
    }
  )
}

export const identify = (visit: Visit): Effect.Effect<void, Stop> => {
  const { auth, caller } = visit.site.settings
  if (auth === undefined && caller === undefined) return Effect.void
  const attempt = (what: string, check: Effect.Effect<void, unknown>): Effect.Effect<void, Stop> =>
    Effect.catchCause(Effect.provideContext(check, visit.context), (cause) => refuse(visit, what, cause))
  const verified = auth === undefined ? Effect.void : attempt("Verifying an access token", verify(visit, auth))
  if (caller === undefined) return verified
  const named = Effect.map(caller, (name) => void (visit.caller = name ?? visit.caller))
  return Effect.andThen(verified, attempt("The caller option", named))
}
