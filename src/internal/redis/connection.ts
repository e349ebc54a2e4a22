/** A Redis connection that never keeps a request waiting: while Redis is away, every command fails at once. */
import * as NodeRedis from "@effect/platform-node/NodeRedis"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../Errors.ts"
import { MiB } from "../bounds.ts"
import { oneLine } from "../json.ts"

type Client = NodeRedis.NodeRedis["Service"]["client"]
export type ClientOptions = NonNullable<Parameters<typeof NodeRedis.layer>[0]>

export interface Connection {
  readonly redis: Redis.Redis["Service"]
  /** Waits for the first connection. */
  readonly client: Effect.Effect<Client>
}

const commandMillis = 1000
const retryMillis = 250
/** How long a server waits for Redis before it starts without. */
export const startMillis = 2000
/** What may be on its way to Redis at one time. */
const maxPendingBytes = 32 * MiB
const commandOverheadBytes = 2048

export const unavailable = (): Overloaded => new Overloaded({ reason: "the session store (Redis) is out of reach" })

const failure = (message: string): Effect.Effect<never, Redis.RedisError> =>
  Effect.fail(new Redis.RedisError({ cause: new Error(message) }))

export const connect: (options: ClientOptions) => Effect.Effect<Connection, never, Scope.Scope> = Effect.fnUntraced(
  function* (options: ClientOptions) {
    const scope = yield* Effect.scope
    const log = Effect.runForkWith(yield* Effect.context<never>())
    const connected = yield* Deferred.make<Client>()
    let current: { readonly client: Client; readonly send: Redis.Redis["Service"]["send"] } | undefined
    /** Set from a command's timeout until Redis answers again, so that a frozen server does not collect commands. */
    let frozen = false
    let pendingBytes = 0
    let reported = false

    const reconnectStrategy = (_: number, cause: Error): number => {
      const reason = oneLine(cause.message || String((cause as NodeJS.ErrnoException).code))
      if (!reported) log(Effect.logWarning(`Redis is out of reach (${reason}); sessions are refused until it is back`))
      reported = true
      return retryMillis
    }
    const socket = { ...options.socket, reconnectStrategy } as NonNullable<ClientOptions["socket"]>
    const opened = Layer.build(NodeRedis.layer({ ...options, socket, disableOfflineQueue: true })).pipe(
      // It would log every failed attempt.
      Effect.provideService(References.MinimumLogLevel, "Error"),
      Effect.flatMap((context) => {
        const { client } = Context.get(context, NodeRedis.NodeRedis)
        const recovered = (): void => {
          if (reported) log(Effect.logInfo("Redis is back"))
          reported = false
        }
        recovered()
        client.on("ready", recovered)
        current = { client, send: Context.get(context, Redis.Redis).send }
        return Deferred.succeed(connected, client)
      })
    )
    yield* Effect.forkScoped(Effect.tapCause(opened, Effect.logError))
    yield* Effect.timeoutOption(Deferred.await(connected), startMillis)

    const freeze = Effect.suspend(() => {
      if (frozen || current === undefined) return Effect.void
      frozen = true
      return Effect.forkIn(
        Effect.ensuring(
          Effect.ignore(current.send("PING")),
          Effect.sync(() => (frozen = false))
        ),
        scope
      )
    })
    const send = <A>(command: string, ...args: ReadonlyArray<string>): Effect.Effect<A, Redis.RedisError> =>
      Effect.suspend(() => {
        if (frozen || !current?.client.isReady) return failure("Not connected")
        if (pendingBytes >= maxPendingBytes) return failure("Too many commands in flight")
        const bytes = args.reduce((sum, arg) => sum + arg.length, commandOverheadBytes)
        pendingBytes += bytes
        return current.send<A>(command, ...args).pipe(
          Effect.timeoutOrElse({
            duration: commandMillis,
            orElse: () => Effect.andThen(freeze, failure("Timed out"))
          }),
          Effect.ensuring(Effect.sync(() => (pendingBytes -= bytes)))
        )
      })
    const unused = failure("Not used")
    const redis = yield* Redis.make({ send, subscribe: () => unused, connect: unused })
    return { redis, client: Deferred.await(connected) }
  }
)
