#!lua
-- Applies a batch of actions to rate limits. meter.cpp is the same arithmetic for the local store.
--
-- ARGV[1] is a flat JSON array. For each action: its kind, how many identical requests it stands for, and how many
-- claims it has. For each claim: algorithm, limit, burst, window, shadow, cost, detail, lease; its key is the next of
-- KEYS. The reply has, for each claim: quota, used, reset, retry, receipt, and for how many requests it was taken.
--
-- A key is one hash (format 1). "used", "at", "a" and "b" are the algorithm's state, "limit" and "until" an override,
-- and "ends" the time that the TTL was set for. Other fields are log entries or leases, each "TIME:AMOUNT".
local call, floor, ceil, min, max = redis.call, math.floor, math.ceil, math.min, math.max
local TAKE, ADD, REFUND, READ, SET_LIMIT, RESET = 1, 2, 3, 4, 5, 6
local CLOCK_WINDOW = 2
local TTL_MARGIN = 1000

local clock = call("TIME")
local now = clock[1] * 1000 + floor(clock[2] / 1000)

local function pack(time, amount) return string.format("%.0f:%.0f", time, amount) end

local function split(entry)
  local time, amount = string.match(entry, "(%d+):(%d+)")
  return tonumber(time), tonumber(amount)
end

local function plain_usage(s) return s.used end

-- "at" is the window's first hit.
local fixed = { usage = plain_usage }

function fixed.reset(s)
  if s.used == 0 then return 0 end
  return (s.kind == CLOCK_WINDOW and s.at - s.at % s.window or s.at) + s.window - now
end

function fixed.advance(s)
  if fixed.reset(s) <= 0 then s.used = 0 end
end

function fixed.take(s, amount, age)
  if s.used == 0 then s.at = now - age end
  s.used = s.used + amount
  return s.at
end

function fixed.refund(s, amount, receipt)
  if receipt == s.at then s.used = max(0, s.used - amount) end
end

fixed.wait = fixed.reset

-- The entries are the fields numbered from "a" up to "b", and "at" is the newest one's time.
local log = { usage = plain_usage }

