-- Returns the limit algorithms, indexed by the values of Algorithm in policy.hpp. algorithms.hpp describes their
-- operations, and has the same arithmetic for the local store.
--
-- Each operation takes a key's state "s", as actions.lua loads it. An algorithm's "fields" names the four stored
-- numbers that belong to it. Log entries and leases are hash fields that hold "TIME:AMOUNT".
local now = ...
local call, floor, ceil, min, max = redis.call, math.floor, math.ceil, math.min, math.max
local CLOCK_WINDOW, CALENDAR_WINDOW = 2, 7

local function pack(time, amount) return string.format("%.0f:%.0f", time, amount) end

local function split(entry)
  local time, amount = string.match(entry, "^(%d+):(%d+)$")
  return tonumber(time), tonumber(amount)
end

local function plain_usage(s) return s.used end

-- A fixed window opens with the first request, on a multiple of its length, or with a calendar period.
local fixed = {
  fields = { "used", "first_hit_ms", "debt", "debt_due_ms" },
  usage = plain_usage,
}

local function refill(s)
  return s.quota > 0 and s.quota or s.limit
end

local function window_length(s, margin)
  return s.kind == CALENDAR_WINDOW and floor(s.window_ms * margin) or s.window_ms
end

local function window_end(s)
  if s.kind == CALENDAR_WINDOW then
    return s.first_hit_ms >= s.period_start_ms and s.period_end_ms or s.period_start_ms
  end
  return s.first_hit_ms - (s.kind == CLOCK_WINDOW and s.first_hit_ms % s.window_ms or 0) + s.window_ms
end

function fixed.advance(s)
  -- An expired debt has been paid, perhaps at a rate that no longer applies.
  if s.debt > 0 and now >= s.expires_at_ms then s.debt = 0 end
  local ended_ms = window_end(s)
  if s.used > 0 and now >= ended_ms then
    local is_calendar = s.kind == CALENDAR_WINDOW
    local missed = is_calendar and max(0, floor((ended_ms - s.debt_due_ms) / s.window_ms + 0.5))
      or floor((now - ended_ms) / s.window_ms)
    s.used = max(0, s.debt - missed * refill(s))
    if s.used > 0 then
      s.first_hit_ms = is_calendar and ended_ms or ended_ms + missed * s.window_ms
    end
    s.debt = max(0, s.used - refill(s))
  end
  if s.used <= s.capacity then
    s.debt = 0
  end
  s.debt_due_ms = s.debt > 0 and window_end(s) or 0
end

function fixed.reset(s)
  return s.used > 0 and window_end(s) - now + ceil(s.debt / refill(s)) * window_length(s, 1.1) or 0
end

function fixed.wait(s, amount)
  return window_end(s) - now + max(0, ceil((s.debt + amount - s.capacity) / refill(s))) * window_length(s, 0.9)
end

function fixed.take(s, amount, age_ms)
  if s.used == 0 then
    s.first_hit_ms = now - age_ms
  end
  s.used = s.used + amount
  return s.first_hit_ms
end

function fixed.overdraw(s, amount, wait_ms)
  fixed.take(s, amount, 0)
  s.debt = s.debt + (wait_ms > 0 and amount or min(amount, max(0, s.used - refill(s))))
  s.debt_due_ms = s.debt > 0 and window_end(s) or 0
  return s.first_hit_ms
end

function fixed.refund(s, amount, receipt)
  if receipt == s.first_hit_ms then
    s.used, s.debt = max(0, s.used - amount), max(0, s.debt - amount)
  end
end

-- A sliding log has one hash field for each request, numbered from first_number to just below next_number.
local log = {
  fields = { "used", "newest_ms", "first_number", "next_number" },
  usage = plain_usage,
  keeps_entries = true,
}

