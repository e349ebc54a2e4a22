/** Runs an application's verifier, which may be a plain function, an async one, or one that gives an Effect. */
import type { TokenRefused } from "../../base/errors.ts"
import { type JsonObject, own, typeOf } from "../../base/json.ts"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Unauthorized } from "../../../Errors.ts"
import { Mistake } from "../../base/mistake.ts"
import type { Credentials } from "../../dispatch/contract.ts"

/** Whose a token or key is. */
export interface Identity {
  /** Sessions, limits and sealed state belong to the caller, so it must not be shared between users. */
  readonly caller: string
  readonly scopes?: ReadonlyArray<string> | undefined
  readonly claims?: JsonObject | undefined
}

/** What a verifier gives. `undefined` and `null` say that the token or key is not valid. */
export type Verified<R> =
  | Identity
  | null
  | undefined
  | PromiseLike<Identity | null | undefined>
  | Effect.Effect<Identity | null | undefined, unknown, R>

export type Implies = Readonly<Record<string, ReadonlyArray<string>>>

/** Tokens give their scopes as a list, or as one string with spaces between them. */
export const scopesIn = (claim: unknown): ReadonlyArray<string> =>
  [claim]
    .flat()
    .flatMap((part) => (typeof part === "string" ? part.split(" ") : []))
    .filter((scope) => scope !== "")

export const widen = (granted: Identity["scopes"], implies: Implies = {}): ReadonlyArray<string> => {
  const scopes = new Set(granted)
  for (const scope of scopes) for (const implied of (own(implies, scope) ?? []) as Array<string>) scopes.add(implied)
  return [...scopes]
}

/** A promise that never settles must not keep its place, or hold up a shutdown, for good. */
const abandonedMillis = 5000

/** A promise cannot be stopped, so its request keeps its place. Otherwise clients that hang up could pile up lookups. */
const awaited = <A>(promise: Promise<A>): Effect.Effect<A, unknown> => {
  const result = Effect.tryPromise({ try: () => promise, catch: (error) => error })
  return Effect.onInterrupt(result, () => Effect.ignore(Effect.timeout(result, abandonedMillis)))
}

const asEffect = <R>(verified: Verified<R>): Effect.Effect<Identity | null | undefined, unknown, R> => {
  if (Effect.isEffect(verified)) return verified
  return Predicate.isPromiseLike(verified)
    ? awaited(Promise.resolve(verified))
    : Effect.succeed(verified as Identity | null | undefined)
}

export const credentialsFrom = <R>(
  verified: Verified<R>,
  implies: Implies | undefined,
  refusal: () => Unauthorized | TokenRefused
): Effect.Effect<Credentials, unknown, R> =>
  Effect.flatMap(asEffect(verified), (identity) => {
    if (!identity) return Effect.fail(refusal())
    if (Effect.isEffect(identity)) {
      throw new Mistake(
        "A verifier's result is an Effect that nothing runs; return it from a function that is not async"
      )
    }
    if (!identity.caller) throw new Mistake("A token verifier must name the `caller`")
    const granted = typeof identity.scopes === "string" ? scopesIn(identity.scopes) : identity.scopes
    return Effect.succeed({ ...identity, caller: callerOf(identity.caller), scopes: widen(granted, implies) })
  })

/** In plain JavaScript, a caller is often a row's numeric id. An object would be a new caller on every request. */
export const callerOf = (given: unknown): string => {
  if (typeof given === "string" || typeof given === "number" || typeof given === "bigint") return String(given)
  throw new Mistake(`A caller must be a string, not ${typeOf(given)}`)
}
