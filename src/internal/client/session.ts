/** The client's side of each revision: a handshake or `_meta`, questions as requests or as rounds, and listening. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { encode, isAbsent, isObject, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import { digest } from "../base/platform.ts"
import type { Identity, LogLevel } from "../protocol/peer.ts"
import { isRevision, isStateless, metaKeys, type Revision } from "../protocol/revision.ts"
import type { ClientConnection, RequestHandlers } from "./connection.ts"
import { BadReply, type ClientError, Disconnected, knowing, type RpcError } from "./errors.ts"
import type { Notification, ServerRequest } from "./incoming.ts"

/** What the client says of itself. */
export interface SessionOptions {
  /** A handshake may settle on another. */
  readonly revision: Revision
  readonly clientInfo: Identity
  readonly capabilities: JsonObject
  /** The least severe log messages to ask for. */
  readonly logLevel?: LogLevel | undefined
}

/** A request of the server, or one of the `inputRequests` of a result, which alone have a key. */
export interface Question extends ServerRequest {
  readonly key?: string
}

export interface Handlers extends RequestHandlers {
  readonly onRequest?: ((question: Question) => Effect.Effect<JsonObject, RpcError>) | undefined
}

export type ListKind = "tools" | "prompts" | "resources" | "resourceTemplates"

/** The items of every page of a list. */
export interface Listing {
  readonly items: ReadonlyArray<JsonObject>
  /** For how long the server says that it is good, if it does. */
  readonly ttlMs: number | undefined
}

/** An open `subscriptions/listen`. */
export interface Subscription {
  /** The params of the server's acknowledgement, without `_meta`. */
  readonly acknowledged: JsonObject
  /** Completes when the server ends the subscription, and fails if it is lost. */
  readonly ended: Effect.Effect<void, ClientError>
}

const bad = (message: string): Effect.Effect<never, BadReply> => Effect.fail(new BadReply({ message }))

const setLevelMillis = 1000

/** A server that declares logging may still refuse this, or never answer. That is ignored, unless the connection ends. */
const askForLogs = (connection: ClientConnection, level: LogLevel): Effect.Effect<unknown, Disconnected> =>
  Effect.catch(Effect.timeoutOption(connection.request("logging/setLevel", { level }), setLevelMillis), (error) =>
    error._tag === "Disconnected" && error.status === undefined
      ? Effect.fail(new Disconnected({ reason: `logging/setLevel failed: ${error.message}`, cause: error }))
      : Effect.void
  )

export class Session {
  readonly revision: Revision
  /** The result of `initialize`, in the revisions that have one. */
  readonly handshake: JsonObject | undefined
  readonly #connection: ClientConnection
  readonly #meta: JsonObject | undefined

  static open(connection: ClientConnection, options: SessionOptions): Effect.Effect<Session, ClientError> {
    return Effect.gen(function* () {
      const { revision, clientInfo, capabilities, logLevel } = options
      if (isStateless(revision)) {
        return new Session(connection, revision, undefined, {
          [metaKeys.version]: revision,
          [metaKeys.capabilities]: capabilities,
          [metaKeys.client]: clientInfo,
          [metaKeys.logLevel]: logLevel
        })
      }
      const result = yield* connection.request("initialize", { protocolVersion: revision, capabilities, clientInfo })
      const agreed = result.protocolVersion
      if (!isRevision(agreed) || isStateless(agreed)) {
        const named = typeof agreed === "string" ? quote(agreed) : "none"
        return yield* bad(`The server's handshake named no revision that this client can use: ${named}`)
      }
      yield* connection.notify("notifications/initialized")
      if (logLevel !== undefined && isObject(objectOrEmpty(result.capabilities).logging)) {
        yield* askForLogs(connection, logLevel)
      }
      return new Session(connection, agreed, result, undefined)
    })
  }

  private constructor(connection: ClientConnection, revision: Revision, handshake?: JsonObject, meta?: JsonObject) {
    this.revision = revision
    this.handshake = handshake
    this.#connection = connection
    this.#meta = meta
  }

  /** Sends a request once. An `input_required` result is given as it came. The `_meta` of `params` wins over ours. */
  round(method: string, params: JsonObject, handlers?: Handlers): Effect.Effect<JsonObject, ClientError> {
    const sent = this.#meta ? { ...params, _meta: { ...this.#meta, ...objectOrEmpty(params._meta) } } : params
    return this.#connection.request(method, sent, handlers)
  }

