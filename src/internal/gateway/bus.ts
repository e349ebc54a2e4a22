/** Reaches a call that is held on another node, and tells other nodes of a client's roots. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isObject, type JsonObject, toJson } from "../base/json.ts"
import { cancelLater, digest, inBackground, later } from "../base/platform.ts"
import { type Account, accountOf } from "../cluster/cluster.ts"
import { ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { exactly } from "../protocol/source.ts"
import type { ServerCore } from "../server/core.ts"
import type { Audience, Holds } from "./holds.ts"
import { lostHold, type Outcome } from "./outcome.ts"

export const topic = "gateway"

/** While a call runs for another node, each of the two says so this often, and gives up after a longer silence. */
const pulseMillis = 1000
const silenceMillis = 5000
/** Progress and log messages of one call that the bus has not yet taken. Further ones are dropped. */
const maxUnsent = 16

const Text = Schema.String
const Json = Schema.declare<JsonObject>(isObject)
const Failure = Schema.Struct({ code: Schema.Finite, message: Text, data: Schema.optional(Schema.Unknown) })
const messageOf = <const Type extends string, const Fields extends Schema.Struct.Fields>(type: Type, fields: Fields) =>
  Schema.Struct({ v: Schema.Literal(1), type: Schema.Literal(type), ...fields })

/** Format 1. A `ticket` names one request of the client, and what cannot be read is passed over. */
const Message = Schema.Union([
  messageOf("resume", { ticket: Text, hold: Text, responses: Json, account: Text }),
  messageOf("alive", { ticket: Text }),
  messageOf("cancel", { ticket: Text }),
  messageOf("told", { ticket: Text, method: Text, params: Json }),
  messageOf("outcome", {
    ticket: Text,
    outcome: Schema.Union([
      Schema.Struct({ result: Json }),
      Schema.Struct({ error: Failure }),
      Schema.Struct({ inputRequests: Json, hold: Text })
    ])
  }),
  messageOf("roots", { session: Text })
])
type Message = typeof Message.Type
const parse = Option.liftThrowable((text: string): unknown => {
  const value: unknown = JSON.parse(text)
  return exactly(text) ?? value
})
const read = (text: string): Option.Option<Message> => Option.flatMap(parse(text), Schema.decodeUnknownOption(Message))

export class GatewayBus {
  readonly #core: ServerCore
  readonly #holds: Holds
  readonly #onRoots: (session: string) => void
  /** By ticket, the exchanges that this node is one end of. */
  readonly #exchanges = new Map<string, (message: Message) => void>()

  constructor(holds: Holds, onRoots: (session: string) => void) {
    this.#core = holds.core
    this.#holds = holds
    this.#onRoots = onRoots
  }

  hear(text: string): void {
    const message = Option.getOrUndefined(read(text))
    if (message === undefined) return
    if (message.type === "roots") this.#onRoots(message.session)
    else if (message.type !== "resume") this.#exchanges.get(message.ticket)?.(message)
    else if (this.#holds.isLocal(message.hold) && !this.#exchanges.has(message.ticket)) this.#serve(message)
  }

  rootsChanged(session: string, account: Account): void {
    this.#send({ v: 1, type: "roots", session }, account)
  }

  /** Goes on with a held call, on whichever node has it. */
  resume(hold: string, responses: JsonObject, caller: string | undefined, audience: Audience): Effect.Effect<Outcome> {
    if (this.#holds.isLocal(hold) || this.#core.catalog.hub.relay === undefined) {
      return this.#holds.resume(hold, responses, audience)
    }
    const account = accountOf(caller === undefined ? undefined : digest(caller))
    return Effect.callback<Outcome>((done) => {
      const ticket = crypto.randomUUID()
      const close = this.#open(ticket, account, (message) => {
        if (message?.type === "told") return audience(message)
        close()
        done(Effect.succeed(message?.type === "outcome" ? message.outcome : lostHold))
      })
      this.#send({ v: 1, type: "resume", ticket, hold, responses, account }, account)
      return Effect.sync(() => {
        close()
        this.#send({ v: 1, type: "cancel", ticket }, account)
      })
    })
  }

  #serve({ ticket, hold, responses, account }: Message & { readonly type: "resume" }): void {
    let unsent = 0
    const audience: Audience = ({ method, params }) => {
      if (unsent >= maxUnsent || JSON.stringify(params).length > ordinaryFrameBytes(this.#core.limits)) return
      unsent++
      this.#send({ v: 1, type: "told", ticket, method, params }, account).addObserver(() => unsent--)
    }
    const close = this.#open(ticket, account, () => fiber.interruptUnsafe())
    const fiber: Fiber.Fiber<Outcome> = Effect.runForkWith(this.#core.services)(
      this.#holds.resume(hold, responses, audience)
    )
    fiber.addObserver((exit) => {
      close()
      if (exit._tag === "Success") this.#send({ v: 1, type: "outcome", ticket, outcome: exit.value }, account)
    })
  }

  /** `hear` gets nothing if the other end has fallen silent. This gives the function that ends the exchange. */
  #open(ticket: string, account: Account, hear: (message: Message | undefined) => void): () => void {
    let heardAt = performance.now()
    const pulse = (): void => {
      if (performance.now() - heardAt > silenceMillis) return hear(undefined)
      timer = inBackground(later(pulse, pulseMillis))
      this.#send({ v: 1, type: "alive", ticket }, account)
    }
    let timer = inBackground(later(pulse, pulseMillis))
    this.#exchanges.set(ticket, (message) => {
      heardAt = performance.now()
      if (message.type !== "alive") hear(message)
    })
    return () => {
      cancelLater(timer)
      this.#exchanges.delete(ticket)
    }
  }

  #send(message: Message, account: Account): Fiber.Fiber<void> {
    const { catalog, services } = this.#core
    const sent = catalog.hub.relay?.({ type: "topic", topic, message: toJson(message) }, account)
    return Effect.runForkWith(services)(sent ?? Effect.void)
  }
}
