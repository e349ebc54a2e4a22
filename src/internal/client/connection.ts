/**
 * The client's end of JSON-RPC, over any transport. It keeps no queue: each message goes to a handler as it arrives.
 * Nothing here uses the clock, so a deadline is the caller's to set, and a test may hold the clock still.
 */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { codes } from "../../Errors.ts"
import { KiB } from "../base/bounds.ts"
import { isSuccess } from "../base/eager.ts"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { captureContext, toUtf8 } from "../base/platform.ts"
import { TransientMap } from "../base/transient.ts"
import { memoryFull } from "../limits/memory.ts"
import { type Holder, type Lease, Pool } from "../limits/pool.ts"
import { type Frame, type Refusal, refusal } from "../protocol/messages.ts"
import { parsedBytes } from "../protocol/price.ts"
import { metaKeys } from "../protocol/revision.ts"
import { Scanner } from "../protocol/scanner.ts"
import { type ClientError, Disconnected, knowing, noRoom, RpcError } from "./errors.ts"
import { type Incoming, makeReader, type Notification, type Read, type ServerRequest } from "./incoming.ts"
import type { ClientLimits } from "./limits.ts"
import { type Fork, Responder } from "./responder.ts"
import type { Behalf, OnReply, Send, Transport } from "./transport.ts"

type OnRequest = (request: ServerRequest) => Effect.Effect<JsonObject, RpcError>

/** Where what the server sends is charged. `holder` pays for whatever belongs to no request. */
export interface Budget {
  readonly memory: Pool
  readonly holder: Holder
}

/** For the messages that belong to no request. The handlers that give no `Effect` must not throw. */
export interface ConnectionOptions {
  readonly limits: ClientLimits
  /** Without it, only the limits bound what is held. */
  readonly budget?: Budget | undefined
  readonly onNotification: (notification: Notification) => void
  /** Without it, every such request but `ping` is refused. */
  readonly onRequest?: OnRequest | undefined
  /** Hears of each frame that is dropped, such as junk or a reply to an unknown id. `text` is whole and unescaped. */
  readonly onDropped?: ((problem: string, text: string | undefined) => void) | undefined
}

/** For the messages that belong to one request. */
export interface RequestHandlers {
  /** Its holder pays for the reply as it arrives. The parsed reply is then added to it, for the caller to release. */
  readonly lease?: Lease | undefined
  readonly behalf?: Behalf | undefined
  /** Asks for progress, under a token of the connection's own that replaces any in `_meta`. */
  readonly onProgress?: ((notification: Notification) => void) | undefined
  /** Without it, they go to the connection's handler. */
  readonly onNotification?: ((notification: Notification) => void) | undefined
  /** Runs with the caller's services until the request is over, and a defect fails the request. */
  readonly onRequest?: OnRequest | undefined
  /** Hears that the server has replied after the request was cancelled, if that is among the latest to be cancelled. */
  readonly onLateReply?: (() => void) | undefined
}

interface Pending {
  readonly method: string
  readonly handlers: RequestHandlers
  readonly reply: Deferred.Deferred<JsonObject, ClientError>
  /** Completes after the cancel, if there is one, so that the server stops before it hears of its questions. */
  readonly over: Deferred.Deferred<void>
  readonly fork: Fork
}

/** A message that costs no more is parsed however full the memory is, since a cancel must not be lost. */
const slightBytes = 16 * KiB

const unawaited = "No request waits for this reply"
const unhandled = (): RpcError => new RpcError({ code: codes.MethodNotFound, message: "Method not found" })
const internal = (message: string): RpcError => new RpcError({ code: codes.Internal, message })
const tooLate = (): RpcError => internal("The request that this belongs to is over")

/** The specification forbids a client to cancel its handshake, and an older server expects nothing else before it. */
const isOpening = (method: string): boolean => method === "initialize" || method === "server/discover"

/** Finds the id of a frame that there is no room to parse, so that only its own request fails. */
const unparsed = ({ text }: Frame): Refusal => {
  const scanner = new Scanner()
  scanner.feed(toUtf8(text))
  return refusal(memoryFull(), scanner.id, undefined, scanner.kind)
}

/** Work starts with these services, and in the async context of this call rather than that of the transport. */
const forkWith = (services: Context.Context<never>, scope: Scope.Scope): Fork => {
  const context = captureContext()
  return (work) => context.runInAsyncScope(() => void Fiber.runIn(Effect.runForkWith(services)(work), scope))
}

export class ClientConnection {
  readonly options: ConnectionOptions
  readonly #budget: Budget
  readonly #scope: Scope.Scope
  readonly #fork: Fork
  readonly #read: Read
  readonly #responder: Responder
  /** By the JSON text of the request's id. */
  readonly #pending = new TransientMap<string, Pending>()
  /** The `onLateReply` of cancelled requests, by id and oldest first. */
  readonly #cancelledCalls = new Map<string, () => void>()
  readonly #opened = Deferred.makeUnsafe<Send>()
  readonly #ending = Deferred.makeUnsafe<Disconnected>()
  #transport: Send | undefined
  #ended: Disconnected | undefined
  #ids = 0
  #unsentCancels = 0

