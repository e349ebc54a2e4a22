/** The client's end of Streamable HTTP, with a session or stateless. Each message shows which by its `_meta`. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { codes } from "../../../Errors.ts"
import { type JsonObject, objectOrEmpty, stringify } from "../../base/json.ts"
import type { HttpResponse } from "../../base/outbound.ts"
import { inBackground, later } from "../../base/platform.ts"
import type { Frame, Refusal } from "../../protocol/messages.ts"
import { isRevision, metaKeys, type Revision } from "../../protocol/revision.ts"
import { BadReply, type ClientError, Disconnected, knowing, statusOf } from "../errors.ts"
import type { UrlTarget } from "../target.ts"
import type { Behalf, Receiver, Send, Transport } from "../transport.ts"
import { isEventStream } from "./bodies.ts"
import type { Position } from "./events.ts"
import { Mirrors } from "./mirrors.ts"
import { type HeaderValues, Remote, type RemoteOptions } from "./remote.ts"

/** A stream is opened again after the server's `retry`, kept within these, or else after a second. */
const minRetryMillis = 100
const maxRetryMillis = 60_000
/** A stream that has brought its reply gets this long to end, since cutting it off costs its connection. */
const lingerMillis = 100
/** How long opening waits for the GET stream, and closing for the DELETE. */
const courtesyMillis = 500
const checkMillis = 5000

