/** The records of logins and accounts in Redis. */
import * as Effect from "effect/Effect"
import * as Redis from "effect/persistence/Redis"
import type { Records } from "../cluster.ts"
import { onAccount, type RedisConnection } from "./connection.ts"

/** A flood of made-up tokens must not use up what sessions or the node itself may have on the way to Redis. */
const account = "records"

/** Runs a command on a key only while that has the given value. */
const ifUnchanged = Redis.script((...args: Array<string>) => args, {
  lua: "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3)) end",
  numberOfKeys: 1
})

export const makeRecords = ({ redis }: RedisConnection, prefix: string): Records => {
  const [records, locks] = [`${prefix}record:`, `${prefix}record-lock:`]
  const send = <A = void>(command: string, ...args: Array<string>): Promise<A> =>
    Effect.runPromise(onAccount(account, redis.send<A>(command, ...args)))
  const change = (key: string, expected: string, ...command: Array<string>): Promise<void> =>
    Effect.runPromise(onAccount(account, redis.eval(ifUnchanged)(key, expected, ...command)))
  const get = async (key: string): Promise<string | undefined> =>
    (await send<string | null>("GET", records + key)) ?? undefined
  /** By a length of time, so that the clocks of Redis and of this node need not agree. */
  const expiry = (at: number | undefined): Array<string> =>
    at === undefined ? [] : ["PX", `${Math.max(1, Math.ceil(at - Date.now()))}`]
  return {
    get,
    set: (key, sealed, expiresAt) => send("SET", records + key, sealed, ...expiry(expiresAt)),
    remove: (key) => send("DEL", records + key),
    lock: async (key, holder, millis) =>
      (await send<unknown>("SET", locks + key, holder, "NX", "PX", `${millis}`)) !== null,
    unlock: (key, holder) => change(locks + key, holder, "DEL"),
    tidy: async (reseal) => {
      if (reseal === undefined) return
      const renew = async (name: string): Promise<void> => {
        const key = name.slice(records.length)
        const sealed = await get(key)
        const anew = sealed && reseal(key, sealed)
        if (anew) await change(name, sealed, "SET", anew, "KEEPTTL")
      }
      let cursor = "0"
      do {
        const [next, names] = await send<[string, Array<string>]>(
          "SCAN",
          cursor,
          "MATCH",
          `${records}*`,
          "COUNT",
          "200"
        )
        await Promise.all(names.map(renew))
        cursor = next
      } while (cursor !== "0")
    }
  }
}
