/** The calls in flight on one connection, which decide who may hear a message that names no call. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { codes } from "../../../Errors.ts"
import type { JsonObject } from "../../base/json.ts"
import { TransientSet } from "../../base/transient.ts"
import { BadReply, didNotRun, Disconnected, RpcError } from "../../client/errors.ts"
import type { Notification } from "../../client/incoming.ts"
import type { Question } from "../../client/session.ts"
import type { Peer } from "./peers.ts"

/** One call to an upstream, and the way back to its client. */
export interface Flight {
  readonly peer: Peer
  /** Opens when nothing more can reach the client through this call. */
  readonly over: Latch.Latch
  ask(question: Question): Effect.Effect<JsonObject, RpcError>
  /** False if the client is out of reach at the moment. */
  hear(notification: Notification): boolean
}

/** How long a cancelled call that the upstream has not answered still counts as in flight, as does one that ended beside another peer's. */
export const graceMillis = 10_000
/** How many cancelled calls are remembered. Past that, several clients are assumed to have calls until the grace has ended. */
export const maxCancelled = 1024

const unattributed = (): RpcError =>
  new RpcError({ code: codes.Internal, message: "The gateway cannot tell which of its clients this request is for" })

export class Traffic {
  /** Whether any call has been sent. */
  wasUsed = false
  readonly #flights = new TransientSet<Flight>()
  /** Oldest first. */
  readonly #cancelled = new Set<{ readonly peer: Peer; readonly until: number }>()
  readonly #asking = new WeakSet<Flight>()
  readonly #isShared: () => boolean
  /** The calls that were in flight as another peer's ended, each with the time until which a question may be that one's. */
  readonly #doubted = new WeakMap<Flight, number>()
  #crowdedUntil = 0
  #emptied: Latch.Latch | undefined
  /** Whether it has asked with no call to ask for, so that a later question may be for a call that has ended too. */
  #asksBetweenCalls = false

  /** `isShared` says whether more than one caller has ever used the upstream's process. */
  constructor(isShared: () => boolean) {
    this.#isShared = isShared
  }

  /** Counts `flight` while `request` runs, which is given what to call if it is answered after being cancelled. */
  track<A, E>(flight: Flight, request: (onLateReply: () => void) => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => {
      let forget: (() => void) | undefined
      this.wasUsed = true
      this.#flights.add(flight)
      return Effect.onExit(
        request(() => forget?.()),
        (exit) =>
          Effect.sync(() => {
            this.#flights.delete(flight)
            if (this.#isShared()) this.#doubtOthers(flight.peer)
            if (exit._tag === "Failure" && !isOver(exit.cause.reasons)) forget = this.#remember(flight.peer)
            if (this.isQuiet) this.#emptied?.openUnsafe()
          })
      )
    })
  }

  get isQuiet(): boolean {
    return this.#flights.size === 0
  }

  /** Completes when no call is in flight, on a connection that takes no new ones. */
  get quiet(): Effect.Effect<void> {
    return Effect.suspend(() => (this.isQuiet ? Effect.void : (this.#emptied ??= Latch.makeUnsafe()).await))
  }

  /** Whether there are calls in flight, and a question could be for more than one peer. */
  get isCrowded(): boolean {
    return !this.isQuiet && this.#carriers().length === 0
  }

  /** An upstream may log long after a call has ended, so the calls in flight do not show which caller a message is about. */
  hear(notification: Notification): boolean {
    return !this.#isShared() && this.#ofSolePeer().some((flight) => flight.hear(notification))
  }

  /** Any of the client's calls can carry a question. If that call ends first, the question was another's, and moves on. */
  ask(question: Question): Effect.Effect<readonly [answer: JsonObject, from: Peer], RpcError> {
    const through = (flights: ReadonlyArray<Flight>): ReturnType<Traffic["ask"]> => {
      const left = flights.filter((flight) => this.#flights.has(flight))
      const flight = left.find((each) => !this.#asking.has(each)) ?? left[0]
      if (flight === undefined) return Effect.fail(unattributed())
      this.#asking.add(flight)
      const others = left.filter((each) => each !== flight)
      return Effect.raceFirst(Effect.as(flight.over.await, undefined), flight.ask(question)).pipe(
        Effect.ensuring(Effect.sync(() => this.#asking.delete(flight))),
        Effect.flatMap((answer) =>
          answer === undefined ? through(others) : Effect.succeed([answer, flight.peer] as const)
        )
      )
    }
    if (this.wasUsed && this.isQuiet && question.method !== "roots/list") {
      this.#asksBetweenCalls ||= this.#prune() >= this.#crowdedUntil && this.#cancelled.size === 0
    }
    return through(this.#carriers())
  }

  #carriers(): ReadonlyArray<Flight> {
    return this.#asksBetweenCalls && this.#isShared() ? [] : this.#ofSolePeer()
  }

  /** The calls in flight, newest first, if they and the cancelled ones all belong to one peer. Otherwise none. */
  #ofSolePeer(): ReadonlyArray<Flight> {
    const flights = this.#flights.values()
    const [first] = flights
    if (first === undefined || this.#prune() < this.#crowdedUntil) return []
    for (const { peer } of flights) if (peer !== first.peer) return []
    for (const { peer } of this.#cancelled) if (peer !== first.peer) return []
    const now = performance.now()
    return flights.filter((flight) => (this.#doubted.get(flight) ?? 0) <= now).reverse()
  }

  #doubtOthers(peer: Peer): void {
    const until = performance.now() + graceMillis
    for (const flight of this.#flights.values()) if (flight.peer !== peer) this.#doubted.set(flight, until)
  }

  #remember(peer: Peer): () => void {
    const cancelled = { peer, until: this.#prune() + graceMillis }
    if (this.#cancelled.size < maxCancelled) this.#cancelled.add(cancelled)
    else this.#crowdedUntil = cancelled.until
    return () => void this.#cancelled.delete(cancelled)
  }

  /** Forgets the cancelled calls whose grace has ended, and gives the present time. */
  #prune(): number {
    const now = performance.now()
    for (const cancelled of this.#cancelled) {
      if (cancelled.until > now) break
      this.#cancelled.delete(cancelled)
    }
    return now
  }
}

/** After any other failure, such as a lost stream, the upstream may still be working on the call. */
const isOver = (reasons: ReadonlyArray<object>): boolean =>
  reasons.some((reason) => {
    const error = "error" in reason ? reason.error : undefined
    return error instanceof Disconnected ? didNotRun(error) : error instanceof RpcError || error instanceof BadReply
  })
