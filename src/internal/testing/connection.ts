/** JSON-RPC over `server.serve`, in memory. Nothing here uses the clock, so a test may hold it still. */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import type { Server } from "../../Server.ts"
import { type Label, LabelAsks, labelKey } from "../asking/labels.ts"
import { type JsonObject, objectOrEmpty } from "../json.ts"
import { metaKeys } from "../protocol/revision.ts"
import type { Question } from "./answers.ts"

/** The server answered with a JSON-RPC error. `Errors.codes` has the code of each kind. */
export class RpcError extends Data.TaggedError("RpcError")<{
  readonly code: number
  readonly message: string
  readonly data?: unknown
}> {}

/** A message from the server that needs no answer. */
export interface Notification {
  readonly method: string
  readonly params: JsonObject
}

interface Message {
  readonly id?: unknown
  readonly method?: string
  readonly params?: JsonObject
  readonly result?: JsonObject
  readonly error?: ConstructorParameters<typeof RpcError>[0]
}

type Asked = readonly [id: unknown, question: Question]

interface Pending {
  readonly reply: Deferred.Deferred<JsonObject, RpcError>
  readonly asks: Queue.Queue<Asked>
}

export class Connection {
  readonly notifications: Queue.Queue<Notification>
  /** By the JSON text of the request's id. */
  readonly #pending = new Map<string, Pending>()
  readonly #decoder = new TextDecoder()
  #partial = ""
  #unread = ""
  #wake: (() => void) | undefined
  #ids = 0
  #ended: Error | undefined

  constructor(notifications: Queue.Queue<Notification>) {
    this.notifications = notifications
  }

  serve(server: Server["Service"]): Effect.Effect<unknown, never, Scope.Scope> {
    const input = Stream.fromEffectRepeat(this.#read())
    const output = Sink.forEach((bytes: Uint8Array) => Effect.sync(() => this.#feed(bytes)))
    return server.serve({ input, output }).pipe(
      Effect.provideService(LabelAsks, true),
      Effect.catchCause((cause) => Effect.sync(() => this.#end(Cause.squash(cause)))),
      Effect.ensuring(Effect.sync(() => this.#end())),
      Effect.forkScoped({ startImmediately: true })
    )
  }

  send(message: JsonObject): void {
    this.#unread += `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`
    this.#wake?.()
  }

  /** One request and its reply. `answer` serves the requests that the server makes on its behalf. */
  exchange(
    method: string,
    params: JsonObject,
    answer: (question: Question) => Effect.Effect<JsonObject>
  ): Effect.Effect<JsonObject, RpcError> {
    return Effect.gen({ self: this }, function* () {
      if (this.#ended !== undefined) return yield* Effect.die(this.#ended)
      const id = ++this.#ids
      const pending: Pending = { reply: Deferred.makeUnsafe(), asks: yield* Queue.unbounded<Asked>() }
      const ask = Effect.sync(() => {
        this.#pending.set(String(id), pending)
        this.send({ id, method, params: { ...params, _meta: { progressToken: id, ...objectOrEmpty(params._meta) } } })
      })
      const answering = Stream.fromQueue(pending.asks).pipe(
        Stream.mapEffect(([id, question]) => Effect.map(answer(question), (result) => this.send({ id, result })), {
          concurrency: "unbounded"
        }),
        Stream.runDrain,
        Effect.andThen(Effect.never)
      )
      const cancel = Effect.sync(() => {
        if (this.#pending.delete(String(id)))
          this.send({ method: "notifications/cancelled", params: { requestId: id } })
      })
      return yield* Effect.ensuring(
        Effect.andThen(ask, Effect.raceFirst(Deferred.await(pending.reply), answering)),
        cancel
      )
    })
  }

  /** Unlike a queue, this wakes the server at once: a forked call has reached its handler when the clock is moved. */
  #read(): Effect.Effect<Uint8Array> {
    return Effect.callback((resume) => {
      this.#wake = () => {
        const bytes = Buffer.from(this.#unread)
        this.#unread = ""
        this.#wake = undefined
        resume(Effect.succeed(bytes))
      }
      if (this.#unread !== "") this.#wake()
    })
  }

  #feed(bytes: Uint8Array): void {
    const lines = (this.#partial + this.#decoder.decode(bytes, { stream: true })).split("\n")
    this.#partial = lines.pop() ?? ""
    for (const line of lines) this.#receive(JSON.parse(line) as Message)
  }

  #receive({ id, method, params = {}, result = {}, error }: Message): void {
    const { _meta, ...rest } = params
    if (method === undefined) {
      this.#settle(String(id), error === undefined ? Effect.succeed(result) : Effect.fail(new RpcError(error)))
    } else if (id !== undefined) {
      const { key, request } = objectOrEmpty(_meta)[labelKey] as Label
      const asks = this.#pending.get(request)?.asks
      if (asks !== undefined) Queue.offerUnsafe(asks, [id, { key, method, params: rest }])
    } else if (method === "notifications/subscriptions/acknowledged") {
      // A listen has no reply until the connection ends.
      this.#settle(String(objectOrEmpty(_meta)[metaKeys.subscription]), Effect.succeed(rest))
    } else if (method !== "notifications/cancelled") Queue.offerUnsafe(this.notifications, { method, params })
  }

  #settle(id: string, outcome: Effect.Effect<JsonObject, RpcError>): void {
    const pending = this.#pending.get(id)
    this.#pending.delete(id)
    if (pending !== undefined) Deferred.doneUnsafe(pending.reply, outcome)
  }

  #end(cause?: unknown): void {
    this.#ended ??= new Error("The test client's connection has ended", { cause })
    for (const id of this.#pending.keys()) this.#settle(id, Effect.die(this.#ended))
  }
}
