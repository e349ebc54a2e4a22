/**
 * Lua that keeps an index of who holds what of each shared pool. The keys of format 1 stay the truth, since a node of an
 * earlier release writes, uses and deletes them and knows nothing of the index. So the index is checked against them
 * before it is acted on, a little at a time, and it can be rebuilt from them.
 *
 * A pool has three keys, which expire together:
 * - `<pool>-shares` ranks the accounts by what they hold;
 * - `<pool>-order` has `<account> <time> <member>` for each member, so that it sorts by account and then by age;
 * - `<pool>-entries` maps each member to its weight and its place in that order.
 */
import { anonymous } from "../cluster.ts"

/** It needs `prefix`, and the names of the keys of format 1. */
export const holdings: string = `
-- 'read' gives a member's time and weight, or nothing if it is gone. 'all' is the sorted set of all members.
local function pool(name, all, read)
  local key = prefix .. name
  return { shares = key .. '-shares', order = key .. '-order', entries = key .. '-entries', cursor = key .. '-cursor',
    all = all, read = read }
end
local sessionPool = pool('session', sessions, function(id) return redis.call('ZSCORE', sessions, id), 1 end)
local streamPool = pool('stream', streams, function(name)
  return redis.call('ZSCORE', streams, name), redis.call('HGET', sizes, name) or 512
end)
local subscriptionPool = pool('subscription', nil, function(id)
  local weight = tonumber(redis.call('HGET', weights, id) or 0)
  return weight > 0 and 0, weight
end)

-- A member starts with its session's id. A record is not parsed, since Lua's JSON refuses some names that clients have.
local function accountOf(member)
  local id = string.match(member, '^[^:]*')
  local entry = redis.call('HGET', sessionPool.entries, id)
  if entry then return string.match(entry, ' (%S+)') end
  local record = redis.call('GET', prefix .. 'session:' .. id) or ''
  return string.match(record, ',"owner":"([^" ]+)"[^{}]*}$') or '${anonymous}'
end

local function heldBy(pool, account)
  return tonumber(redis.call('ZSCORE', pool.shares, account) or 0)
end

-- Makes the index agree with the truth about one member. Gives whether it did not before.
local function sync(pool, member, account)
  local entry = redis.call('HGET', pool.entries, member)
  local before, place, holder = string.match(entry or '', '^(%d+) ((%S+) .*)$')
  local time, weight = pool.read(member)
  if not time and not entry then return false end
  account = holder or account or accountOf(member)
  local newPlace = time and string.format('%s %017.3f %s', account, time, member)
  before, weight = tonumber(before or 0), time and tonumber(weight) or 0
  if newPlace == place and weight == before then return false end
  if time then
    redis.call('ZADD', pool.order, 0, newPlace)
    redis.call('HSET', pool.entries, member, string.format('%d %s', weight, newPlace))
  else
    redis.call('HDEL', pool.entries, member)
  end
  -- Only now, since a key that is emptied loses its expiry.
  if place and place ~= newPlace then redis.call('ZREM', pool.order, place) end
  if weight ~= before and tonumber(redis.call('ZINCRBY', pool.shares, weight - before, account)) <= 0 then
    redis.call('ZREM', pool.shares, account)
  end
  return true
end

-- Twice as long as is needed, so that most calls have nothing to do.
local function keep(pool, millis)
  local keys = { pool.shares, pool.order, pool.entries }
  for _, key in ipairs(keys) do
    local life = redis.call('PTTL', key)
    if life == -2 then return end
    if life < tonumber(millis) then
      for _, each in ipairs(keys) do redis.call('PEXPIRE', each, string.format('%d', 2 * millis)) end
      return
    end
  end
end

-- Checks a few entries for each that is added, so that those which an earlier release has deleted cannot pile up.
-- If Redis has evicted one of the three keys, the index starts afresh.
local function prune(pool)
  local count = redis.call('HLEN', pool.entries)
  if count ~= redis.call('ZCARD', pool.order) or (count > 0) ~= (redis.call('EXISTS', pool.shares) == 1) then
    redis.call('DEL', pool.shares, pool.order, pool.entries)
  end
  for _, member in ipairs(redis.call('HRANDFIELD', pool.entries, 4)) do sync(pool, member) end
end

-- Takes in one more page of the members that an earlier release has added.
local function adopt(pool, millis)
  if redis.call('ZCARD', pool.all) <= redis.call('HLEN', pool.entries) then return end
  local page = redis.call('ZSCAN', pool.all, redis.call('GET', pool.cursor) or 0, 'COUNT', 512)
  for index = 1, #page[2], 2 do
    if redis.call('HEXISTS', pool.entries, page[2][index]) == 0 then sync(pool, page[2][index]) end
  end
  redis.call('SET', pool.cursor, page[1], 'PX', millis)
  keep(pool, millis)
end

-- The ranks in the order at which an account's members start, and past which they end.
local function span(pool, account)
  local first = redis.call('ZLEXCOUNT', pool.order, '-', '(' .. account .. ' ')
  return first, redis.call('ZLEXCOUNT', pool.order, '-', '(' .. account .. '!')
end

local function memberAt(pool, rank)
  local time, member = string.match(redis.call('ZRANGE', pool.order, rank, rank)[1], '^%S+ (%S+) (.*)$')
  return member, tonumber(time)
end

-- Checks eight of an account's members, evenly spread. Gives whether any was out of date.
local function audit(pool, account)
  local first, past = span(pool, account)
  local sample, changed = {}, false
  for rank = first, past - 1, math.max(1, math.ceil((past - first) / 8)) do table.insert(sample, (memberAt(pool, rank))) end
  for _, member in ipairs(sample) do changed = sync(pool, member) or changed end
  return changed
end

-- An account's oldest member that is no later than 'latest' and is not spared; or else whether the index was wrong.
local function oldestOf(pool, account, latest, spared)
  local first, past = span(pool, account)
  for rank = first, past - 1 do
    local member, time = memberAt(pool, rank)
    if time > latest then break end
    if not spared[member] then
      if sync(pool, member) or audit(pool, account) then return nil, true end
      return member
    end
  end
end

-- The oldest member that can go, of whoever holds most. An asker goes before those who hold just as much, and nothing is
-- taken from one who holds less. Of other equals, the one with the pool's oldest member goes first.
local function choose(pool, latest, spared, asker)
  local own = asker and heldBy(pool, asker) or 0
  local eldest = redis.call('ZRANGE', pool.all, 0, 0)[1]
  local entry = eldest and redis.call('HGET', pool.entries, eldest)
  local first = { asker or false, entry and string.match(entry, ' (%S+)') }
  local level
  for rank = 0, redis.call('ZCARD', pool.shares) - 1 do
    local share = redis.call('ZREVRANGE', pool.shares, rank, rank, 'WITHSCORES')
    local held, accounts = tonumber(share[2]), {}
    if held < own then break end
    for _, account in ipairs(held ~= level and first or {}) do
      if account and heldBy(pool, account) == held then table.insert(accounts, account) end
    end
    level = held
    table.insert(accounts, share[1])
    for _, account in ipairs(accounts) do
      local member, wrong = oldestOf(pool, account, latest, spared)
      if member or wrong then return member, wrong end
    end
  end
end

local function nextToGo(pool, millis, latest, spared, asker)
  adopt(pool, millis)
  local member, wrong = choose(pool, latest, spared, asker)
  if wrong then
    -- Entries that were out of date may have hidden some that are missing.
    repeat member, wrong = choose(pool, latest, spared, asker) until not wrong
    adopt(pool, millis)
    repeat member, wrong = choose(pool, latest, spared, asker) until not wrong
  end
  if member then return member end
  for _, unknown in ipairs(redis.call('ZRANGEBYSCORE', pool.all, '-inf', latest, 'LIMIT', 0, 16)) do
    if not spared[unknown] and redis.call('HEXISTS', pool.entries, unknown) == 0 then return unknown end
  end
end
`