  /** Completes when the connection takes no new request: it is retired, the transport has ended, or the scope has closed. */
  readonly ended: Effect.Effect<Disconnected> = Deferred.await(this.#ending)

  get hasEnded(): boolean {
    return Deferred.isDoneUnsafe(this.#ending)
  }

  /** Whether requests that it had taken before it ended can still be answered. */
  get isRetired(): boolean {
    return this.hasEnded && this.#ended === undefined
  }

  static open<E>(transport: Transport<E>, options: ConnectionOptions): Effect.Effect<ClientConnection, E, Scope.Scope> {
    return Effect.gen(function* () {
      const connection = new ClientConnection(options, yield* Effect.context<never>(), yield* Effect.scope)
      yield* Effect.addFinalizer(() => Effect.sync(() => connection.#end()))
      const send = yield* transport({
        receive: (frame, requestId, onReply) => connection.#receive(frame, requestId, onReply),
        lease: (requestId) => connection.#lease(requestId),
        retire: (why) => connection.retire(why),
        end: (cause) => connection.#end(cause)
      })
      connection.#transport = send
      yield* Deferred.succeed(connection.#opened, send)
      return connection
    })
  }

  private constructor(options: ConnectionOptions, services: Context.Context<never>, scope: Scope.Scope) {
    this.options = options
    this.#budget = options.budget ?? { memory: new Pool(Infinity), holder: undefined }
    this.#scope = scope
    this.#fork = forkWith(services, scope)
    this.#read = makeReader(options.limits)
    this.#responder = new Responder(this.#send, this.#fork, options.limits)
  }

  /** Has its owner open another for new requests. */
  retire(why: Disconnected): void {
    Deferred.doneUnsafe(this.#ending, Effect.succeed(why))
  }

  notify(method: string, params?: JsonObject): Effect.Effect<void, ClientError> {
    return this.#send({ jsonrpc: "2.0", method, params })
  }

  /** One request and its reply. Interrupting it cancels it. */
  request(method: string, params: JsonObject, handlers: RequestHandlers = {}): Effect.Effect<JsonObject, ClientError> {
    return Effect.contextWith((services: Context.Context<never>) => {
      if (this.#ended !== undefined) return Effect.fail(knowing(this.#ended, { didNotRun: true }))
      const id = ++this.#ids
      const fork = handlers.onRequest === undefined ? this.#fork : forkWith(services, this.#scope)
      const pending: Pending = { method, handlers, reply: Deferred.makeUnsafe(), over: Deferred.makeUnsafe(), fork }
      const exchange = Effect.suspend(() => {
        this.#pending.add(String(id), pending)
        const progress = handlers.onProgress && { _meta: { ...objectOrEmpty(params._meta), progressToken: id } }
        const send = this.#transport ?? this.#send
        const message = { jsonrpc: "2.0", id, method, params: progress ? { ...params, ...progress } : params }
        const sending = send(message, handlers.behalf)
        const reply = Deferred.await(pending.reply)
        // A race costs two fibers, and a pipe with room has taken the message already.
        return isSuccess(sending) ? reply : Effect.raceFirst(reply, Effect.andThen(sending, Effect.never))
      })
      const finish = Effect.suspend(() => {
        if (this.#pending.delete(String(id)) && !isOpening(method)) this.#cancel(id, handlers)
        return Deferred.succeed(pending.over, undefined)
      })
      return Effect.ensuring(exchange, finish)
    })
  }

  /** A server may speak before its transport has finished opening, and the response then waits. */
  readonly #send: Send = (message, behalf) =>
    Effect.flatMap(Deferred.await(this.#opened), (send) =>
      this.#ended === undefined ? send(message, behalf) : Effect.fail(this.#ended)
    )

  /** This is sent in the background, so that a server which does not read cannot hold up an interruption. */
  #cancel(requestId: number, { onLateReply }: RequestHandlers): void {
    const { maxUnsentMessages } = this.options.limits
    const late = this.#cancelledCalls
    if (onLateReply !== undefined && late.set(String(requestId), onLateReply).size > maxUnsentMessages) {
      late.delete(late.keys().next().value!)
    }
    if (this.#unsentCancels >= maxUnsentMessages) return
    this.#unsentCancels++
    const sent = Effect.sync(() => this.#unsentCancels--)
    this.#fork(Effect.ensuring(Effect.ignore(this.notify("notifications/cancelled", { requestId })), sent))
  }

  #lease(requestId: string | undefined): Lease {
    const { holder } = this.#pending.get(requestId ?? "")?.handlers.lease ?? this.#budget
    return this.#budget.memory.lease(holder)
  }

  #receive(given: Frame | Refusal, requestId: string | undefined, onReply: OnReply | undefined): void {
    if (this.#ended !== undefined) return
    const price = given._tag === "Frame" ? parsedBytes(given.text, given.bytes) : 0
    const hasRoom = given._tag === "Refusal" || price <= slightBytes || this.#lease(requestId).makeRoom(price)
    const frame = hasRoom ? given : unparsed(given)
    let problem: string | undefined
    for (const message of this.#read(frame)) problem = this.#route(message, price, requestId, onReply) ?? problem
    if (problem !== undefined) this.options.onDropped?.(problem, frame._tag === "Frame" ? frame.text : undefined)
  }

  /** Gives the reason, if the message is dropped. A notification is done with on return, and so takes no lease. */
  #route(
    message: Incoming,
    price: number,
    requestId: string | undefined,
    onReply: OnReply | undefined
  ): string | undefined {
    switch (message._tag) {
      case "Reply": {
        const { id = requestId } = message
        // What comes in response to one request must not settle another, which may be somebody else's.
        if (id === undefined || id !== (requestId ?? id)) return unawaited
        const pending = this.#pending.get(id)
        const lease = pending?.handlers.lease
        const outcome = lease?.resize(lease.amount + price) === false ? Effect.fail(noRoom()) : message.outcome
        if (pending !== undefined) onReply?.(isSuccess(outcome) ? outcome.value : undefined)
        return this.#settle(id, outcome) || this.#heardLate(id) ? undefined : unawaited
      }
      case "Request":
        return this.#answer(message.id, message.request, price, requestId)
          ? undefined
          : "The request's id is in use, or the server is not reading its responses"
      case "BadRequest":
        return this.#responder.refuse(message.id, message.error) ? undefined : message.error.message
      case "Notification":
        if (message.notification.method === "notifications/cancelled") this.#cancelled(message.cancels)
        else this.#handlerOf(message.notification, requestId)(message.notification)
        return undefined
      case "Junk":
        return message.problem
    }
  }

  #handlerOf({ method, params }: Notification, requestId: string | undefined): (notification: Notification) => void {
    const handlersOf = (id: unknown): RequestHandlers | undefined =>
      this.#pending.get(requestId ?? (typeof id === "number" ? String(id) : ""))?.handlers
    const handler =
      method === "notifications/progress"
        ? handlersOf(params.progressToken)?.onProgress
        : handlersOf(objectOrEmpty(params._meta)[metaKeys.subscription])?.onNotification
    return handler ?? this.options.onNotification
  }

  /** A server cancels its own requests, and from 2026-07-28, a listen that it ends. */
  #cancelled(id: string | undefined): void {
    if (id === undefined || this.#responder.withdraw(id)) return
    if (this.#pending.get(id)?.method === "subscriptions/listen") this.#settle(id, Effect.succeed({}))
  }

  #answer(id: string, request: ServerRequest, price: number, requestId: string | undefined): boolean {
    const charge = { lease: this.#lease(requestId), price }
    if (request.method === "ping") return this.#responder.answer(id, Effect.succeed({}), charge)
    // A question that belongs to a request never reaches the connection's handler, which may serve somebody else.
    const pending = requestId === undefined ? undefined : this.#pending.get(requestId)
    if (requestId !== undefined && pending === undefined) return this.#responder.refuse(id, tooLate())
    const { onRequest } = pending?.handlers ?? this.options
    if (onRequest === undefined) return this.#responder.refuse(id, unhandled())

    const broke = (cause: Cause.Cause<RpcError>): Effect.Effect<never, RpcError> => {
      if (Cause.hasFails(cause)) return Effect.failCause(cause)
      return pending === undefined
        ? Effect.andThen(Effect.logError(cause), Effect.fail(internal("Internal error")))
        : Effect.andThen(Deferred.failCause(pending.reply, cause), Effect.never)
    }
    const answer = Effect.suspend(() => onRequest(request)).pipe(Effect.catchCause(broke))
    if (pending === undefined) return this.#responder.answer(id, answer, charge)
    const over = Effect.flatMap(Deferred.await(pending.over), () => Effect.fail(tooLate()))
    return this.#responder.answer(id, Effect.raceFirst(answer, over), charge, pending.fork)
  }

  #settle(id: string, outcome: Effect.Effect<JsonObject, ClientError>): boolean {
    const pending = this.#pending.get(id)
    this.#pending.delete(id)
    return pending !== undefined && Deferred.doneUnsafe(pending.reply, outcome)
  }

  #heardLate(id: string): boolean {
    this.#cancelledCalls.get(id)?.()
    return this.#cancelledCalls.delete(id)
  }

  #end(cause?: unknown): void {
    if (this.#ended !== undefined) return
    const ended = (this.#ended = cause instanceof Disconnected ? cause : new Disconnected({ cause }))
    this.#responder.withdrawAll()
    // What is known of the request that found the connection gone does not hold for the others.
    for (const id of this.#pending.keys()) this.#settle(id, Effect.fail(knowing(ended, { didNotRun: false })))
    this.retire(ended)
  }
}
