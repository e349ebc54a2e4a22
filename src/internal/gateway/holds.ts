/**
 * A 2026-07-28 client answers a question with a new request, while an older server waits for the answer within its call.
 * Between the two, that call is held here.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { codes, Overloaded } from "../../Errors.ts"
import { KiB, maxAsks, maxWaitingBytes, MiB } from "../base/bounds.ts"
import { encode, isObject, type JsonObject, own } from "../base/json.ts"
import { cancelLater, inBackground, later, longestTimerMillis } from "../base/platform.ts"
import { type Holder, Shares } from "../base/shares.ts"
import type { RequestPort } from "../call/request.ts"
import { type ClientError, RpcError } from "../client/errors.ts"
import type { Notification } from "../client/incoming.ts"
import type { Question } from "../client/session.ts"
import { Room } from "../dispatch/gate.ts"
import type { ClientInfo } from "../protocol/peer.ts"
import { exactly } from "../protocol/source.ts"
import type { ServerCore } from "../server/core.ts"
import { failureOf, lostHold, type Outcome } from "./outcome.ts"
import type { Peer } from "./peers.ts"
import { prepare, unanswered } from "./questions.ts"
import type { Flight } from "./traffic.ts"

/** The bytes that a hold is counted as, besides those of its request. */
const overheadBytes = 4 * KiB
/** The questions and results that wait in all holds, as JSON. */
const maxKeptBytes = 32 * MiB

/** Takes the progress and log messages of a call. */
export type Audience = (notification: Notification) => void

const full = (): RpcError =>
  new RpcError({
    code: codes.Overloaded,
    message: new Overloaded({ reason: `too many requests wait for the client (${maxAsks}, or 4 MiB)` }).message
  })

const dropped: Outcome = {
  error: {
    code: codes.Internal,
    message: "The request did run, but there was no room to keep its result. Do not repeat it"
  }
}

/** The held calls of one node. */
export class Holds {
  /** The prefix of each hold's id, by which other nodes know that it is not theirs. */
  readonly node: string = crypto.randomUUID()
  readonly core: ServerCore
  readonly kept: Shares = new Shares(maxKeptBytes)
  readonly #held = new Map<string, { readonly call: HeldCall; readonly release: () => void }>()
  readonly #requests = new Shares(maxWaitingBytes)
  readonly #rooms = new Map<Peer, Room>()

  constructor(core: ServerCore) {
    this.core = core
  }

