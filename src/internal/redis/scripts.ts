/**
 * The store's operations, each one Lua script so that it is atomic and one round trip. `ARGV[1]` is the key prefix, and
 * time is Redis's own, so that the nodes' clocks need not agree. `docs/redis.md` describes the keys.
 */
import * as Redis from "effect/persistence/Redis"
import {
  maxReplayBytes,
  maxStoredSubscriptionBytes,
  maxStreamReplayBytes,
  maxSubscriptionBytes,
  maxSubscriptions
} from "../bounds.ts"

export type Script<A> = Redis.Script<{ params: Array<string | number>; result: A }>

const prelude = `
local prefix = ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local sessions, weights = prefix .. 'sessions', prefix .. 'subscription-bytes'

-- A key that all sessions share lives as long as the longest of them.
local function outlive(key, millis)
  if redis.call('PTTL', key) < tonumber(millis) then redis.call('PEXPIRE', key, millis) end
end

local function close(id)
  redis.call('DEL', prefix .. 'session:' .. id, prefix .. 'subscriptions:' .. id)
  redis.call('ZREM', sessions, id)
  local weight = redis.call('HGET', weights, id)
  if weight then
    redis.call('HINCRBY', weights, 'total', string.format('%d', -weight))
    redis.call('HDEL', weights, id)
  end
end

-- Redis expires a session's own keys. Its share of the common ones goes here, a few at a time.
local function sweep(millis)
  for _, old in ipairs(redis.call('ZRANGEBYSCORE', sessions, '-inf', now - millis, 'LIMIT', 0, 16)) do close(old) end
end

-- A session's score is when it was last used, or for a busy one, a moment in the near future.
local function touch(id, millis, score)
  if redis.call('PEXPIRE', prefix .. 'session:' .. id, millis) == 0 then return end
  redis.call('PEXPIRE', prefix .. 'subscriptions:' .. id, millis)
  redis.call('ZADD', sessions, 'GT', score, id)
  outlive(sessions, millis)
  outlive(weights, millis)
end
`

const script = <A>(lua: string): Script<A> =>
  Redis.script((...args: Array<string | number>) => args, { lua: prelude + lua, numberOfKeys: 0 }).withReturnType<A>()

/** id, record, idle millis, max sessions, ids that are busy though not yet held. Gives 0 if none is idle. */
export const open: Script<number> = script(`
local id, millis = ARGV[2], ARGV[4]
local busy, skipped = {}, 0
for index = 6, #ARGV do busy[ARGV[index]] = true end
sweep(millis)
while redis.call('ZCARD', sessions) >= tonumber(ARGV[5]) do
  local idle = redis.call('ZRANGEBYSCORE', sessions, '-inf', now, 'LIMIT', skipped, 1)[1]
  if not idle then return 0 end
  if busy[idle] then skipped = skipped + 1 else close(idle) end
end
redis.call('SET', prefix .. 'session:' .. id, ARGV[3])
touch(id, millis, now)
return 1`)

/** id, idle millis. */
export const get: Script<string | null> = script(`
touch(ARGV[2], ARGV[3], now)
return redis.call('GET', prefix .. 'session:' .. ARGV[2])`)

/** idle millis, millis for which they count as busy, ids. */
export const hold: Script<null> = script(`
for index = 4, #ARGV do touch(ARGV[index], ARGV[2] + ARGV[3], now + ARGV[3]) end`)

/** id. */
export const close: Script<null> = script(`close(ARGV[2])`)

/** id, uri, idle millis. Gives 0 if there is no room. */
export const subscribe: Script<number> = script(`
local id, uri = ARGV[2], ARGV[3]
sweep(ARGV[4])
local key, life = prefix .. 'subscriptions:' .. id, redis.call('PTTL', prefix .. 'session:' .. id)
if life < 0 or redis.call('SISMEMBER', key, uri) == 1 then return 1 end
local count, weight = redis.call('SCARD', key), #uri + 64
local bytes = (redis.call('HGET', weights, id) or 0) - 64 * count
if count >= ${maxSubscriptions} or bytes + #uri > ${maxSubscriptionBytes} then return 0 end
if (redis.call('HGET', weights, 'total') or 0) + weight > ${maxStoredSubscriptionBytes} then return 0 end
redis.call('SADD', key, uri)
redis.call('PEXPIRE', key, life)
redis.call('HINCRBY', weights, id, weight)
redis.call('HINCRBY', weights, 'total', weight)
outlive(weights, life)
return 1`)

/** id, uri. */
export const unsubscribe: Script<null> = script(`
if redis.call('SREM', prefix .. 'subscriptions:' .. ARGV[2], ARGV[3]) == 1 then
  redis.call('HINCRBY', weights, ARGV[2], -(#ARGV[3] + 64))
  redis.call('HINCRBY', weights, 'total', -(#ARGV[3] + 64))
end`)

/** stream, millis to keep it, 1 if finished, number of the first event, events. Score 0 holds the stream's state. */
export const append: Script<null> = script(`
local name, millis = ARGV[2], ARGV[3]
local key, streams, sizes = prefix .. 'events:' .. name, prefix .. 'streams', prefix .. 'event-bytes'
local before = tonumber(redis.call('HGET', sizes, name) or 0)
local bytes = before == 0 and 512 or before
redis.call('ZREMRANGEBYSCORE', key, 0, 0)
redis.call('ZADD', key, 0, ARGV[4] == '1' and 'v1 finished' or 'v1 open')
for index = 6, #ARGV do
  redis.call('ZADD', key, ARGV[5] + index - 6, ARGV[index])
  bytes = bytes + #ARGV[index] + 64
end
while bytes > ${maxStreamReplayBytes} and redis.call('ZCARD', key) > 2 do
  bytes = bytes - #redis.call('ZRANGE', key, 1, 1)[1] - 64
  redis.call('ZREMRANGEBYRANK', key, 1, 1)
end
redis.call('PEXPIRE', key, millis)
redis.call('HSET', sizes, name, bytes)
redis.call('ZADD', streams, now + millis, name)
local total = redis.call('HINCRBY', sizes, 'total', bytes - before)
while true do
  local oldest = redis.call('ZRANGE', streams, 0, 0, 'WITHSCORES')
  if oldest[1] == name or (total <= ${maxReplayBytes} and tonumber(oldest[2]) > now) then break end
  total = redis.call('HINCRBY', sizes, 'total', string.format('%d', -(redis.call('HGET', sizes, oldest[1]) or 0)))
  redis.call('HDEL', sizes, oldest[1])
  redis.call('ZREM', streams, oldest[1])
  redis.call('DEL', prefix .. 'events:' .. oldest[1])
end
outlive(streams, millis)
outlive(sizes, millis)`)

/** stream, number of the last event seen. Gives the stream's state and then its later events, or nothing. */
export const replay: Script<ReadonlyArray<string>> = script(`
local key = prefix .. 'events:' .. ARGV[2]
local state = redis.call('ZRANGEBYSCORE', key, 0, 0)[1]
if not state then return {} end
local events = redis.call('ZRANGEBYSCORE', key, '(' .. ARGV[3], '+inf')
table.insert(events, 1, state)
return events`)
