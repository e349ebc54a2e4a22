/** The client's end of Streamable HTTP, with a session or stateless. Each message shows which by its `_meta`. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type JsonObject, objectOrEmpty, stringify } from "../../base/json.ts"
import { inBackground, later } from "../../base/platform.ts"
import type { Frame, Refusal } from "../../protocol/messages.ts"
import { isRevision, metaKeys, type Revision } from "../../protocol/revision.ts"
import { BadReply, type ClientError, Disconnected, statusOf } from "../errors.ts"
import type { UrlTarget } from "../target.ts"
import type { Receiver, Send, Transport } from "../transport.ts"
import { discard, isEventStream } from "./bodies.ts"
import type { Position } from "./events.ts"
import { Mirrors } from "./mirrors.ts"
import { type HeaderValues, Remote } from "./remote.ts"

/** A stream is opened again after the server's `retry`, kept within these, or else after a second. */
const minRetryMillis = 100
const maxRetryMillis = 60_000
/** A stream that has brought its reply gets this long to end, since cutting it off costs its connection. */
const lingerMillis = 100
/** How long opening waits for the GET stream, and closing for the DELETE. */
const courtesyMillis = 500

const retryMillisOf = ({ retryMillis = 1000 }: Position, failures = 0): number =>
  Math.min(maxRetryMillis, Math.max(minRetryMillis, retryMillis) * 2 ** failures)

/** One request, on its way to its reply. */
interface Exchange {
  readonly message: JsonObject
  readonly position: Position
  readonly abort: AbortController
  isAnswered: boolean
}

class Streamable {
  readonly #remote: Remote
  readonly #receiver: Receiver
  readonly #scope: Scope.Scope
  readonly #mirrors = new Mirrors()
  /** What the handshake settled on, if there was one. */
  #revision: Revision | undefined
  #session: string | undefined

  constructor(remote: Remote, receiver: Receiver, scope: Scope.Scope) {
    this.#remote = remote
    this.#receiver = receiver
    this.#scope = scope
  }

