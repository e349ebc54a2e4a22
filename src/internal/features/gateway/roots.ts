/**
 * The roots of the one client that a connection serves. A server such as the filesystem's asks for them as it starts, when
 * there is no call to carry the question. It is told that there are none, and before the client's first call, that they
 * have changed.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { JsonObject } from "../../base/json.ts"
import type { RequestPort } from "../../server/call/request.ts"
import type { ClientConnection } from "../../client/connection.ts"
import type { Question } from "../../client/session.ts"
import type { Peer } from "./peers.ts"
import { prepare } from "./questions.ts"
import type { Traffic } from "./traffic.ts"

const none: JsonObject = { roots: [] }
const question = { method: "roots/list", params: {} }
const refetchMillis = 1000
/** A server takes up its new roots in its own time, and does not say when it has. */
const settleMillis = 100

export class Roots {
  /** Whether the upstream has been given any, which it may keep even when it is told that there are none. */
  wereGiven = false
  #answer = none
  /** Whose roots the upstream has. */
  #of: Peer | undefined
  #current = false
  #wanted = false
  /** Set while the upstream is being told of new roots. */
  #update: { readonly fetched: Latch.Latch; readonly done: Latch.Latch } | undefined

  answer(asked: Question, traffic: Traffic): Effect.Effect<JsonObject> {
    if (this.#update !== undefined) return Effect.as(this.#update.fetched.open, this.#answer)
    return Effect.match(traffic.ask(asked), {
      onSuccess: ([answer, peer]) => this.#learn(answer, peer),
      onFailure: () => {
        this.#wanted = true
        return this.#answer
      }
    })
  }

  changed(peer: unknown): void {
    if (peer !== this.#of) return
    this.#current = false
    this.#wanted = true
  }

  /** What has to come before a call, if anything. */
  before(port: RequestPort, peer: Peer, connection: ClientConnection): Effect.Effect<void> | undefined {
    const isKnown = (): boolean => this.#current && this.#of === peer
    if (!this.#wanted || !port.can.roots || !port.context.route.asks || isKnown()) return this.#update?.done.await
    return Effect.flatMap(prepare(question), (prepared) => port.ask("roots", prepared)).pipe(
      Effect.orElseSucceed(() => none),
      Effect.flatMap((answer) => {
        if (isKnown()) return this.#update?.done.await ?? Effect.void
        this.#learn(answer, peer)
        return this.#announce(connection)
      })
    )
  }

  #learn(answer: JsonObject, peer: Peer): JsonObject {
    this.wereGiven ||= Array.isArray(answer.roots) && answer.roots.length > 0
    this.#of = peer
    this.#current = true
    return (this.#answer = answer)
  }

  #announce(connection: ClientConnection): Effect.Effect<void> {
    const update = (this.#update = { fetched: Latch.makeUnsafe(), done: Latch.makeUnsafe() })
    const finish = Effect.sync(() => {
      if (this.#update === update) this.#update = undefined
      update.done.openUnsafe()
    })
    return connection
      .notify("notifications/roots/list_changed")
      .pipe(
        Effect.andThen(update.fetched.await),
        Effect.timeout(refetchMillis),
        Effect.andThen(Effect.sleep(settleMillis)),
        Effect.ignore,
        Effect.ensuring(finish)
      )
  }
}
