/** Lets a request in: finds out whose it is, and then draws on that caller's share of the server. */
import * as Effect from "effect/Effect"
import type { Overloaded } from "../../../Errors.ts"
import * as Eager from "../../base/eager.ts"
import { identify } from "../auth/identify.ts"
import { tokenRefused } from "../auth/refusal.ts"
import { buffersFull, smallBodyBytes } from "./pools/buffers.ts"
import { giveWayMillis } from "./pools/recheck.ts"
import { HttpRefusal } from "./respond.ts"
import type { HttpRequestContext } from "./state.ts"

/** In real time, as stalls are measured. A timer may fire a little early. */
const untilStallsGiveWay = Effect.callback<void>((resume) => {
  const timer = setTimeout(resume, giveWayMillis + 5, Effect.void)
  return Effect.sync(() => clearTimeout(timer))
})

/** A small body is paid for now, so that a greedy caller cannot take its room while it arrives. */
const pay = ({ charge, headers }: HttpRequestContext): Effect.Effect<void, Overloaded> =>
  charge.cover(Math.min(Number(headers["content-length"]) || 0, smallBodyBytes))
    ? Effect.void
    : Effect.fail(buffersFull())

const drawOnBuffers = (http: HttpRequestContext): Effect.Effect<void, Overloaded> => {
  const { buffers, lobby } = http.state.budget
  const { caller } = http
  http.charge.holder = caller
  if (!buffers.makeRoom(caller) || buffers.isOpenTo(caller)) return pay(http)
  return Effect.flatMap(lobby.hold(untilStallsGiveWay), () => {
    buffers.makeRoom(caller)
    return pay(http)
  })
}

/** The options `auth` and `caller` have had their chance to refuse. What the application says of the caller wins. */
const draw = (http: HttpRequestContext): Effect.Effect<void, Overloaded> => {
  const { caller, auth } = http.handover ?? {}
  if (caller !== undefined) {
    // One caller must not get the scopes and claims of another's token.
    http.auth = auth ?? (caller === http.caller ? http.auth : undefined)
    http.caller = caller
  }
  return Eager.flatMap(http.socket?.claim(http.caller) ?? Effect.void, () => drawOnBuffers(http))
}

export const admit = (http: HttpRequestContext): Effect.Effect<void, HttpRefusal | Overloaded> => {
  if (http.handover?.isRefused) return Effect.fail(HttpRefusal.of(tokenRefused("noCaller")))
  const { auth, caller } = http.state.settings
  if (auth === undefined && caller === undefined) return draw(http)
  return Effect.flatMap(http.state.budget.lobby.hold(identify(http)), () => draw(http))
}
