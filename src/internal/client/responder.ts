/** Answers the server's requests, and keeps those that are open within a bound. Every `id` is JSON text. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { codes, Overloaded } from "../../Errors.ts"
import { KiB } from "../base/bounds.ts"
import type { JsonObject } from "../base/json.ts"
import { memoryFull } from "../limits/memory.ts"
import type { Lease } from "../limits/pool.ts"
import { exactly } from "../protocol/source.ts"
import { RpcError } from "./errors.ts"
import type { ClientLimits } from "./limits.ts"
import type { Send } from "./transport.ts"

/** Starts work at once, which ends with the connection's scope at the latest. */
export type Fork = (work: Effect.Effect<void>) => void

/** An empty lease, and what the parsed request takes. */
interface Charge {
  readonly lease: Lease
  readonly price: number
}

/** The fibers that wait for an answer. */
const questionBytes = 8 * KiB

export class Responder {
  readonly #send: Send
  readonly #fork: Fork
  readonly #limits: ClientLimits
  /** A request is open until its response has been sent, so a server that does not read cannot pile responses up. */
  readonly #open = new Map<string, Deferred.Deferred<void>>()
  #unsentRefusals = 0

  constructor(send: Send, fork: Fork, limits: ClientLimits) {
    this.#send = send
    this.#fork = fork
    this.#limits = limits
  }

  /** False if the request gets no response, because its id is in use or there is no room even for a refusal. */
  answer(
    id: string,
    answer: Effect.Effect<JsonObject, RpcError>,
    { lease, price }: Charge,
    fork: Fork = this.#fork
  ): boolean {
    if (this.#open.has(id)) return false
    const { maxQuestions } = this.#limits
    const isCrowded = this.#open.size >= maxQuestions
    if (isCrowded || !lease.resize(price + questionBytes)) {
      const reason = `too many requests wait for the client (${maxQuestions})`
      const { message } = isCrowded ? new Overloaded({ reason }) : memoryFull()
      return this.refuse(id, new RpcError({ code: codes.Overloaded, message }))
    }
    const withdrawn = Deferred.makeUnsafe<void>()
    this.#open.set(id, withdrawn)
    const close = Effect.sync(() => {
      this.#open.delete(id)
      lease.release()
    })
    fork(Effect.ensuring(Effect.raceFirst(this.#respond(id, answer), Deferred.await(withdrawn)), close))
    return true
  }

  /** False if there is no room for the refusal. */
  refuse(id: string, error: RpcError): boolean {
    if (this.#unsentRefusals >= this.#limits.maxUnsentMessages) return false
    this.#unsentRefusals++
    const sent = Effect.sync(() => this.#unsentRefusals--)
    this.#fork(Effect.ensuring(this.#respond(id, Effect.fail(error)), sent))
    return true
  }

  /** Interrupts the work on a request, which then gets no response. False if it is not open. */
  withdraw(id: string): boolean {
    const withdrawn = this.#open.get(id)
    if (withdrawn !== undefined) Deferred.doneUnsafe(withdrawn, Effect.void)
    return withdrawn !== undefined
  }

  withdrawAll(): void {
    for (const id of this.#open.keys()) this.withdraw(id)
  }

  #respond(id: string, answer: Effect.Effect<JsonObject, RpcError>): Effect.Effect<void> {
    return answer.pipe(
      Effect.match({
        onSuccess: (result) => ({ result }),
        onFailure: ({ code, message, data }) => ({ error: { code, message, data } })
      }),
      Effect.flatMap((outcome) => this.#send({ jsonrpc: "2.0", id: exactly(id) ?? JSON.parse(id), ...outcome })),
      Effect.ignore
    )
  }
}
