/** What is known of a request's access token. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Credentials } from "./contract.ts"

/** Completes when the token expires, which a JWT says in its `exp` claim. With no such claim, it never does. */
export const expiryOf = (auth: Credentials | undefined): Effect.Effect<void> => {
  const seconds = auth?.claims?.exp
  return typeof seconds === "number"
    ? Effect.flatMap(Clock.currentTimeMillis, (now) => Effect.sleep(Math.max(0, 1000 * seconds - now)))
    : Effect.never
}
