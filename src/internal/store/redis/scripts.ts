/**
 * The store's operations, each one Lua script so that it is atomic and one round trip. `ARGV[1]` is the key prefix, and
 * time is Redis's own, so that the nodes' clocks need not agree. `docs/redis.md` describes the keys.
 */
import * as Redis from "effect/persistence/Redis"
import {
  keptTextMillis,
  maxKeptTextBytes,
  maxReplayBytes,
  maxStoredSubscriptionBytes,
  maxStreamReplayBytes,
  maxSubscriptionBytes,
  maxSubscriptions
} from "../../base/bounds.ts"
import { reserveShare } from "../../limits/pool.ts"
import { anonymous } from "../cluster.ts"
import { holdings } from "./holdings.ts"

export type Script = Redis.Script<{ params: Array<string | number>; result: unknown }>

const prelude = `
local prefix = ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local sessions, weights = prefix .. 'sessions', prefix .. 'subscription-bytes'
local streams, sizes = prefix .. 'streams', prefix .. 'event-bytes'
${holdings}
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
  sync(subscriptionPool, id)
  sync(sessionPool, id)
end

-- Redis expires a session's own keys. Its share of the common ones goes here, a few at a time.
local function sweep(millis)
  for _, old in ipairs(redis.call('ZRANGEBYSCORE', sessions, '-inf', now - millis, 'LIMIT', 0, 16)) do close(old) end
end

-- A session's score is when it was last used, or for a busy one, a moment in the near future. Gives whether it exists.
local function touch(id, millis, score, account)
  if redis.call('PEXPIRE', prefix .. 'session:' .. id, millis) == 0 then return false end
  redis.call('PEXPIRE', prefix .. 'subscriptions:' .. id, millis)
  redis.call('ZADD', sessions, 'GT', score, id)
  outlive(sessions, millis)
  outlive(weights, millis)
  sync(sessionPool, id, account)
  keep(sessionPool, millis)
  keep(subscriptionPool, millis)
  return true
end
`

/** It names no keys, since it finds most of them as it runs. Those of format 1 share no hash tag either. */
const script = (lua: string): Script =>
  Redis.script((...args: Array<string | number>) => args, {
    lua: prelude + lua,
    numberOfKeys: 0
  }).withReturnType<unknown>()

/** id, record, idle millis, max sessions, account, ids that are busy though not yet held. Gives 0 if none can go. */
export const open: Script = script(`
local id, millis, account = ARGV[2], ARGV[4], ARGV[6]
local busy = {}
for index = 7, #ARGV do busy[ARGV[index]] = true end
sweep(millis)
-- A record that is stored again may still have its place.
if redis.call('ZSCORE', sessions, id) then close(id) end
prune(sessionPool)
while redis.call('ZCARD', sessions) >= tonumber(ARGV[5]) do
  local idle = nextToGo(sessionPool, millis, now, busy, account)
  if not idle then return 0 end
  close(idle)
end
redis.call('SET', prefix .. 'session:' .. id, ARGV[3])
touch(id, millis, now, account)
return 1`)

/** id, idle millis. */
export const get: Script = script(`
touch(ARGV[2], ARGV[3], now)
return redis.call('GET', prefix .. 'session:' .. ARGV[2])`)

/** idle millis, millis for which they count as busy, ids. Gives the ids that have no record. */
export const hold: Script = script(`
local missing = {}
for index = 4, #ARGV do
  if not touch(ARGV[index], ARGV[2] + ARGV[3], now + ARGV[3]) then table.insert(missing, ARGV[index]) end
end
return missing`)

/** id. */
export const close: Script = script(`close(ARGV[2])`)

/** id, uri, idle millis. Gives 0 if there is no room. */
export const subscribe: Script = script(`
local id, uri = ARGV[2], ARGV[3]
sweep(ARGV[4])
local key, life = prefix .. 'subscriptions:' .. id, redis.call('PTTL', prefix .. 'session:' .. id)
if life < 0 or redis.call('SISMEMBER', key, uri) == 1 then return 1 end
local count, weight = redis.call('SCARD', key), #uri + 64
local bytes = (redis.call('HGET', weights, id) or 0) - 64 * count
if count >= ${maxSubscriptions} or bytes + #uri > ${maxSubscriptionBytes} then return 0 end
prune(subscriptionPool)
-- The same rule as 'Shares.fits'.
local account, free = accountOf(id), ${maxStoredSubscriptionBytes} - (redis.call('HGET', weights, 'total') or 0)
while weight > free and heldBy(subscriptionPool, account) + weight > free + ${maxStoredSubscriptionBytes * reserveShare} do
  if not audit(subscriptionPool, account) then return 0 end
end
redis.call('SADD', key, uri)
redis.call('PEXPIRE', key, life)
redis.call('HINCRBY', weights, id, weight)
redis.call('HINCRBY', weights, 'total', weight)
outlive(weights, life)
sync(subscriptionPool, id, account)
keep(subscriptionPool, life)
return 1`)

/** id, uri, idle millis. */
export const unsubscribe: Script = script(`
if redis.call('SREM', prefix .. 'subscriptions:' .. ARGV[2], ARGV[3]) == 1 then
  redis.call('HINCRBY', weights, ARGV[2], -(#ARGV[3] + 64))
  redis.call('HINCRBY', weights, 'total', -(#ARGV[3] + 64))
  sync(subscriptionPool, ARGV[2])
  keep(subscriptionPool, ARGV[4])
end`)

/**
 * stream, millis to keep it, account, 1 if finished, the event for a lost node or nothing, number of the first event,
 * events. Score 0 holds the stream's state. The event for a lost node is at -1, where an earlier release never looks.
 */
