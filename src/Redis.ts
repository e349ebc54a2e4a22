/** Lets any number of nodes serve one server behind a plain load balancer. */
import type { ConnectionOptions } from "node:tls"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import { Redis } from "effect/persistence/Redis"
import * as Redacted from "effect/Redacted"
import { InvalidConfig } from "./Errors.ts"
import { digest } from "./internal/asking/seal.ts"
import { Cluster } from "./internal/cluster.ts"
import { checkOptions } from "./internal/options.ts"
import { openBus } from "./internal/redis/bus.ts"
import { makeStore } from "./internal/redis/store.ts"

/** Where Redis is, and which part of it is this server's. */
export interface Options {
  /** Such as `redis://localhost:6379`, or `rediss://user:password@host` for TLS. One server, not a Redis Cluster. */
  readonly url: string | Redacted.Redacted
  /** Starts every key and the channel, and keeps two servers apart: `sluice` by default. */
  readonly prefix?: string | undefined
  /** For a `rediss://` URL: a private CA, a client certificate, or the name to ask for, as `tls.connect` takes them. */
  readonly tls?: Pick<ConnectionOptions, "ca" | "cert" | "key" | "servername"> | undefined
}

const isRedisUrl = (url: string): boolean =>
  /^rediss?:\/\/(?:[^/%]|%[\da-fA-F]{2})+(?:\/\d*)?$/.test(url) && URL.canParse(url)

/**
 * Provide it to `Http.run` or `Http.routes`, whose options then need `stateKeys`. Sessions, notifications and rate limits
 * are shared. While Redis is out of reach, even at the start, stateless calls go on and those in a session get 503.
 */
export const layer = (options: Options): Layer.Layer<never, InvalidConfig> =>
  Layer.effect(
    Cluster,
    Effect.gen(function* () {
      yield* checkOptions(options, { url: "other", prefix: "string", tls: "object" }, "Redis")
      const url = Redacted.isRedacted(options.url) ? Redacted.value(options.url) : options.url
      if (!isRedisUrl(url)) {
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
      const channel = `${prefix}bus:${Number(new URL(url).pathname.slice(1))}`
      const { bus, redis } = yield* openBus(
        { url, ...(options.tls && { socket: { ...options.tls, tls: true } }) },
        channel
      )
      const limiter = yield* RateLimiter.make.pipe(
        Effect.provideServiceEffect(
          RateLimiter.RateLimiterStore,
          RateLimiter.makeStoreRedis({ prefix: `${prefix}rate:` })
        ),
        Effect.provideService(Redis, redis)
      )
      return {
        bus,
        store: (store) => makeStore(redis, prefix, store),
        // A key names a caller, who is neither to be stored nor to shape a Redis key.
        rateLimiter: { consume: (request) => limiter.consume({ ...request, key: digest(request.key) }) }
      } satisfies Cluster
    })
  )
