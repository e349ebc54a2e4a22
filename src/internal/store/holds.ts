/** Reaches a call that is held on another node. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { Overloaded } from "../../Errors.ts"
import { KiB, MiB } from "../base/bounds.ts"
import { ForwardedError } from "../base/errors.ts"
import { isObject, type JsonObject, toJson } from "../base/json.ts"
import { cancelLater, digest, inBackground, later } from "../base/platform.ts"
import { type Audience, type Holds, lostHold, type Reached, type Resume } from "../dispatch/holds.ts"
import type { Result } from "../protocol/messages.ts"
import { newest } from "../protocol/revision.ts"
import { exactly } from "../protocol/source.ts"
import { codeOf, dataOf, messageOf } from "../protocol/wire.ts"
import { type Account, accountOf, Unsent } from "./cluster.ts"
import type { Relay } from "./relay.ts"

/** The name is part of format 1, in which only a gateway held calls. */
const topic = "gateway"

/** While a call runs for another node, each of the two says so this often, and gives up after a longer silence. */
const pulseMillis = 1000
const silenceMillis = 5000
/** Progress and log messages of one call that the bus has not yet taken. Further ones are dropped. */
const maxUnsent = 16
/**
 * The outcomes that are on their way at one time. Many more would leave no room for the pulses, and Redis drops a subscriber
 * that is 32 MiB behind.
 */
const windowBytes = 4 * MiB
const retryMillis = 250

const Text = Schema.String
const Json = Schema.declare<JsonObject>(isObject)
const Failure = Schema.Struct({ code: Schema.Finite, message: Text, data: Schema.optional(Schema.Unknown) })
const Encoded = Schema.declare<Result>((value): value is Result => isObject(value) && typeof value.members === "string")
const ofType = <const Type extends string, const Fields extends Schema.Struct.Fields>(type: Type, fields: Fields) =>
  Schema.Struct({ v: Schema.Literal(1), type: Schema.Literal(type), ...fields })

/** Format 1. A `ticket` names one request of the client, and what cannot be read is passed over. */
const Message = Schema.Union([
  ofType("resume", { ticket: Text, hold: Text, responses: Json, account: Text }),
  ofType("alive", { ticket: Text }),
  ofType("cancel", { ticket: Text }),
  ofType("told", { ticket: Text, method: Text, params: Json }),
  ofType("outcome", {
    ticket: Text,
    outcome: Schema.Union([
      Schema.Struct({ encoded: Encoded }),
      Schema.Struct({ result: Json }),
      Schema.Struct({ error: Failure }),
      Schema.Struct({ inputRequests: Json, hold: Text })
    ])
  })
])
type Message = typeof Message.Type
const parse = Option.liftThrowable((text: string): unknown => {
  const value: unknown = JSON.parse(text)
  return exactly(text) ?? value
})
const read = (text: string): Option.Option<Message> => Option.flatMap(parse(text), Schema.decodeUnknownOption(Message))

type OutcomeMessage = (Message & { readonly type: "outcome" })["outcome"]

const outcomeOf = (reached: Reached): OutcomeMessage => {
  if (!("error" in reached)) return reached
  const { error } = reached
  return { error: { code: codeOf(error, newest), message: messageOf(error), data: dataOf(error) } }
}

const reachedIn = (outcome: OutcomeMessage): Effect.Success<ReturnType<Resume>> =>
  "error" in outcome ? { error: new ForwardedError(outcome.error) } : outcome

/** None takes the whole window, or a trickle of small ones would keep it waiting. */
const shareOfWindow = (reached: Reached): number =>
  Math.min(windowBytes * 0.75, 16 * KiB + ("encoded" in reached ? reached.encoded.bytes : 0))

const logLoss = Effect.logWarning(
  "The result of a held call is lost: it could not be sent to the node that has its client"
)

export class HoldBus {
  readonly #holds: Holds
  readonly #relay: Relay
  readonly #services: Context.Context<never>
  readonly #maxToldBytes: number
  /** By ticket, the exchanges that this node is one end of. */
  readonly #exchanges = new Map<string, (message: Message) => void>()
  readonly #sending = new Set<Fiber.Fiber<void>>()
  readonly #window = Semaphore.makeUnsafe(windowBytes)