export const append: Script = script(`
local name, millis, ifLost = ARGV[2], ARGV[3], ARGV[6]
local key = prefix .. 'events:' .. name
local before = tonumber(redis.call('HGET', sizes, name) or 0)
local bytes = before == 0 and 512 or before - #(redis.call('ZRANGEBYSCORE', key, -1, -1)[1] or '')
redis.call('ZREMRANGEBYSCORE', key, -1, 0)
redis.call('ZADD', key, 0, ARGV[5] == '1' and 'v1 finished' or 'v1 open')
for index = 8, #ARGV do
  redis.call('ZADD', key, ARGV[7] + index - 8, ARGV[index])
  bytes = bytes + #ARGV[index] + 64
end
bytes = bytes + #ifLost
while bytes > ${maxStreamReplayBytes} and redis.call('ZCARD', key) > 2 do
  bytes = bytes - #redis.call('ZRANGE', key, 1, 1)[1] - 64
  redis.call('ZREMRANGEBYRANK', key, 1, 1)
end
if ifLost ~= '' then redis.call('ZADD', key, -1, ifLost) end
redis.call('PEXPIRE', key, millis)
redis.call('HSET', sizes, name, bytes)
redis.call('ZADD', streams, now + millis, name)
local total = redis.call('HINCRBY', sizes, 'total', bytes - before)
prune(streamPool)
sync(streamPool, name, ARGV[4])

local function drop(old)
  total = redis.call('HINCRBY', sizes, 'total', string.format('%d', -(redis.call('HGET', sizes, old) or 0)))
  redis.call('HDEL', sizes, old)
  redis.call('ZREM', streams, old)
  redis.call('DEL', prefix .. 'events:' .. old)
  sync(streamPool, old)
end
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', streams, '-inf', now, 'LIMIT', 0, 16)) do drop(expired) end
while total > ${maxReplayBytes} do
  local old = redis.call('ZRANGEBYSCORE', streams, '-inf', now, 'LIMIT', 0, 1)[1]
    or nextToGo(streamPool, millis, math.huge, { [name] = true })
  if not old then break end
  drop(old)
end
outlive(streams, millis)
outlive(sizes, millis)
keep(streamPool, millis)`)

/**
 * stream, number of the last event seen. Gives the stream's state, its event for a lost node or an empty text, and then its
 * later events; or nothing.
 */
export const replay: Script = script(`
local key = prefix .. 'events:' .. ARGV[2]
local state = redis.call('ZRANGEBYSCORE', key, 0, 0)[1]
if not state then return {} end
local events = redis.call('ZRANGEBYSCORE', key, '(' .. ARGV[3], '+inf')
table.insert(events, 1, redis.call('ZRANGEBYSCORE', key, -1, -1)[1] or '')
table.insert(events, 1, state)
return events`)

/**
 * id, account, owner, weight, record, the start of the text. Gives 0 if there is no room. The texts of anonymous peers are
 * in a second pool as well, by owner, which decides which of them goes when their account has to give way.
 */
export const keepText: Script = script(`
local id, account, owner, millis = ARGV[2], ARGV[3], ARGV[4], ${keptTextMillis}
local texts, guests, textSizes = prefix .. 'texts', prefix .. 'guest-texts', prefix .. 'text-bytes'
local function poolOf(name, all)
  return pool(name, all, function(each) return redis.call('ZSCORE', all, each), redis.call('HGET', textSizes, each) or 0 end)
end
local textPool, guestPool = poolOf('text', texts), poolOf('guest-text', guests)
local guest = account == '${anonymous}' and owner or nil

local function add(pool, holder)
  prune(pool)
  redis.call('ZADD', pool.all, now + millis, id)
  sync(pool, id, holder)
  outlive(pool.all, millis)
  keep(pool, millis)
end
local total = redis.call('HINCRBY', textSizes, 'total', ARGV[5])
redis.call('HSET', textSizes, id, ARGV[5])
outlive(textSizes, millis)
add(textPool, account)
if guest then add(guestPool, guest) end

local function drop(old)
  total = redis.call('HINCRBY', textSizes, 'total', string.format('%d', 0 - (redis.call('HGET', textSizes, old) or 0)))
  redis.call('HDEL', textSizes, old)
  redis.call('DEL', prefix .. 'text:' .. old, prefix .. 'text-record:' .. old)
  for _, each in ipairs({ textPool, guestPool }) do
    redis.call('ZREM', each.all, old)
    sync(each, old)
  end
end
local function choice()
  local old = nextToGo(textPool, millis, math.huge, { [id] = true }, account)
  if not (old and redis.call('ZSCORE', guests, old)) then return old end
  return nextToGo(guestPool, millis, math.huge, { [id] = true }, guest)
end
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', texts, '-inf', now, 'LIMIT', 0, 16)) do drop(expired) end
while total > ${maxKeptTextBytes} do
  local old = redis.call('ZRANGEBYSCORE', texts, '-inf', now, 'LIMIT', 0, 1)[1] or choice()
  drop(old or id)
  if not old then return 0 end
end
redis.call('SET', prefix .. 'text-record:' .. id, ARGV[6], 'PX', millis)
redis.call('SET', prefix .. 'text:' .. id, ARGV[7], 'PX', millis)
return 1`)

/** id, more of the text. Gives 0 if the text has made room for another meanwhile. */
export const extendText: Script = script(`
local key = prefix .. 'text:' .. ARGV[2]
if redis.call('EXISTS', key) == 0 then return 0 end
redis.call('APPEND', key, ARGV[3])
return 1`)
