-- Returns a function that runs one action of the batch that batch.lua receives.
--
-- A key's state (format 1) is seven little-endian doubles, or twelve if it is banned or has a variable policy:
--   1, 2   the algorithm's first two fields, which algorithms.lua names
--   3      the time at which the state expires, from which the key's TTL was set
--   4, 5   the time at which an override ends, and the override's limit
--   6, 7   the algorithm's last two fields
--   8      the time at which a ban ends
--   9-12   the limit, burst, window and algorithm that the key was last counted under
-- The state is the key's whole value, or the hash field "state" if the algorithm keeps entries. Times are Unix times
-- in milliseconds.
local now, algorithms, stored, record = ...
local call, floor, min, max = redis.call, math.floor, math.min, math.max

local TAKE, ADD, REFUND, READ, SET_LIMIT, RESET, SETTLE, RECORD = 1, 2, 3, 4, 5, 6, 7, 8
local CONCURRENCY = 6
local STATE, NO_STATE, LONG_STATE_SIZE = "<ddddddd", string.rep("\0", 56), 96
local TTL_MARGIN_MS, LONGEST_MS = 1000, 3650 * 86400000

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

local function load(s)
  s.algorithm, s.waits_ms = algorithms[s.kind], 0
  s.stored = s.algorithm.keeps_entries and call("HGET", s.key, "state") or stored[s.key]
  local size, fields = s.stored and #s.stored, s.algorithm.fields
  s[fields[1]], s[fields[2]], s.expires_at_ms, s.override_ends_ms, s.override_limit, s[fields[3]], s[fields[4]] =
    struct.unpack(STATE, (size == #NO_STATE or size == LONG_STATE_SIZE) and s.stored or NO_STATE)
  s.ban_ends_ms = size == LONG_STATE_SIZE and struct.unpack("<d", s.stored, #NO_STATE + 1) or 0
  -- A reservation of nothing still needs a budget that is not spent.
  s.needed = s.reserves and max(s.cost, 1) or s.cost
  set_quota(s, s.override_ends_ms > now and s.override_limit or s.limit)
  s.algorithm.advance(s)
end

local function save(s, reset_ms)
  local expires_at_ms = max(now + reset_ms, s.override_ends_ms, s.ban_ends_ms)
  local fields = s.algorithm.fields
  local state = expires_at_ms > now
    and struct.pack(STATE, s[fields[1]], s[fields[2]], expires_at_ms, s.override_ends_ms, s.override_limit,
      s[fields[3]], s[fields[4]])
  if state and (s.is_variable or s.ban_ends_ms > now) then
    state = state .. struct.pack("<ddddd", s.ban_ends_ms, s.limit, s.burst, s.window_ms, s.kind)
  end
  if state == (s.stored or false) then
    return
  end
  if not state then
    call("DEL", s.key)
  elseif s.algorithm.keeps_entries then
    call("HSET", s.key, "state", state)
    if expires_at_ms ~= s.expires_at_ms then
      call("PEXPIRE", s.key, expires_at_ms - now + TTL_MARGIN_MS)
    end
  elseif expires_at_ms ~= s.expires_at_ms then
    call("SET", s.key, state, "PX", expires_at_ms - now + TTL_MARGIN_MS)
  else
    call("SET", s.key, state, "KEEPTTL")
  end
  stored[s.key] = state
end

local function how_many_fit(s, most)
  local room = s.capacity - s.algorithm.usage(s)
  if s.ban_ends_ms > now or (s.needed > 0 and room < s.needed) then
    return 0
  end
  return s.cost == 0 and most or min(most, floor(room / s.cost))
end

-- A take that may be delayed always stands for one request.
local function how_many_pass(s, most)
  local count = how_many_fit(s, most)
  if count > 0 or s.delay_ms == 0 or s.kind == CONCURRENCY or s.ban_ends_ms > now or s.needed > s.capacity then
    return count
  end
  local wait_ms = max(1, s.algorithm.wait(s, s.needed))
  s.waits_ms = wait_ms <= s.delay_ms and wait_ms or 0
  return s.waits_ms > 0 and most or 0
end

local function time_until_it_passes(s)
  if s.needed == 0 or s.algorithm.usage(s) + s.needed <= s.capacity then
    return 0
  end
  local lowered_for = s.quota < s.limit and s.override_ends_ms - now
  if s.needed > s.capacity then
    return lowered_for or s.window_ms
  end
  local wait_ms = s.algorithm.wait(s, s.needed) - (s.kind == CONCURRENCY and 0 or s.delay_ms)
  return max(1, min(wait_ms, lowered_for or LONGEST_MS, LONGEST_MS))
end

-- Returns the receipt, the number of requests that were granted, and the time until a take would pass.
local function take(s, requests, granted)
  local count = s.shadow and min(granted, how_many_pass(s, requests)) or granted
  local amount, receipt = count * s.cost, 0
  if amount > 0 then
    receipt = s.waits_ms > 0 and s.algorithm.overdraw(s, amount, s.waits_ms) or s.algorithm.take(s, amount, 0)
    record(s, amount)
  end
  if s.waits_ms > 0 then
    return receipt, count, count > 0 and -s.waits_ms or 0
  end
  local retry_ms = time_until_it_passes(s)
  if retry_ms > 0 and count < requests and s.ban_ends_ms <= now and s.ban_ms > 0 then
    s.ban_ends_ms = now + s.ban_ms
  end
  return receipt, count, max(retry_ms, s.ban_ends_ms - now)
end

local function apply(s, action)
  local algorithm = s.algorithm
  if action == ADD then
    return s.cost > 0 and algorithm.take(s, s.cost, s.detail) or 0, 1, 0
  elseif action == REFUND or action == SETTLE then
    local change = (action == SETTLE and s.real_cost or 0) - s.cost
    if change > 0 then
      algorithm.overdraw(s, change, 0)
    else
      algorithm.refund(s, -change, s.detail)
    end
    record(s, change)
    -- A ban that only running reservations had brought about ends when they turn out to cost less.
    if action == SETTLE and change < 0 and algorithm.usage(s) + s.cost <= s.capacity then s.ban_ends_ms = 0 end
  elseif action == SET_LIMIT then
    s.override_ends_ms, s.override_limit, s.ban_ends_ms = now + s.detail, s.cost, 0
    set_quota(s, s.cost)
  elseif action == RESET then
    -- A reset keeps the second field, which is a time. Leases are kept too, because their requests are still running.
    if s.kind ~= CONCURRENCY then
      local fields = algorithm.fields
      s[fields[1]], s[fields[3]], s[fields[4]] = 0, 0, 0
    end
    s.override_ends_ms, s.ban_ends_ms = 0, 0
    set_quota(s, s.limit)
  else
    assert(action == READ)
  end
  return max(0, s.override_ends_ms - now), 0, max(0, s.ban_ends_ms - now)
end

-- Runs the action on the first `count` of `checks`, and appends their results to the reply.
return function(action, requests, checks, count, reply)
  if action == RECORD then
    record(checks[1], checks[1].cost)
    reply[#reply + 1] = struct.pack("<dddddd", 0, 0, 0, 0, 0, 0)
    return
  end
  local granted = requests
  for c = 1, count do
    local s = checks[c]
    load(s)
    if action == TAKE and not s.shadow then
      granted = min(granted, how_many_pass(s, requests))
    end
  end
  for c = 1, count do
    local s = checks[c]
    local receipt, taken, retry_ms
    if action == TAKE then
      receipt, taken, retry_ms = take(s, requests, granted)
    else
      receipt, taken, retry_ms = apply(s, action)
    end
    local reset_ms = min(s.algorithm.reset(s), LONGEST_MS)
    save(s, reset_ms)
    reply[#reply + 1] = struct.pack("<dddddd", s.quota, s.algorithm.usage(s), reset_ms, retry_ms, receipt, taken)
  end
end
