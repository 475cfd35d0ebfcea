-- The algorithms, by their number in claim.hpp. meter.cpp is the same arithmetic for the local store.
-- Each works on a state "s" as actions.lua loads it. Log entries and leases are hash fields that hold "TIME:AMOUNT".
local now = ...
local call, floor, ceil, min, max = redis.call, math.floor, math.ceil, math.min, math.max
local CLOCK_WINDOW = 2

local function pack(time, amount) return string.format("%.0f:%.0f", time, amount) end

local function split(entry)
  local time, amount = string.match(entry, "^(%d+):(%d+)$")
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
local log = { usage = plain_usage, keeps_entries = true }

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

function log.take(s, amount, age)
  s.at, s.used, s.b = max(s.at, now - age), s.used + amount, s.b + 1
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
local leases = { usage = plain_usage, keeps_entries = true }

function leases.advance(s)
  if s.used == 0 or now < s.a then return end
  s.used, s.a = 0, s.at
  local fields = call("HGETALL", s.key)
  for i = 1, #fields, 2 do
    local lapses, amount = split(fields[i] == "state" and "" or fields[i + 1])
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

return { fixed, fixed, log, sliding, bucket, leases }
