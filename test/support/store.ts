/** The session stores, with operations that give promises. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { expect, onTestFinished } from "vitest"
import { accountOf, Cluster } from "../../src/internal/store/cluster.ts"
import { Pool } from "../../src/internal/limits/pool.ts"
import { memoryStore } from "../../src/internal/store/memory.ts"
import { unknownClient } from "../../src/internal/protocol/peer.ts"
import * as Redis from "../../src/Redis.ts"
import { clock } from "./clock.ts"

export const record = { transport: "streamable", peer: unknownClient, owner: "雷", logLevel: undefined }
export const full = { _tag: "Overloaded", message: expect.stringMatching(/used up|too many subscriptions/) }
export const range = (length: number) => Array.from({ length }, (_, index) => index)
/** A text of exactly `bytes` bytes, most of them in characters of two. */
export const sized = (name, bytes: number) =>
  `${name}`.padEnd(8 + (bytes % 2), "-") + "é".repeat(Math.floor(bytes / 2) - 4)

/** Opens a store until the test ends. It acts for the owner of `record`, and `as` gives it for another. */
const opener =
  (make, pass) =>
  async (options = {}) => {
    const scope = Scope.makeUnsafe()
    onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
    const [busy, memory] = [new Set<string>(), new Pool(Infinity)]
    const settings = { maxSessions: 100, idleMillis: 600_000, replayMillis: 600_000, busy, memory, ...options }
    const store = await Effect.runPromise(Scope.provide(make(settings), scope))
    const as = (owner: string | undefined) => {
      const promising = Object.entries(store).map(([name, run]) => [
        name,
        (...args) => Effect.runPromise(run(...args, accountOf(owner)))
      ])
      const api = Object.fromEntries(promising)
      const openAll = async (...ids) => {
        for (const id of ids) await api.open(id, { ...record, owner })
      }
      const alive = async (...ids) =>
        (await Promise.all(ids.map(async (id) => ((await api.get(id)) ? [id] : [])))).flat()
      return { ...api, busy, openAll, alive, as, pass: (millis: number) => pass(millis, store) }
    }
    return as(record.owner)
  }

export const inMemory = opener(memoryStore, clock.advance)

/** Redis keeps its own time, so this makes what it holds older: each key's life, and when each session was last used. */
const age = `for _, key in ipairs(redis.call('KEYS', '*')) do
  local life = redis.call('PTTL', key)
  if life > 0 then redis.call('PEXPIRE', key, life - ARGV[1]) end
  if key:match(':sessions$') then
    for _, id in ipairs(redis.call('ZRANGE', key, 0, -1)) do redis.call('ZINCRBY', key, -ARGV[1], id) end
  end
end`

/** With no prefix, each store that is opened has one of its own. */
export const onRedis = (cluster, prefix?: string) =>
  opener(
    (options) =>
      Effect.flatMap(
        Layer.build(Redis.layer({ url: cluster.redis.url, prefix: prefix ?? crypto.randomUUID() })),
        (context) => Context.get(context, Cluster).store(options)
      ),
    async (millis, store) => {
      await cluster.redis.cli("EVAL", age, "0", `${millis}`)
      // The node reports its busy sessions every 5 seconds. It must hear from Redis on the way, or it takes that for lost.
      for (let passed = 0; passed <= 5000; passed += 250) {
        await clock.advance(250)
        await Effect.runPromise(store.healthy)
      }
    }
  )