-- Calls visit(number, time, amount), oldest first, until visit returns true.
local function walk(s, visit)
  local first, size = s.first_number, 1
  while first < s.next_number do
    local fields = {}
    for number = first, min(first + size, s.next_number) - 1 do fields[#fields + 1] = number end
    for i, entry in ipairs(call("HMGET", s.key, unpack(fields))) do
      if entry and visit(fields[i], split(entry)) then return end
    end
    first, size = first + size, min(size * 4, 1024)
  end
end

function log.advance(s)
  local expired, oldest = {}, s.next_number
  walk(s, function(number, time, amount)
    if time + s.window_ms > now then
      oldest = number
      return true
    end
    expired[#expired + 1] = number
    s.used = s.used - amount
  end)
  s.first_number = oldest
  for i = 1, #expired, 1024 do call("HDEL", s.key, unpack(expired, i, min(i + 1023, #expired))) end
end

function log.reset(s) return s.used > 0 and s.newest_ms + s.window_ms - now or 0 end

function log.take(s, amount, age_ms)
  -- A reservation may outlive the key, and its number must not then stand for another request's entry.
  if s.reserves and s.next_number == 0 then s.first_number, s.next_number = now * 1000, now * 1000 end
  s.newest_ms, s.used, s.next_number = max(s.newest_ms, now - age_ms), s.used + amount, s.next_number + 1
  call("HSET", s.key, s.next_number - 1, pack(s.newest_ms, amount))
  return s.next_number - 1
end

function log.overdraw(s, amount, wait_ms)
  return log.take(s, amount, -wait_ms)
end

function log.refund(s, amount, number)
  local entry = call("HGET", s.key, number)
  if not entry then return end
  local time, held = split(entry)
  s.used = s.used - min(amount, held)
  if held > amount then return call("HSET", s.key, number, pack(time, held - amount)) end
  call("HDEL", s.key, number)
  if number == s.next_number - 1 then s.next_number = number end
end

function log.wait(s, amount)
  local excess, free_at = s.used + amount - s.capacity, s.newest_ms
  walk(s, function(_, time, held)
    excess, free_at = excess - held, time
    return excess <= 0
  end)
  return free_at + s.window_ms - now
end

-- A sliding window counts the clock window that starts at start_ms, plus a part of the previous window.
local sliding = { fields = { "current", "start_ms", "previous", "unused_1" } }

function sliding.advance(s)
  if now >= s.start_ms + s.window_ms then
    s.previous = now < s.start_ms + 2 * s.window_ms and s.current or 0
    s.current, s.start_ms = 0, s.start_ms + s.window_ms
  end
  if s.current == 0 and s.previous == 0 then s.start_ms = now - now % s.window_ms end
end

function sliding.usage(s)
  return s.current + ceil(s.previous * (s.window_ms - max(0, now - s.start_ms)) / s.window_ms)
end

function sliding.reset(s)
  if s.current > 0 then return s.start_ms + 2 * s.window_ms - now end
  return s.previous > 0 and s.start_ms + s.window_ms - now or 0
end

function sliding.take(s, amount)
  s.current = s.current + amount
  return s.start_ms
end

sliding.overdraw = sliding.take

function sliding.refund(s, amount, receipt)
  if receipt == s.start_ms then s.current = max(0, s.current - amount) end
  if receipt == s.start_ms - s.window_ms then s.previous = max(0, s.previous - amount) end
end

function sliding.wait(s, amount)
  local spare = s.capacity - amount - s.current
  if spare >= 0 then return s.start_ms + s.window_ms - floor(spare * s.window_ms / s.previous) - now end
  return s.start_ms + 2 * s.window_ms - floor((s.capacity - amount) * s.window_ms / s.current) - now
end

-- A token bucket tracks how much it lacked at updated_ms. A token is as many units as the window has milliseconds,
-- so every millisecond refills a whole number of units. Only the fast path of batch.lua uses key_expires_ms.
local bucket = { fields = { "deficit_units", "updated_ms", "units_per_token", "key_expires_ms" } }

function bucket.advance(s)
  -- An expired bucket has refilled, perhaps at a rate that no longer applies.
  if now >= s.expires_at_ms then s.deficit_units = 0 end
  if s.units_per_token ~= s.window_ms and s.units_per_token > 0 then
    s.deficit_units = ceil(s.deficit_units * s.window_ms / s.units_per_token)
  end
  s.deficit_units = max(0, s.deficit_units - max(0, now - s.updated_ms) * refill(s))
  s.units_per_token, s.updated_ms, s.key_expires_ms = s.window_ms, max(s.updated_ms, now), 0
end

function bucket.usage(s) return ceil(s.deficit_units / s.window_ms) end

function bucket.reset(s) return ceil(s.deficit_units / refill(s)) end

-- The receipt is when the bucket would have been full without this take.
function bucket.take(s, amount)
  local full_at = now + floor(s.deficit_units / refill(s))
  s.deficit_units = max(s.deficit_units, min(s.deficit_units + amount * s.window_ms, s.capacity * s.window_ms))
  return full_at
end

function bucket.overdraw(s, amount)
  local full_at = bucket.take(s, 0)
  s.deficit_units = s.deficit_units + amount * s.window_ms
  return full_at
end

function bucket.refund(s, amount, full_at)
  s.deficit_units = max(0, s.deficit_units - max(0, amount * s.window_ms - max(0, now - full_at) * refill(s)))
end

function bucket.wait(s, amount) return ceil((s.deficit_units - (s.capacity - amount) * s.window_ms) / refill(s)) end

-- A concurrency limit has one lease for each request. Every lease expires between first_expiry_ms and last_expiry_ms.
local leases = {
  fields = { "used", "last_expiry_ms", "first_expiry_ms", "unused_1" },
  usage = plain_usage,
  keeps_entries = true,
}

function leases.advance(s)
  if s.used == 0 or now < s.first_expiry_ms then return end
  s.used, s.first_expiry_ms = 0, s.last_expiry_ms
  local fields = call("HGETALL", s.key)
  for i = 1, #fields, 2 do
    local expiry_ms, amount = split(fields[i] == "state" and "" or fields[i + 1])
    if expiry_ms and expiry_ms <= now then
      call("HDEL", s.key, fields[i])
    elseif expiry_ms then
      s.used, s.first_expiry_ms = s.used + amount, min(s.first_expiry_ms, expiry_ms)
    end
  end
end

function leases.reset(s) return s.used > 0 and s.last_expiry_ms - now or 0 end

-- Taking a lease that exists renews it.
function leases.take(s, amount)
  local expiry_ms = now + s.window_ms
  s.first_expiry_ms = s.used == 0 and expiry_ms or min(s.first_expiry_ms, expiry_ms)
  s.last_expiry_ms = max(s.last_expiry_ms, expiry_ms)
  s.used = s.used + amount * call("HSET", s.key, s.lease, pack(expiry_ms, amount))
  return 0
end

function leases.refund(s, amount) s.used = s.used - amount * call("HDEL", s.key, s.lease) end

function leases.wait() return 1000 end

return { fixed, fixed, log, sliding, bucket, leases, fixed }
