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
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../../Errors.ts"
import { MiB } from "../../base/bounds.ts"
import { oneLine } from "../../base/json.ts"
import { reserving } from "../../limits/pool.ts"
import { type Account, ownAccount, Unsent } from "../cluster.ts"
import { Pulse, tickMillis } from "./pulse.ts"
import { Refusals } from "./refusals.ts"

type Client = NodeRedis.NodeRedis["Service"]["client"]
export type ClientOptions = NonNullable<Parameters<typeof NodeRedis.layer>[0]>

/** How long a server waits for Redis before it starts without. */
const startMillis = 2000
const attemptMillis = 5000
const retryMillis = 250
/** Redis counts as lost when it owes a reply and has given none for this many ticks. */
const silentTicks = 4
/** What may be on its way to Redis at one time, besides the reserve for accounts that have little on its way. */
const maxPendingBytes = 32 * MiB
const commandOverheadBytes = 2048

/** Effect's Redis service has no place for an account among a command's arguments, so it travels in the context. */
const Sender = Context.Reference<Account>("sluice-mcp/Redis/Sender", { defaultValue: () => ownAccount })

class TooManyCommands extends Error {
  override readonly message = "too many of one caller's commands are on their way to Redis"
}

class NotConnected extends Error {
  override readonly message = "Not connected"
}

/** After a failover the old primary is a replica, and a new connection finds the new one. */
class NotPrimary extends Error {
  override readonly message = "it is a replica"
}

/** The reply to `HELLO` is a map in RESP3, and a flat list in RESP2. */
const saysReplica = Schema.is(
  Schema.Union([
    Schema.Struct({ role: Schema.Literal("replica") }),
    Schema.Array(Schema.Unknown).check(Schema.makeFilter((list) => list[list.indexOf("role") + 1] === "replica"))
  ])
)

/** A replica may take writes, so it is asked. Unlike `ROLE` and `INFO`, `HELLO` is open to every user of an ACL. */
const isReplica = (client: Client): Promise<boolean> => client.sendCommand(["HELLO"]).then(saysReplica, () => false)

type Hear = (message: string | undefined, unheard?: boolean) => void

/** Counts a command against an account's share of what may be on its way. */
export const onAccount = <A>(
  account: Account,
  command: Effect.Effect<A, Redis.RedisError>
): Effect.Effect<A, Overloaded> =>
  Effect.mapError(Effect.provideService(command, Sender, account), ({ cause }) => {
    if (cause instanceof TooManyCommands) return new Unsent({ reason: cause.message })
    const reason = "the session store (Redis) is out of reach"
    return cause instanceof NotConnected ? new Unsent({ reason }) : new Overloaded({ reason })
  })

export interface RedisConnection {
  readonly redis: Redis.Redis["Service"]
  /** Tries a write to `key`, since a Redis that is out of memory, or cannot save, still answers reads. */
  readonly takesWrites: (key: string) => Effect.Effect<boolean>
}

const failure = (message: string): Effect.Effect<never, Redis.RedisError> =>
  Effect.fail(new Redis.RedisError({ cause: new Error(message) }))

const reasonOf = (error: unknown): string => {
  const { message, code } = (error instanceof Redis.RedisError ? error.cause : error) as NodeJS.ErrnoException
  return oneLine(message || String(code))
}

/** The first word of Redis's error. Redis 6.2 wraps the error of a command in a script in one of its own. */
const codeOf = (reason: string): string | undefined =>
  (/^ERR Error running script .*? -([A-Z]{3,}) /.exec(reason) ?? /^([A-Z]{3,}) /.exec(reason))?.[1]

/** The commands of one connection, for as long as it lasts. */
class Line {
  readonly #client: Client
  readonly #pending = reserving(maxPendingBytes, { little: maxPendingBytes / 12 })
  readonly #pulse: Pulse
  #silence = 0
  /** How many messages it has published, and how many of those before Redis last said that it is a primary. */
  #published = 0
  #confirmed = 0

  constructor(client: Client, lose: (error: unknown) => void) {
    this.#client = client
    this.#pulse = new Pulse(async () => {
      const published = this.#published
      if (await isReplica(client)) lose(new NotPrimary())
      else this.#confirmed = published
    })
  }

  /** A replica takes a message without complaint, and does not pass it on to the primary's subscribers. */
  get mayBeUnheard(): boolean {
    return this.#published > this.#confirmed
  }

  send<A>(account: Account, args: ReadonlyArray<string>): Effect.Effect<A, Redis.RedisError> {
    const pending = this.#pending
    const bytes = args.reduce((sum, arg) => sum + Buffer.byteLength(arg), commandOverheadBytes)
    // Under raised limits, one command can be larger than the whole allowance.
    const isAlone = pending.heldBy(account) === 0 && pending.total < maxPendingBytes
    if (!isAlone && !pending.hasFree(account, bytes))
      return Effect.fail(new Redis.RedisError({ cause: new TooManyCommands() }))
    // A command counts until its reply, even if nobody waits for that any more.
    const lease = pending.lease(account)
    const answered = (): void => {
      lease.release()
      this.#silence = 0
      this.#pulse.heard()
    }
    return Effect.tryPromise({
      try: () => {
        lease.set(bytes)
        if (args[0] === "PUBLISH") this.#published++
        return this.#client.sendCommand<A>(args).finally(answered)
      },
      catch: (cause) => new Redis.RedisError({ cause })
    })
  }

  /** Gives whether the connection counts as dead. */
  tick(): boolean {
    return this.#pulse.tick() || (this.#pending.total > 0 && ++this.#silence > silentTicks)
  }
}