  /** Gives an id that works once, unless there is no room. */
  hold(call: HeldCall): string | undefined {
    const { peer, holder, requestBytes } = call
    const room = this.#rooms.get(peer) ?? new Room(maxAsks, maxWaitingBytes)
    if (!room.fits(requestBytes) || !this.#requests.fits(holder, requestBytes + overheadBytes)) return undefined
    const count = (change: 1 | -1): void => {
      room.add(change * requestBytes, change)
      this.#requests.add(holder, change * (requestBytes + overheadBytes))
      if (room.count === 0) this.#rooms.delete(peer)
      else this.#rooms.set(peer, room)
    }
    const id = `${this.node}/${crypto.randomUUID()}`
    const timer = inBackground(later(() => this.cancel(id), Math.min(call.timeout, longestTimerMillis)))
    const release = (): void => {
      this.#held.delete(id)
      cancelLater(timer)
      count(-1)
      this.core.monitor.moved("asking", undefined)
    }
    count(1)
    this.core.monitor.moved(undefined, "asking")
    this.#held.set(id, { call, release })
    return id
  }

  isLocal(id: string): boolean {
    return id.startsWith(this.node)
  }

  /** Goes on with a held call, up to its next questions or its end. Interrupting this cancels the call. */
  resume(id: string, responses: JsonObject, audience: Audience): Effect.Effect<Outcome> {
    return Effect.suspend(() => this.#take(id)?.attend(audience, responses) ?? Effect.succeed(lostHold))
  }

  cancel(id: string): void {
    this.#take(id)?.end()
  }

  close(): void {
    for (const id of this.#held.keys()) this.cancel(id)
  }

  #take(id: string): HeldCall | undefined {
    const held = this.#held.get(id)
    held?.release()
    return held?.call
  }
}

/** A call that can outlive the request which began it. */
export class HeldCall implements Flight {
  readonly peer: Peer
  readonly over: Latch.Latch = Latch.makeUnsafe()
  readonly holder: Holder
  readonly requestBytes: number
  readonly timeout: number
  readonly #holds: Holds
  readonly #client: ClientInfo
  readonly #maxBytes: number
  readonly #onEnd: () => void
  readonly #open = new Map<
    string,
    { readonly text: string; readonly answer: Deferred.Deferred<JsonObject, RpcError> }
  >()
  readonly #changed = Latch.makeUnsafe()
  #questions = 0
  #audience: Audience | undefined
  #fiber: Fiber.Fiber<void> | undefined
  /** As text while it waits for the client, since parsed JSON takes up to 50 times the memory. */
  #outcome: Outcome | string | undefined
  #outcomeBytes = 0

  constructor(holds: Holds, { context, maxOutputBytes }: RequestPort, peer: Peer, onEnd: () => void) {
    this.#onEnd = onEnd
    this.peer = peer
    this.holder = context.sender.caller
    this.requestBytes = context.request.frame.bytes
    this.timeout = context.route.timeout ?? holds.core.limits.requestTimeout
    this.#holds = holds
    this.#client = context.request.peer
    this.#maxBytes = maxOutputBytes
  }

  /** Sends the request, which runs until it is answered or `end` is called. */
  start(request: Effect.Effect<JsonObject, ClientError>, audience: Audience): Effect.Effect<Outcome> {
    const sent = Effect.match(request, {
      onSuccess: (result) => this.#finish({ result }),
      onFailure: (error) => this.#finish({ error: failureOf(error) })
    })
    return Effect.suspend(() => {
      this.#audience = audience
      this.#fiber = Effect.runForkWith(this.#holds.core.services)(sent)
      return this.attend(audience, {})
    })
  }

  attend(audience: Audience, responses: JsonObject): Effect.Effect<Outcome> {
    this.#audience = audience
    for (const [key, { answer }] of this.#open) {
      const response = own(responses, key)
      if (isObject(response) && this.#open.delete(key)) Deferred.doneUnsafe(answer, Effect.succeed(response))
    }
    return Effect.onExit(this.#next(), (exit) =>
      Effect.sync(() => {
        this.#audience = undefined
        if (exit._tag === "Failure" || !("hold" in exit.value)) this.end()
      })
    )
  }

  end(): void {
    if (!this.over.openUnsafe()) return
    this.#holds.kept.add(this.holder, -this.#outcomeBytes)
    this.#fiber?.interruptUnsafe()
    this.#onEnd()
  }

  hear(notification: Notification): boolean {
    this.#audience?.(notification)
    return this.#audience !== undefined
  }

  ask(question: Question): Effect.Effect<JsonObject, RpcError> {
    const { kept } = this.#holds
    const worded = Effect.flatMap(prepare(question), (prepared) => Effect.mapError(prepared(this.#client), unanswered))
    return Effect.flatMap(worded, ({ method, params }) => {
      const { text, bytes } = encode({ method, params })
      if (bytes > this.#maxBytes)
        return Effect.fail(unanswered(new Error(`The request exceeds maxOutputBytes (${this.#maxBytes})`)))
      if (this.#open.size >= maxAsks || !kept.fits(this.holder, bytes)) return Effect.fail(full())
      const key = `question${++this.#questions}`
      const answer = Deferred.makeUnsafe<JsonObject, RpcError>()
      kept.add(this.holder, bytes)
      this.#open.set(key, { text, answer })
      this.#changed.openUnsafe()
      const close = Effect.sync(() => {
        this.#open.delete(key)
        kept.add(this.holder, -bytes)
      })
      return Effect.ensuring(Deferred.await(answer), close)
    })
  }

  #finish(outcome: Outcome): void {
    this.#outcome = this.#audience === undefined ? this.#keep(outcome) : outcome
    this.#changed.openUnsafe()
  }

  #keep(outcome: Outcome): Outcome | string {
    const { text, bytes } = encode(outcome)
    if (!this.#holds.kept.fits(this.holder, bytes)) return dropped
    this.#holds.kept.add(this.holder, (this.#outcomeBytes = bytes))
    return text
  }

  #next(): Effect.Effect<Outcome> {
    return Effect.suspend(() => {
      const outcome = this.#outcome
      if (outcome !== undefined)
        return Effect.succeed(
          typeof outcome === "string" ? ((exactly(outcome) ?? JSON.parse(outcome)) as Outcome) : outcome
        )
      this.#changed.closeUnsafe()
      const open = [...this.#open]
      const hold = open.length === 0 ? undefined : this.#holds.hold(this)
      if (hold !== undefined) {
        const inputRequests = Object.fromEntries(open.map(([key, { text }]) => [key, JSON.parse(text) as unknown]))
        return Effect.succeed({ inputRequests, hold })
      }
      this.#open.clear()
      for (const [, { answer }] of open) Deferred.doneUnsafe(answer, Effect.fail(full()))
      return Effect.andThen(this.#changed.await, this.#next())
    })
  }
}