/** The specification says 404 for a session that is gone, but servers that follow the official SDK's examples say 400. */
const mayMeanGone = (status: number): boolean => status === 400 || status === 404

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
  /** Set once the server is known to have forgotten the session, or to speak another revision. */
  #gone: Disconnected | undefined
  /** The params of the `server/discover` that it has served, which hold nothing of any client's. */
  #discovery: unknown
  /** The method of a list that the server has served on this connection. */
  #listed: string | undefined
  #checking: Promise<void> | undefined

  constructor(remote: Remote, receiver: Receiver, scope: Scope.Scope) {
    this.#remote = remote
    this.#receiver = receiver
    this.#scope = scope
  }

  readonly send: Send = (message, behalf) => {
    const { id, method } = message
    if (id !== undefined && method !== undefined) return this.#request(message, behalf)
    // A stateless request is cancelled by closing its response.
    if (method === "notifications/cancelled" && this.#revision === undefined) return Effect.void
    const sent = this.#remote.deliver((signal) => this.#post(message, behalf, signal))
    return method === "notifications/initialized" ? Effect.andThen(sent, this.#startListening()) : sent
  }

  async close(): Promise<void> {
    if (this.#session === undefined || this.#gone !== undefined) return
    const signal = AbortSignal.timeout(courtesyMillis)
    await this.#remote.fetch({ method: "DELETE", headers: this.#sessionHeaders(), signal }).then(
      ({ discard }) => discard(),
      () => {}
    )
  }

  #sessionHeaders(): HeaderValues {
    return { "mcp-protocol-version": this.#revision, "mcp-session-id": this.#session }
  }

  #fetch(message: JsonObject, behalf: Behalf | undefined, signal: AbortSignal): Promise<HttpResponse> {
    const params = objectOrEmpty(message.params)
    const revision = objectOrEmpty(params._meta)[metaKeys.version]
    const headers = {
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      ...(this.#revision === undefined && isRevision(revision)
        ? { "mcp-protocol-version": revision, ...this.#mirrors.headersOf(String(message.method), params) }
        : this.#sessionHeaders())
    }
    return this.#remote.fetch({ method: "POST", headers, behalf, body: stringify(message), signal })
  }

  async #post(message: JsonObject, behalf: Behalf | undefined, signal: AbortSignal): Promise<HttpResponse> {
    if (this.#gone !== undefined) throw this.#gone
    const response = await this.#fetch(message, behalf, signal)
    if (response.ok) return response
    const { failure, error } = await this.#remote.refused(response)
    // The status of a refused handshake tells whether to try HTTP+SSE.
    if (message.method === "initialize") throw failure
    if (response.status === 400 && error?.code === codes.HeaderMismatch) throw knowing(error, { didNotRun: true })
    const isOrdinary = message.id !== undefined && message.method !== undefined && message.method !== "server/discover"
    if (!isOrdinary || !mayMeanGone(response.status)) throw error ?? failure
    await this.#check(behalf)
    throw this.#gone ?? error ?? failure
  }

  /**
   * No status or wording tells the refusal of one request from that of the whole connection, as when the server has
   * forgotten the session or changed its revision. So it is sent what it has served before. A ping goes first, being cheap.
   */
  #check(behalf: Behalf | undefined): Promise<void> {
    const questions =
      this.#revision === undefined
        ? [{ method: "server/discover", params: this.#discovery }]
        : ["ping", ...(this.#listed === undefined ? [] : [this.#listed])].map((method) => ({ method, params: {} }))
    const ask = async (): Promise<void> => {
      const signal = AbortSignal.timeout(checkMillis)
      for (const question of questions) {
        const response = await this.#fetch({ jsonrpc: "2.0", id: crypto.randomUUID(), ...question }, behalf, signal)
        response.discard()
        // With nothing to compare, a server that knows no ping must not be taken for gone.
        const isUntried = this.#revision !== undefined && this.#listed === undefined
        if (isUntried ? response.status !== 404 || !this.#session : !mayMeanGone(response.status)) return
      }
      const what = this.#session === undefined ? "has changed its revision" : "has ended the session"
      this.#gone = new Disconnected({
        reason: `${this.#remote.url.origin} ${what}`,
        didNotRun: true
      })
      this.#receiver.retire(this.#gone)
    }
    return (this.#checking ??= ask()
      .catch(() => {})
      .finally(() => (this.#checking = undefined)))
  }

  async #get({ lastEventId }: Position, behalf: Behalf | undefined, signal: AbortSignal): Promise<HttpResponse> {
    const headers = { accept: "text/event-stream", "last-event-id": lastEventId, ...this.#sessionHeaders() }
    const response = await this.#remote.fetch({ method: "GET", headers, behalf, signal })
    if (response.ok && isEventStream(response)) return response
    throw (await this.#remote.refused(response)).failure
  }

  #request(message: JsonObject, behalf: Behalf | undefined): Effect.Effect<void, ClientError> {
    return Effect.suspend(() => {
      const exchange: Exchange = { message, position: {}, abort: new AbortController(), isAnswered: false }
      const { signal } = exchange.abort
      let reading = 0
      const read = (open: () => Promise<HttpResponse>): Effect.Effect<void, ClientError> =>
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
          read(() => this.#get(exchange.position, behalf, signal)),
          (error) => (error._tag === "Disconnected" ? new Disconnected({ reason: error.message, cause: error }) : error)
        )
        return Effect.andThen(Effect.delay(rest, retryMillisOf(exchange.position)), resume)
      })
      const abandon = (): void => (reading > 0 ? exchange.abort.abort() : undefined)
      return read(() => this.#post(message, behalf, signal)).pipe(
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

  async #read(response: HttpResponse, exchange: Exchange): Promise<void> {
    const { id, method, params } = exchange.message
    if (method === "initialize") this.#session ??= response.header("mcp-session-id")
    const onReply = (result: JsonObject | undefined): void => {
      exchange.isAnswered = true
      if (method === "initialize" && isRevision(result?.protocolVersion)) this.#revision = result.protocolVersion
      if (result && method === "server/discover") this.#discovery = params
      if (result && String(method).endsWith("s/list")) this.#listed ??= String(method)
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
      const response = await this.#get(position, undefined, signal).finally(onTried)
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
          if (!mayMeanGone(status ?? 0)) return again
          const checked = Effect.promise(() => this.#check(undefined))
          return Effect.andThen(checked, () => (this.#gone === undefined ? again : Effect.void))
        }
      }
    )
    return listen
  }
}

/** A session that the server has ended retires the connection, since what was subscribed to and listed has gone with it. */
export const httpTransport =
  (target: UrlTarget, options: RemoteOptions): Transport<ClientError> =>
  (receiver) =>
    Effect.gen(function* () {
      const streamable = new Streamable(yield* Remote.make(target, options), receiver, yield* Effect.scope)
      yield* Effect.addFinalizer(() => Effect.promise(() => streamable.close()))
      return streamable.send
    })