  constructor(holds: Holds, relay: Relay, services: Context.Context<never>, maxToldBytes: number) {
    this.#holds = holds
    this.#relay = relay
    this.#services = services
    this.#maxToldBytes = maxToldBytes
    relay.on("topic", (event) => event.topic === topic && this.#hear(event.message))
  }

  /** Waits for what is being sent, and gives up what is left after `millis`. */
  flush(millis: number): Effect.Effect<void> {
    return Effect.suspend(() =>
      Effect.timeoutOption(Effect.interruptible(Fiber.awaitAll([...this.#sending])), millis)
    ).pipe(Effect.andThen(() => Fiber.interruptAll([...this.#sending])))
  }

  #hear(text: string): void {
    const message = Option.getOrUndefined(read(text))
    if (message === undefined) return
    if (message.type !== "resume") this.#exchanges.get(message.ticket)?.(message)
    else if (this.#holds.isLocal(message.hold) && !this.#exchanges.has(message.ticket)) this.#serve(message)
  }

  readonly resume: Resume = (hold, responses, caller, audience) => {
    const account = accountOf(caller === undefined ? undefined : digest(caller))
    return Effect.callback((done) => {
      const ticket = crypto.randomUUID()
      const close = this.#open(ticket, account, (message) => {
        if (message?.type === "told") return audience(message)
        close()
        done(Effect.succeed(message?.type === "outcome" ? reachedIn(message.outcome) : lostHold()))
      })
      const failed = (error: Overloaded): void => {
        // After any other failure the answers may have arrived, so the client must not be told that nothing has happened.
        if (!(error instanceof Unsent)) return
        close()
        done(Effect.succeed({ error }))
      }
      const sent = this.#publish({ v: 1, type: "resume", ticket, hold, responses, account }, account)
      this.#fork(Effect.catch(sent, (error) => Effect.sync(() => failed(error))))
      return Effect.sync(() => {
        close()
        this.#send({ v: 1, type: "cancel", ticket }, account)
      })
    })
  }

  #serve({ ticket, hold, responses, account }: Message & { readonly type: "resume" }): void {
    let unsent = 0
    const audience: Audience = ({ method, params }) => {
      if (unsent >= maxUnsent || JSON.stringify(params).length > this.#maxToldBytes) return
      unsent++
      this.#send({ v: 1, type: "told", ticket, method, params }, account).addObserver(() => unsent--)
    }
    let delivery: Fiber.Fiber<void> | undefined
    let isWanted = true
    const close = this.#open(ticket, account, (message) => {
      close()
      isWanted = delivery !== undefined && message === undefined
      if (delivery === undefined) cancel()
      else delivery.interruptUnsafe()
    })
    const reach = (reached: Reached): Promise<void> | void => {
      if (!isWanted) return
      const sent = Effect.onInterrupt(this.#deliver(ticket, reached, account), () => (isWanted ? logLoss : Effect.void))
      const fiber = (delivery = this.#fork(sent))
      return new Promise<unknown>((resolve) => fiber.addObserver(resolve)).then(close)
    }
    const cancel = this.#holds.attend(hold, responses, { audience, reach })
  }

  /** Tries until the bus takes it. The other node heeds only the first copy that it gets. */
  #deliver(ticket: string, reached: Reached, account: Account): Effect.Effect<void> {
    const attempt = Effect.suspend(() => {
      // Questions are counted with their hold, so they must not outlast it.
      if ("hold" in reached && !this.#holds.has(reached.hold)) reached = lostHold()
      return this.#publish({ v: 1, type: "outcome", ticket, outcome: outcomeOf(reached) }, account)
    })
    const paced = this.#window.withPermits(shareOfWindow(reached))(attempt)
    return Effect.ignore(Effect.retry(paced, Schedule.spaced(retryMillis)))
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
    return this.#fork(Effect.ignore(this.#publish(message, account)))
  }

  #publish(message: Message, account: Account): Effect.Effect<void, Overloaded> {
    return this.#relay.publish({ type: "topic", topic, message: toJson(message) }, account)
  }

  #fork(sending: Effect.Effect<void>): Fiber.Fiber<void> {
    const fiber = Effect.runForkWith(this.#services)(sending)
    this.#sending.add(fiber)
    fiber.addObserver(() => this.#sending.delete(fiber))
    return fiber
  }
}