  readonly send: Send = (message) => {
    const { id, method } = message
    if (id !== undefined && method !== undefined) return this.#request(message)
    // A stateless request is cancelled by closing its response.
    if (method === "notifications/cancelled" && this.#revision === undefined) return Effect.void
    const sent = this.#remote.deliver((signal) => this.#post(message, signal))
    return method === "notifications/initialized" ? Effect.andThen(sent, this.#startListening()) : sent
  }

  async close(): Promise<void> {
    if (this.#session === undefined) return
    const signal = AbortSignal.timeout(courtesyMillis)
    await this.#remote.fetch({ method: "DELETE", headers: this.#sessionHeaders(), signal }).then(discard, () => {})
  }

  #sessionHeaders(): HeaderValues {
    return { "mcp-protocol-version": this.#revision, "mcp-session-id": this.#session }
  }

  async #post(message: JsonObject, signal: AbortSignal): Promise<Response> {
    const params = objectOrEmpty(message.params)
    const revision = objectOrEmpty(params._meta)[metaKeys.version]
    const headers = {
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      ...(this.#revision === undefined && isRevision(revision)
        ? { "mcp-protocol-version": revision, ...this.#mirrors.headersOf(String(message.method), params) }
        : this.#sessionHeaders())
    }
    const response = await this.#remote.fetch({ method: "POST", headers, body: stringify(message), signal })
    if (response.ok) return response
    const { failure, error } = await this.#refused(response, true)
    // The status of a refused handshake tells whether to try HTTP+SSE.
    throw message.method === "initialize" ? failure : (error ?? failure)
  }

  /** `isServed` says that the server is known to take this kind of request, so that a 404 can only be about the session. */
  async #refused(response: Response, isServed: boolean): ReturnType<Remote["refused"]> {
    const refused = await this.#remote.refused(response)
    const { status } = response
    // The specification says 404, but servers that follow the official SDK's examples say 400.
    const isLost = status === 404 || (status === 400 && /\bsession/i.test(refused.text))
    if (this.#session === undefined || !isServed || !isLost) return refused
    this.#session = undefined
    const reason = `${this.#remote.url.origin} has ended the session (HTTP ${status})`
    // The status is not that of the other requests, which may have run.
    this.#receiver.end(new Disconnected({ reason }))
    throw new Disconnected({ reason, status })
  }

  async #get({ lastEventId }: Position, signal: AbortSignal, isServed: boolean): Promise<Response> {
    const headers = { accept: "text/event-stream", "last-event-id": lastEventId, ...this.#sessionHeaders() }
    const response = await this.#remote.fetch({ method: "GET", headers, signal })
    if (response.ok && isEventStream(response)) return response
    throw (await this.#refused(response, isServed)).failure
  }

  #request(message: JsonObject): Effect.Effect<void, ClientError> {
    return Effect.suspend(() => {
      const exchange: Exchange = { message, position: {}, abort: new AbortController(), isAnswered: false }
      const { signal } = exchange.abort
      let reading = 0
      const read = (open: () => Promise<Response>): Effect.Effect<void, ClientError> =>
        Effect.tryPromise({
          try: () => {
            reading++
            return open()
              .then((response) => this.#read(response, exchange))
              .finally(() => reading--)
          },
          catch: this.#remote.failure
        })
      // A server may close a stream before the reply, and give the rest to a GET. The request is never sent again.
      const resume: Effect.Effect<void, ClientError> = Effect.suspend(() => {
        if (exchange.isAnswered) return Effect.void
        if (!this.#canResume(exchange)) {
          return Effect.fail(
            new Disconnected({ reason: `${this.#remote.url.origin} ended its response with no reply` })
          )
        }
        // A refusal of the GET is no refusal of the request, so its status is not passed on.
        const rest = Effect.mapError(
          read(() => this.#get(exchange.position, signal, false)),
          (error) => (error._tag === "Disconnected" ? new Disconnected({ reason: error.message, cause: error }) : error)
        )
        return Effect.andThen(Effect.delay(rest, retryMillisOf(exchange.position)), resume)
      })
      const abandon = (): void => (reading > 0 ? exchange.abort.abort() : undefined)
      return read(() => this.#post(message, signal)).pipe(
        Effect.andThen(resume),
        Effect.onInterrupt(() =>
          Effect.sync(() => (exchange.isAnswered ? void inBackground(later(abandon, lingerMillis)) : abandon()))
        )
      )
    })
  }

  #canResume({ message, position }: Exchange): boolean {
    return position.lastEventId !== undefined && (this.#revision !== undefined || message.method === "initialize")
  }

  async #read(response: Response, exchange: Exchange): Promise<void> {
    const { id, method, params } = exchange.message
    if (method === "initialize") this.#session ??= response.headers.get("mcp-session-id") ?? undefined
    const onReply = (result: JsonObject | undefined): void => {
      exchange.isAnswered = true
      if (method === "initialize" && isRevision(result?.protocolVersion)) this.#revision = result.protocolVersion
      if (method === "tools/list" && result && this.#revision === undefined) {
        this.#mirrors.learn(objectOrEmpty(params), result)
      }
    }
    const receive = (frame: Frame | Refusal): void => {
      if (!exchange.isAnswered) this.#receiver.receive(frame, JSON.stringify(id), onReply)
    }
    const lease = this.#receiver.lease(JSON.stringify(id))
    if (isEventStream(response)) {
      return this.#remote.bodies
        .events(response, lease, exchange.position, ({ type, data }) =>
          type === "message" ? receive(data) : undefined
        )
        .catch((thrown: unknown) => {
          if (!this.#canResume(exchange)) throw thrown
        })
    }
    const body = await this.#remote.bodies.whole(response, lease)
    if (body._tag === "Refusal") receive({ ...body, id: undefined, of: "response" })
    else if (body.bytes > 0) receive(body)
    if (!exchange.isAnswered)
      throw new BadReply({ message: `The server's response (HTTP ${response.status}) holds no reply` })
  }

  /** Waits a little for the stream, since a server drops what it has to say while there is none. */
  #startListening(): Effect.Effect<void> {
    return Effect.suspend(() => {
      const tried = Deferred.makeUnsafe<void>()
      const listening = this.#listen(() => Deferred.doneUnsafe(tried, Effect.void))
      return Effect.forkIn(listening, this.#scope).pipe(
        Effect.andThen(Effect.timeoutOption(Deferred.await(tried), courtesyMillis)),
        Effect.asVoid
      )
    })
  }

  /** Keeps the GET stream open, unless the server offers none. */
  #listen(onTried: () => void): Effect.Effect<void> {
    const position: Position = {}
    let isServed = false
    let failures = 0
    const stream = async (signal: AbortSignal): Promise<void> => {
      const response = await this.#get(position, signal, isServed).finally(onTried)
      isServed = true
      failures = 0
      await this.#remote.bodies.events(response, this.#receiver.lease(), position, ({ type, data }) => {
        if (type === "message") this.#receiver.receive(data)
      })
    }
    const again = Effect.suspend(() => Effect.delay(listen, retryMillisOf(position, failures)))
    const listen: Effect.Effect<void> = Effect.matchEffect(
      Effect.tryPromise({ try: stream, catch: this.#remote.failure }),
      {
        onSuccess: () => again,
        onFailure: (error) => {
          const status = statusOf(error)
          if (status !== undefined && status < 500 && status !== 429) {
            if (!isServed) return Effect.void
            // The server may have forgotten the event that we asked it to go on from.
            position.lastEventId = undefined
          }
          failures++
          return again
        }
      }
    )
    return listen
  }
}

/** A session that the server has ended ends the connection, since what was subscribed to and listed has gone with it. */
export const httpTransport =
  (target: UrlTarget, maxFrameBytes: number): Transport<ClientError> =>
  (receiver) =>
    Effect.gen(function* () {
      const streamable = new Streamable(yield* Remote.make(target, maxFrameBytes), receiver, yield* Effect.scope)
      yield* Effect.addFinalizer(() => Effect.promise(() => streamable.close()))
      return streamable.send
    })