-- Calls visit(number, time, amount), oldest first, until it returns true.
local function walk(s, visit)
  local first, size = s.a, 1
  while first < s.b do
    local fields = {}
    for number = first, min(first + size, s.b) - 1 do fields[#fields + 1] = number end
    for i, entry in ipairs(call("HMGET", s.key, unpack(fields))) do
      if entry and visit(fields[i], split(entry)) then return end
    end
    first, size = first + size, min(size * 4, 1024)
  end
end

function log.advance(s)
  local expired, oldest = {}, s.b
  walk(s, function(number, time, amount)
    if time + s.window > now then
      oldest = number
      return true
    end
    expired[#expired + 1] = number
    s.used = s.used - amount
  end)
  s.a = oldest
  for i = 1, #expired, 1024 do call("HDEL", s.key, unpack(expired, i, min(i + 1023, #expired))) end
end

function log.reset(s) return s.used > 0 and s.at + s.window - now or 0 end

function log.take(s, amount)
  s.at, s.used, s.b = max(s.at, now), s.used + amount, s.b + 1
  call("HSET", s.key, s.b - 1, pack(s.at, amount))
  return s.b - 1
end

function log.refund(s, amount, number)
  local entry = call("HGET", s.key, number)
  if not entry then return end
  local time, held = split(entry)
  s.used = s.used - min(amount, held)
  if held > amount then return call("HSET", s.key, number, pack(time, held - amount)) end
  call("HDEL", s.key, number)
  if number == s.b - 1 then s.b = number end
end

function log.wait(s, amount)
  local excess, free_at = s.used + amount - s.capacity, s.at
  walk(s, function(_, time, held)
    excess, free_at = excess - held, time
    return excess <= 0
  end)
  return free_at + s.window - now
end

-- "used" counts the window that starts at "at", and "a" the one before it.
local sliding = {}

function sliding.advance(s)
  if now >= s.at + s.window then
    s.a, s.used, s.at = now < s.at + 2 * s.window and s.used or 0, 0, s.at + s.window
  end
  if s.used == 0 and s.a == 0 then s.at = now - now % s.window end
end

function sliding.usage(s) return s.used + ceil(s.a * (s.window - max(0, now - s.at)) / s.window) end

function sliding.reset(s)
  if s.used > 0 then return s.at + 2 * s.window - now end
  return s.a > 0 and s.at + s.window - now or 0
end

function sliding.take(s, amount)
  s.used = s.used + amount
  return s.at
end

function sliding.refund(s, amount, receipt)
  if receipt == s.at then s.used = max(0, s.used - amount) end
  if receipt == s.at - s.window then s.a = max(0, s.a - amount) end
end

function sliding.wait(s, amount)
  local spare = s.capacity - amount - s.used
  if spare >= 0 then return s.at + s.window - floor(spare * s.window / s.a) - now end
  return s.at + 2 * s.window - floor((s.capacity - amount) * s.window / s.used) - now
end

-- "used" is what the bucket lacked at "at", in units of 1/"a" token. "a" is the window, so no fraction is lost.
local bucket = {}

local function refill(s) return s.quota > 0 and s.quota or s.limit end

function bucket.advance(s)
  if now >= s.ends then s.used = 0 end -- it has refilled, perhaps at a rate that no longer applies
  if s.a ~= s.window and s.a > 0 then s.used = ceil(s.used * s.window / s.a) end
  s.used = max(0, s.used - max(0, now - s.at) * refill(s))
  s.a, s.at = s.window, max(s.at, now)
end

function bucket.usage(s) return ceil(s.used / s.window) end

function bucket.reset(s) return ceil(s.used / refill(s)) end

-- The receipt is when the bucket would have been full without this take.
function bucket.take(s, amount)
  local full_at = now + floor(s.used / refill(s))
  s.used = max(s.used, min(s.used + amount * s.window, s.capacity * s.window))
  return full_at
end

function bucket.refund(s, amount, full_at)
  s.used = max(0, s.used - max(0, amount * s.window - max(0, now - full_at) * refill(s)))
end

function bucket.wait(s, amount) return ceil((s.used - (s.capacity - amount) * s.window) / refill(s)) end

-- Each request has a lease. None lapses before "a", and all have lapsed by "at".
local leases = { usage = plain_usage }

function leases.advance(s)
  if s.used == 0 or now < s.a then return end
  s.used, s.a = 0, s.at
  local fields = call("HGETALL", s.key)
  for i = 1, #fields, 2 do
    local lapses, amount = split(fields[i + 1])
    if lapses and lapses <= now then
      call("HDEL", s.key, fields[i])
    elseif lapses then
      s.used, s.a = s.used + amount, min(s.a, lapses)
    end
  end
end

function leases.reset(s) return s.used > 0 and s.at - now or 0 end

-- Taking a lease that exists renews it.
function leases.take(s, amount)
  local lapses = now + s.window
  s.a, s.at = s.used == 0 and lapses or min(s.a, lapses), max(s.at, lapses)
  s.used = s.used + amount * call("HSET", s.key, s.lease, pack(lapses, amount))
  return 0
end

function leases.refund(s, amount) s.used = s.used - amount * call("HDEL", s.key, s.lease) end

function leases.wait() return 1000 end

local algorithms = { fixed, fixed, log, sliding, bucket, leases }

local function set_quota(s, quota)
  s.quota = quota
  if quota == s.limit then
    s.capacity = s.burst
  elseif s.burst == s.limit or quota == 0 then
    s.capacity = quota
  else
    s.capacity = min(max(floor(s.burst * quota / s.limit), 1), 1e12)
  end
end

-- The tables are reused from one action to the next, which spares the collector.
local function load(s, key, input, i)
  local stored = call("HMGET", key, "used", "at", "a", "b", "ends", "until")
  s.key, s.kind, s.limit, s.burst, s.window = key, input[i], input[i + 1], input[i + 2], input[i + 3]
  s.shadow, s.cost, s.detail, s.lease = input[i + 4] == 1, input[i + 5], input[i + 6], input[i + 7]
  s.used, s.at, s.a, s.b = (stored[1] or 0) + 0, (stored[2] or 0) + 0, (stored[3] or 0) + 0, (stored[4] or 0) + 0
  s.ends, s.override_ends = (stored[5] or 0) + 0, (stored[6] or 0) + 0
  s.old_used, s.old_at, s.old_a, s.old_b = s.used, s.at, s.a, s.b
  set_quota(s, s.override_ends > now and call("HGET", key, "limit") + 0 or s.limit)
  s.algorithm = algorithms[s.kind]
  s.algorithm.advance(s)
end

local function save(s, reset)
  local ends = max(now + reset, s.override_ends)
  if ends <= now then
    if s.ends > 0 then call("DEL", s.key) end
  elseif ends ~= s.ends or s.at ~= s.old_at or s.a ~= s.old_a or s.b ~= s.old_b then
    if s.algorithm == fixed then
      call("HSET", s.key, "used", s.used, "at", s.at, "ends", ends)
    else
      call("HSET", s.key, "used", s.used, "at", s.at, "a", s.a, "b", s.b, "ends", ends)
    end
    if ends ~= s.ends then call("PEXPIRE", s.key, ends - now + TTL_MARGIN) end
  elseif s.used ~= s.old_used then
    call("HSET", s.key, "used", s.used)
  end
end

local function how_many_fit(s, most)
  if s.cost == 0 then return most end
  return max(0, min(most, floor((s.capacity - s.algorithm.usage(s)) / s.cost)))
end

local function retry_after(s)
  if how_many_fit(s, 1) == 1 then return 0 end
  local lowered_for = s.quota < s.limit and s.override_ends - now
  if s.cost > s.capacity then return lowered_for or s.window end
  return max(1, min(s.algorithm.wait(s, s.cost), lowered_for or math.huge))
end

local function apply(s, action, granted)
  local algorithm = s.algorithm
  if action == TAKE or action == ADD then
    local count = action == ADD and 1 or s.shadow and how_many_fit(s, granted) or granted
    return count * s.cost > 0 and algorithm.take(s, count * s.cost, s.detail) or 0, count
  elseif action == REFUND then
    algorithm.refund(s, s.cost, s.detail)
  elseif action == SET_LIMIT then
    s.override_ends = now + s.detail
    set_quota(s, s.cost)
    call("HSET", s.key, "limit", s.cost, "until", s.override_ends)
  elseif action == RESET then
    -- Leases stay, since their requests are still running.
    if algorithm ~= leases then s.used, s.a, s.b = 0, 0, 0 end
    s.override_ends = 0
    set_quota(s, s.limit)
    call("HDEL", s.key, "limit", "until")
  else
    assert(action == READ)
  end
  return max(0, s.override_ends - now), 0
end

local input, states, reply = cjson.decode(ARGV[1]), {}, {}
local i, keys_used, size = 1, 0, 0
while input[i] do
  local action, requests, claims = input[i], input[i + 1], input[i + 2]
  local granted = requests
  i = i + 3
  for c = 1, claims do
    local s = states[c] or {}
    states[c] = s
    load(s, KEYS[keys_used + c], input, i)
    if not s.shadow then granted = how_many_fit(s, granted) end
    i = i + 8
  end
  keys_used = keys_used + claims
  for c = 1, claims do
    local s = states[c]
    local receipt, taken = apply(s, action, granted)
    local reset = s.algorithm.reset(s)
    save(s, reset)
    local retry = action == TAKE and taken < requests and retry_after(s) or 0
    reply[size + 1], reply[size + 2], reply[size + 3] = s.quota, s.algorithm.usage(s), reset
    reply[size + 4], reply[size + 5], reply[size + 6] = retry, receipt, taken
    size = size + 6
  end
end
return reply
