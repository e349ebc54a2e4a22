/** Lets a request in: finds out whose it is, and then draws on that caller's share of the server. */
import * as Effect from "effect/Effect"
import { Overloaded } from "../../../Errors.ts"
import * as Eager from "../../base/eager.ts"
import { unidentified } from "../../limits/pool.ts"
import { identify } from "../auth/identify.ts"
import { tokenRefused } from "../auth/refusal.ts"
import { Charge, smallBodyBytes } from "./budget.ts"
import { HttpRefusal } from "./respond.ts"
import type { HttpRequestContext } from "./state.ts"

/** A small body is paid for now, so that a greedy caller cannot take its room while it arrives. */
const pay = (http: HttpRequestContext): Effect.Effect<void, Overloaded> => {
  const { budget } = http.state
  http.charge = new Charge(budget, http.caller, http.requestBytes)
  return http.charge.cover(Math.min(Number(http.headers["content-length"]) || 0, smallBodyBytes))
    ? Effect.void
    : Effect.fail(budget.full())
}

/** The options `auth` and `caller` have had their chance to refuse. What the application says of the caller wins. */
const draw = (http: HttpRequestContext): Effect.Effect<void, Overloaded> => {
  const { caller, auth } = http.handover ?? {}
  if (caller !== undefined) {
    // One caller must not get the scopes and claims of another's token.
    http.auth = auth ?? (caller === http.caller ? http.auth : undefined)
    http.caller = caller
  }
  return Eager.flatMap(http.socket?.claim(http.caller) ?? Effect.void, () => pay(http))
}

/**
 * Fails when the request loses its place among those that are being identified. Nobody knows yet whose they are, so the
 * oldest is cut first, and tokens that are slow to check keep out none that is quick.
 */
const displacement = ({ state, requestBytes }: HttpRequestContext): Effect.Effect<never, Overloaded> =>
  Effect.callback((resume) => {
    const reason = "too many requests wait to be admitted (capacity.maxBufferedBytes or limits.memory)"
    const cut = (): void => resume(Effect.fail(new Overloaded({ reason })))
    const place = state.budget.unidentified.lease(unidentified, { cut })
    place.mark("idle")
    // Node reads the beginning of a body before it is wanted.
    if (!place.resize(1, requestBytes + smallBodyBytes)) cut()
    return Effect.sync(() => place.release())
  })

export const admit = (http: HttpRequestContext): Effect.Effect<void, HttpRefusal | Overloaded> => {
  if (http.handover?.isRefused) return Effect.fail(HttpRefusal.of(tokenRefused("noCaller")))
  const { auth, caller } = http.state.settings
  if (auth === undefined && caller === undefined) return draw(http)
  return Effect.flatMap(Effect.raceFirst(identify(http), displacement(http)), () => draw(http))
}