  /** Sends a request until its result is complete. `onRequest` answers the server's questions in every revision. */
  request(method: string, params: JsonObject, handlers: Handlers = {}): Effect.Effect<JsonObject, ClientError> {
    return Effect.gen({ self: this }, function* () {
      const { maxRounds } = this.#connection.options.limits
      let retry = {}
      for (let round = 0; round < maxRounds; round++) {
        const result = yield* Effect.mapErrorEager(this.round(method, { ...params, ...retry }, handlers), (error) =>
          round === 0 ? error : knowing(error, { didNotRun: false })
        )
        if (result.resultType !== "input_required") return result
        retry = { inputResponses: yield* this.#responses(result, handlers), requestState: result.requestState }
      }
      return yield* bad(`Still asking after ${maxRounds} rounds; does a question change with each run?`)
    })
  }

  list(kind: ListKind, handlers?: Handlers): Effect.Effect<Listing, ClientError> {
    return Effect.gen({ self: this }, function* () {
      const { maxListPages, maxListBytes } = this.#connection.options.limits
      const method = kind === "resourceTemplates" ? "resources/templates/list" : `${kind}/list`
      const pages = new Map<string, ReadonlyArray<JsonObject>>()
      let params = {}
      let bytes = 0
      while (pages.size < maxListPages) {
        const { [kind]: items, nextCursor: cursor, ttlMs } = yield* this.request(method, params, handlers)
        if (!Array.isArray(items) || !items.every(isObject)) return yield* bad(`"${kind}" must be a list of objects`)
        const page = encode(items)
        // Some servers ignore the cursor, and give their one page for ever.
        const key = digest(items.length === 0 ? String(cursor) : page.text)
        const isRepeat = pages.has(key)
        bytes += isRepeat ? 0 : page.bytes
        if (bytes > maxListBytes) return yield* bad(`The list of ${kind} exceeds ${maxListBytes} bytes`)
        pages.set(key, items)
        // Only 2026-07-28 says that an empty cursor is a cursor, and an older server may end a list with one.
        if (isRepeat || typeof cursor !== "string" || (cursor === "" && !isStateless(this.revision)))
          return { items: [...pages.values()].flat(), ttlMs: typeof ttlMs === "number" ? ttlMs : undefined }
        params = { cursor }
      }
      return yield* bad(`The list of ${kind} exceeds ${maxListPages} pages`)
    })
  }

  /** Hears of changes to the lists and to these resources. From 2026-07-28 that ends with the scope. */
  listen(uris?: ReadonlyArray<string>, handlers?: Handlers): Effect.Effect<void, ClientError, Scope.Scope> {
    if (!isStateless(this.revision)) {
      return Effect.forEach(uris ?? [], (uri) => this.request("resources/subscribe", { uri }, handlers), {
        discard: true
      })
    }
    const lists = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true }
    return Effect.asVoid(this.subscribe({ notifications: { ...lists, resourceSubscriptions: uris } }, handlers))
  }

  /** Sends `subscriptions/listen`, waits for its acknowledgement, and keeps it open until the scope closes. */
  subscribe(params: JsonObject, handlers: Handlers = {}): Effect.Effect<Subscription, ClientError, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const acknowledgement = Deferred.makeUnsafe<JsonObject>()
      const forward = handlers.onNotification ?? this.#connection.options.onNotification
      const onNotification = (notification: Notification): void => {
        if (notification.method !== "notifications/subscriptions/acknowledged") return forward(notification)
        const { _meta, ...acknowledged } = notification.params
        Deferred.doneUnsafe(acknowledgement, Effect.succeed(acknowledged))
      }
      const listening = this.round("subscriptions/listen", params, { ...handlers, onNotification })
      const fiber = yield* Effect.forkScoped(listening, { startImmediately: true })
      const ended = Effect.asVoid(Fiber.join(fiber))
      const unacknowledged = Effect.andThen(ended, () => bad("The server ended a listen without acknowledging it"))
      const acknowledged = yield* Effect.raceFirst(Deferred.await(acknowledgement), unacknowledged).pipe(
        Effect.onInterrupt(() => Fiber.interrupt(fiber))
      )
      return { acknowledged, ended }
    })
  }

  #responses(result: JsonObject, { onRequest }: Handlers): Effect.Effect<JsonObject | undefined, RpcError | BadReply> {
    const { inputRequests } = result
    if (isAbsent(inputRequests)) return Effect.undefined
    if (!isObject(inputRequests)) return bad('"inputRequests" must be an object')
    const { maxQuestions } = this.#connection.options.limits
    const answers: Array<Effect.Effect<readonly [string, JsonObject], RpcError>> = []
    const entries = Object.entries(inputRequests)
    if (entries.length > maxQuestions) return bad(`The server asked more than ${maxQuestions} questions at once`)
    for (const [key, question] of entries) {
      const { method, params } = objectOrEmpty(question)
      if (typeof method !== "string") return bad(`The question ${quote(key)} has no method`)
      if (onRequest === undefined) return bad(`The server asked ${quote(method)}, which this request cannot answer`)
      const answer = Effect.suspend(() => onRequest({ key, method, params: objectOrEmpty(params) }))
      answers.push(Effect.map(answer, (response) => [key, response]))
    }
    return Effect.map(Effect.all(answers, { concurrency: "unbounded" }), Object.fromEntries<JsonObject>)
  }
}
