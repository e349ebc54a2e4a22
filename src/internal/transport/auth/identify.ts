/** Finds out who is calling, from the access token, the API key or from the application. */
import { callerOf } from "./verifier.ts"
import { anonymous, type Auth, type Caller, type Token } from "./auth.ts"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { InsufficientScope, Overloaded, Unauthorized } from "../../../Errors.ts"
import { TokenRefused } from "../../base/errors.ts"
import { bearerIn, tokenIn } from "../../dispatch/contract.ts"
import { isWorded, logCause, soleFailure } from "../../dispatch/failure.ts"
import { HttpRefusal } from "../http/respond.ts"
import type { HttpRequestContext } from "../http/state.ts"
import { tokenRefused } from "./refusal.ts"

/** Whether a verifier has said no, as opposed to having failed. */
export const isVerdict = (error: unknown): boolean =>
  error instanceof Unauthorized || error instanceof TokenRefused || error instanceof InsufficientScope

/** A check that cannot be made lets nobody in, and is no reason for a client to throw its token away. */
const refuse = (
  http: HttpRequestContext,
  what: string,
  cause: Cause.Cause<unknown>
): Effect.Effect<never, HttpRefusal> => {
  const error = soleFailure(cause)
  if (isVerdict(error) && isWorded(error)) return Effect.fail(HttpRefusal.of(error))
  const stop = HttpRefusal.of(new Overloaded({ reason: "credentials cannot be checked at the moment" }))
  // That is how a verifier repeats a failure which is in the log already.
  if (error instanceof Overloaded) return Effect.fail(stop)
  return Effect.andThen(logCause(`${what} failed`, cause, tokenIn(http.headers)), Effect.fail(stop))
}

/** `value` is a getter that is not enumerable, so that printing or copying a token does not show it. */
export const tokenOf = (text: string): Token =>
  Object.defineProperty(Redacted.make(text), "value", { get: () => text }) as Token

const verify = (http: HttpRequestContext, auth: Auth): Effect.Effect<void, unknown> => {
  // The key that is checked is always the one that logs leave out.
  const token = auth.kind === "apiKeys" || auth.verifyKey ? tokenIn(http.headers) : bearerIn(http.headers)
  if (token === undefined) return auth.kind === "apiKeys" ? tokenRefused("noApiKey") : new Unauthorized()
  return Effect.flatMap(
    Effect.suspend(() => auth.verify(tokenOf(token))),
    (credentials) => {
      http.auth = credentials
      http.caller = credentials.caller
      const { scopes } = auth
      return scopes.every((scope) => credentials.scopes.includes(scope))
        ? Effect.void
        : new InsufficientScope({ scopes })
    }
  )
}

/** Plain JavaScript also says that there is no user with `false` and `NaN`. The number 0 is an id. */
const isNobody = (given: unknown): boolean => !given && given !== 0 && given !== 0n

/** `anonymous` adds no name, and leaves the one that a token has proved. */
const name = (http: HttpRequestContext, given: Caller): Effect.Effect<void, TokenRefused> => {
  if (isNobody(given)) return tokenRefused("noCaller")
  if (given !== anonymous) http.caller = callerOf(given)
  return Effect.void
}

export const identify = (http: HttpRequestContext): Effect.Effect<void, HttpRefusal> => {
  const { auth, caller } = http.state.settings
  const attempt = (step: string, check: Effect.Effect<void, unknown>): Effect.Effect<void, HttpRefusal> =>
    Effect.provideContext(
      Effect.catchCause(check, (cause) => refuse(http, step, cause)),
      http.services
    )
  const what = auth?.kind === "apiKeys" ? "Verifying an API key" : "Verifying an access token"
  const verified = auth === undefined ? Effect.void : attempt(what, verify(http, auth))
  if (caller === undefined) return verified
  const named = Effect.flatMap(caller, (given) => name(http, given))
  return Effect.andThen(verified, attempt("The caller option", named))
}
