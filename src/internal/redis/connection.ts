/**
 * A node's two connections to Redis, one for commands and one for the channel. They come and go together, since a node
 * that cannot hear the others would miss a session's cancels and answers. While they are away, commands fail at once.
 */
import * as NodeRedis from "@effect/platform-node/NodeRedis"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../Errors.ts"
import { MiB } from "../bounds.ts"
import { oneLine } from "../json.ts"

type Client = NodeRedis.NodeRedis["Service"]["client"]
export type ClientOptions = NonNullable<Parameters<typeof NodeRedis.layer>[0]>

/** How long a server waits for Redis before it starts without. */
const startMillis = 2000
const attemptMillis = 5000
const retryMillis = 250
/** Redis counts as lost when it owes a reply and has given none for this many ticks. */
const silentTicks = 4
const tickMillis = 250
/** What may be on its way to Redis at one time. */
const maxPendingBytes = 32 * MiB
const commandOverheadBytes = 2048

export const unavailable = (): Overloaded => new Overloaded({ reason: "the session store (Redis) is out of reach" })

const failure = (message: string): Effect.Effect<never, Redis.RedisError> =>
  Effect.fail(new Redis.RedisError({ cause: new Error(message) }))

const reasonOf = (error: unknown): string => {
  const { message, code } = (error instanceof Redis.RedisError ? error.cause : error) as NodeJS.ErrnoException
  return oneLine(message || String(code))
}

/** The commands of one connection, for as long as it lasts. */
class Line {
  readonly #client: Client
  #pendingBytes = 0
  #silence = 0

  constructor(client: Client) {
    this.#client = client
  }

  send<A>(args: ReadonlyArray<string>): Effect.Effect<A, Redis.RedisError> {
    if (this.#pendingBytes >= maxPendingBytes) return failure("Too many commands in flight")
    const bytes = args.reduce((sum, arg) => sum + Buffer.byteLength(arg), commandOverheadBytes)
    // A command counts until its reply, even if nobody waits for that any more.
    const answered = (): void => {
      this.#pendingBytes -= bytes
      this.#silence = 0
    }
    return Effect.tryPromise({
      try: () => {
        this.#pendingBytes += bytes
        return this.#client.sendCommand<A>(args).finally(answered)
      },
      catch: (cause) => new Redis.RedisError({ cause })
    })
  }

  /** Silence is counted in ticks and not in time, so that a stall of this process is not blamed on Redis. */
  isSilent(): boolean {
    return this.#pendingBytes > 0 && ++this.#silence > silentTicks
  }
}

/** The client's own reconnection is off: it never gives up on a socket whose far end has vanished. */
const openClient = (options: ClientOptions, lose: (error: unknown) => void) => {
  const socket = { ...options.socket, reconnectStrategy: false } as NonNullable<ClientOptions["socket"]>
  return Layer.build(NodeRedis.layer({ ...options, socket, disableOfflineQueue: true })).pipe(
    // It would log every failed attempt.
    Effect.provideService(References.MinimumLogLevel, "Error"),
    Effect.map((context) => Context.get(context, NodeRedis.NodeRedis)),
    Effect.tap(({ client }) => Effect.sync(() => client.on("error", lose)))
  )
}

const openLine = Effect.fnUntraced(function* (
  options: ClientOptions,
  channel: string,
  hear: (message: string) => void,
  lose: (error: unknown) => void
) {
  const commands = yield* openClient(options, lose)
  // A write that changes nothing, and that a replica or a server which is still loading refuses.
  yield* commands.use((client) => client.del(channel))
  // Effect's own subscription has a queue with no bound, so messages are taken straight from the client.
  const subscriber = yield* openClient(options, lose)
  yield* subscriber.use((client) => client.subscribe(channel, (message) => hear(message)))

  const line = new Line(commands.client)
  const watch = setInterval(() => line.isSilent() && lose(new Error("it does not answer")), tickMillis)
  yield* Effect.addFinalizer(() => Effect.sync(() => clearInterval(watch)))
  return line
})

/** Stays connected until the scope closes. `hear` gets the channel's messages, and undefined after each break. */
export const connect: (
  options: ClientOptions,
  channel: string,
  hear: (message: string | undefined) => void
) => Effect.Effect<Redis.Redis["Service"], never, Scope.Scope> = Effect.fnUntraced(function* (
  options: ClientOptions,
  channel: string,
  hear: (message: string | undefined) => void
) {
  const tried = Latch.makeUnsafe()
  let current: { readonly line: Line; readonly lose: (error: unknown) => void } | undefined
  /** Attempts that have ended since the last good one began. */
  let failures = 0
  let lastRefusal: string | undefined

  const attempt = Effect.gen(function* () {
    const lost = yield* Deferred.make<never, unknown>()
    const lose = (error: unknown): void => void Deferred.doneUnsafe(lost, Effect.fail(error))
    const line = yield* Effect.timeoutOrElse(openLine(options, channel, hear, lose), {
      duration: attemptMillis,
      orElse: () => failure("it does not answer")
    })
    // After an outage the other nodes get time to subscribe again, or they would miss what is published first.
    if (failures > 1) yield* Effect.raceFirst(Effect.sleep(2 * retryMillis), Deferred.await(lost))
    if (failures > 0) yield* Effect.logInfo("Redis is back")
    failures = 0
    current = { line, lose }
    hear(undefined)
    tried.openUnsafe()
    return yield* Effect.ensuring(
      Deferred.await(lost),
      Effect.sync(() => (current = undefined))
    )
  })
  const pause = Effect.fnUntraced(function* (cause: Cause.Cause<unknown>) {
    if (++failures === 1) {
      const reason = reasonOf(Cause.squash(cause))
      yield* Effect.logWarning(`Redis is out of reach (${reason}); sessions are refused until it is back`)
    }
    tried.openUnsafe()
    // Often only the connection was dropped, as an idle one may be.
    yield* Effect.sleep(failures === 1 ? retryMillis / 10 : retryMillis)
  })
  yield* Effect.forkScoped(Effect.forever(Effect.catchCause(Effect.scoped(attempt), pause)))
  yield* Effect.timeoutOption(tried.await, startMillis)

  /** Clients only hear that the store is out of reach, so the log says why Redis refuses, once for each reason. */
  const report = (error: Redis.RedisError): Effect.Effect<void> => {
    const reason = reasonOf(error)
    const code = /^[A-Z]{3,}(?= )/.exec(reason)?.[0]
    // After a failover the old primary is a replica, and a new connection finds the new one.
    if (code === "READONLY") current?.lose(error)
    if (code === undefined || code === "NOSCRIPT" || code === lastRefusal) return Effect.void
    lastRefusal = code
    return Effect.logWarning(`Redis refuses a command (${reason})`)
  }
  const send = <A>(...args: ReadonlyArray<string>): Effect.Effect<A, Redis.RedisError> =>
    Effect.suspend(() => (current ? Effect.tapError(current.line.send<A>(args), report) : failure("Not connected")))
  const unused = failure("Not used")
  return yield* Redis.make({ send, subscribe: () => unused, connect: unused })
})
