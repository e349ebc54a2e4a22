/** When a request's access token or API key stops being good. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Credentials } from "./contract.ts"

export const revoked: unique symbol = Symbol("revoked")

/** Credentials from a table that can change. The Effect completes when they are taken out of it. */
export interface Revocable {
  readonly [revoked]?: Effect.Effect<void>
}

export const revocationOf = (auth: Credentials | undefined): Effect.Effect<void> =>
  (auth as Revocable | undefined)?.[revoked] ?? Effect.never

/** Completes when the token expires, which a JWT says in its `exp` claim, or when the key is revoked. */
export const expiryOf = (auth: Credentials | undefined): Effect.Effect<void> => {
  const seconds = auth?.claims?.exp
  return typeof seconds === "number"
    ? Effect.flatMap(Clock.currentTimeMillis, (now) => Effect.sleep(Math.max(0, 1000 * seconds - now)))
    : revocationOf(auth)
}
