/** Applies `allow`: whether a user of the provider may come in, as which caller, and with which scopes at most. */
import * as Effect from "effect/Effect"
import { Unauthorized } from "../../../Errors.ts"
import { arrayOrEmpty } from "../../base/arrays.ts"
import { type JsonObject, quote } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import { credentialsFrom, type Identity } from "../../transport/auth/verifier.ts"
import { matcherFor, type Proven, provenIn } from "./addresses.ts"
import type { Allow, LoginOptions } from "./options.ts"

/** It runs under a login's lock, which must not run out. */
const allowMillis = 10_000

/** Gives nothing for a user who may not come in, and fails if `allow` does. */
export type Admit = (claims: JsonObject) => Effect.Effect<Credentials | undefined, unknown>

export const admissionOf = (options: LoginOptions, issuer: string): Admit => {
  const { provider, allow, scopes = [], implies, keys = {} } = options
  const matches = typeof allow === "function" ? undefined : matcherFor(allow)
  /** GitHub has several addresses for a user, and the one at work is seldom the first. */
  const allProven = (claims: JsonObject): ReadonlyArray<Proven> =>
    [claims.email, ...(provider.claims ? arrayOrEmpty(claims.verified_emails) : [])].flatMap(
      (email) => provenIn({ ...claims, email }, issuer) ?? []
    )
  const decide = (claims: JsonObject): ReturnType<Allow> => {
    const proven = allProven(claims)
    if (typeof allow === "function")
      return allow(structuredClone(claims), proven.find((each) => each.isOfDomain)?.address)
    const caller = proven.find(matches!)?.address
    return caller === undefined ? undefined : ({ caller, scopes, claims } satisfies Identity)
  }
  const ofKeys = new Set(Object.values(keys).map(({ caller }) => caller))
  return (claims) =>
    Effect.suspend(() => credentialsFrom<never>(decide(claims), implies, () => new Unauthorized())).pipe(
      Effect.timeout(allowMillis),
      Effect.flatMap(({ caller, scopes: allowed, claims: given }) => {
        if (ofKeys.has(caller))
          throw new Mistake(`allow gave the caller ${quote(caller)}, which is also the name of a key`)
        return Effect.succeed(
          scopes.every((scope) => allowed.includes(scope)) ? { caller, scopes: allowed, claims: given } : undefined
        )
      }),
      Effect.catchIf(
        (error) => error instanceof Unauthorized,
        () => Effect.undefined
      )
    )
}
