/** Shares state through Redis, so that any number of nodes can act as one server behind a plain load balancer. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import { Redis } from "effect/persistence/Redis"
import * as Redacted from "effect/Redacted"
import { InvalidConfig } from "./Errors.ts"
import { checkOptions } from "./internal/base/options.ts"
import { digest } from "./internal/base/platform.ts"
import { Cluster } from "./internal/store/cluster.ts"
import { addressOf, type ConnectionOptions } from "./internal/store/redis/address.ts"
import { openBus } from "./internal/store/redis/bus.ts"
import { makeStore } from "./internal/store/redis/store.ts"
import { makeTexts } from "./internal/store/redis/texts.ts"

/** The options of `Redis.layer`. */
export interface Options {
  /**
   * The address of Redis, such as `redis://localhost:6379`, or `rediss://user:password@host` for TLS. Redis Cluster is
   * not supported.
   */
  readonly url: string | Redacted.Redacted
  /** The prefix of every key and of the channel, which keeps two servers apart. The default is `sluice`. */
  readonly prefix?: string | undefined
  /** A private CA, a client certificate or a server name for a `rediss://` URL, as `tls.connect` takes them. */
  readonly tls?: Pick<ConnectionOptions, "ca" | "cert" | "key" | "servername"> | undefined
}

/**
 * Shares sessions, notifications, rate limits, paged results, logins and accounts between nodes. Provide it to `Http.run` or
 * `Http.routes`, whose options must then include `stateKeys`. While Redis is unreachable, even at startup, stateless
 * calls keep working and calls in a session get 503.
 *
 * @example
 * ```ts
 * import { Layer } from "effect"
 * import * as Http from "sluice-mcp/Http"
 * import * as Redis from "sluice-mcp/Redis"
 *
 * const server = Http.run({ name: "notes", stateKeys: [process.env.STATE_KEY!] }).pipe(
 *   Layer.provide(Redis.layer({ url: "redis://localhost:6379" }))
 * )
 * ```
 */
export const layer = (options: Options): Layer.Layer<never, InvalidConfig> =>
  Layer.effect(
    Cluster,
    Effect.gen(function* () {
      yield* checkOptions(options, { url: "other", prefix: "string", tls: "object" }, "Redis")
      const url = Redacted.isRedacted(options.url) ? Redacted.value(options.url) : options.url
      const address = addressOf(url, options.tls)
      if (address === undefined) {
        const problem = "must look like redis://localhost:6379, with any password percent-encoded"
        return yield* new InvalidConfig({ field: "The Redis url", problem })
      }
      if (options.tls !== undefined && !url.startsWith("rediss:")) {
        return yield* new InvalidConfig({ field: "Redis.tls", problem: "needs a url that starts with rediss://" })
      }
      if (!/^[\w.:-]{1,128}$/.test(options.prefix ?? "sluice")) {
        return yield* new InvalidConfig({
          field: "The Redis prefix",
          problem: 'must be letters, digits, "_", ".", ":" and "-"'
        })
      }
      const prefix = `${options.prefix ?? "sluice"}:`
      // Channels are shared by all of a server's databases, as keys are not.
      const channel = `${prefix}bus:${address.database}`
      const { bus, connection } = yield* openBus(address, channel)
      const limiter = yield* RateLimiter.make.pipe(
        Effect.provideServiceEffect(
          RateLimiter.RateLimiterStore,
          RateLimiter.makeStoreRedis({ prefix: `${prefix}rate:` })
        ),
        Effect.provideService(Redis, connection.redis)
      )
      return {
        bus,
        store: (store) => makeStore(connection, prefix, store),
        texts: makeTexts(connection, prefix),
        records: Effect.promise(async () =>
          (await import("./internal/store/redis/records.ts")).makeRecords(connection, prefix)
        ),
        // A key names a caller, who is neither to be stored nor to shape a Redis key.
        rateLimiter: { consume: (request) => limiter.consume({ ...request, key: digest(request.key) }) }
      } satisfies Cluster
    })
  )