/** The client's own reconnection is off: it never gives up on a socket whose far end has vanished. */
const openClient = (options: ClientOptions, lose: (error: unknown) => void) => {
  const socket = { ...options.socket, reconnectStrategy: false } as NonNullable<ClientOptions["socket"]>
  return Layer.build(NodeRedis.layer({ ...options, socket, disableOfflineQueue: true })).pipe(
    // It would log every failed attempt.
    Effect.provideService(References.MinimumLogLevel, "Error"),
    Effect.map((context) => Context.get(context, NodeRedis.NodeRedis)),
    Effect.tap(({ client }) => Effect.sync(() => client.on("error", lose))),
    Effect.tap(({ use }) =>
      Effect.filterOrFail(
        use(isReplica),
        (replica) => !replica,
        () => new Redis.RedisError({ cause: new NotPrimary() })
      )
    )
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
  const pulse = new Pulse(() => subscriber.client.ping())
  yield* subscriber.use((client) =>
    client.subscribe(channel, (message) => {
      pulse.heard()
      hear(message)
    })
  )

  const line = new Line(commands.client, lose)
  const watch = setInterval(() => (line.tick() || pulse.tick()) && lose(new Error("it does not answer")), tickMillis)
  yield* Effect.addFinalizer(() => Effect.sync(() => clearInterval(watch)))
  return line
})

/** Stays connected until the scope closes. `hear` gets the channel's messages, and undefined after each break. */
export const connect: (
  options: ClientOptions,
  channel: string,
  hear: Hear
) => Effect.Effect<RedisConnection, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: ClientOptions,
  channel: string,
  hear: Hear
) {
  const tried = Latch.makeUnsafe()
  let current: { readonly line: Line; readonly lose: (error: unknown) => void } | undefined
  /** Attempts that have ended since the last good one began. */
  let failures = 0
  let unheard = false

  const attempt = Effect.gen(function* () {
    const lost = yield* Deferred.make<never, unknown>()
    const lose = (error: unknown): void => {
      if (error instanceof NotPrimary && current?.line.mayBeUnheard) unheard = true
      Deferred.doneUnsafe(lost, Effect.fail(error))
    }
    const line = yield* Effect.timeoutOrElse(openLine(options, channel, hear, lose), {
      duration: attemptMillis,
      orElse: () => failure("it does not answer")
    })
    // After an outage the other nodes get time to subscribe again, or they would miss what is published first.
    if (failures > 1) yield* Effect.raceFirst(Effect.sleep(2 * retryMillis), Deferred.await(lost))
    if (failures > 0) yield* Effect.logInfo("Redis is back")
    failures = 0
    current = { line, lose }
    hear(undefined, unheard)
    unheard = false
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
    // Often only the connection was dropped.
    yield* Effect.sleep(failures === 1 ? retryMillis / 10 : retryMillis)
  })
  yield* Effect.forkScoped(Effect.forever(Effect.catchCause(Effect.scoped(attempt), pause)))
  yield* Effect.timeoutOption(tried.await, startMillis)

  const refusals = new Refusals()
  const report = (error: Redis.RedisError): Effect.Effect<void> => {
    const reason = reasonOf(error)
    const code = codeOf(reason)
    if (code === "READONLY" || code === "MASTERDOWN") current?.lose(new NotPrimary())
    return code === undefined || code === "NOSCRIPT" ? Effect.void : refusals.report(code, reason)
  }
  const send = <A>(...args: ReadonlyArray<string>): Effect.Effect<A, Redis.RedisError> =>
    Effect.withFiber((fiber) =>
      current
        ? Effect.tapError(current.line.send<A>(fiber.getRef(Sender), args), report)
        : Effect.fail(new Redis.RedisError({ cause: new NotConnected() }))
    )
  const unused = failure("Not used")
  return {
    redis: yield* Redis.make({ send, subscribe: () => unused, connect: unused }),
    takesWrites: (key) => Effect.isSuccess(Effect.andThen(send("SET", key, "", "PX", "1000"), refusals.forget))
  } satisfies RedisConnection
})
