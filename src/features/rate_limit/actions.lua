-- Returns a function that runs one action of the batch that batch.lua receives.
--
-- A key's state (format 1) is seven little-endian doubles:
--   1, 2  the algorithm's first two fields, which algorithms.lua names
--   3     the time at which the state expires, from which the key's TTL was set
--   4, 5  the time at which an override ends, and the override's limit
--   6, 7  the algorithm's last two fields
-- The state is the key's whole value, or the hash field "state" if the algorithm keeps entries. Times are Unix times
-- in milliseconds.
local now, algorithms, stored = ...
local call, floor, min, max = redis.call, math.floor, math.min, math.max
local TAKE, ADD, REFUND, READ, SET_LIMIT, RESET = 1, 2, 3, 4, 5, 6
local CONCURRENCY = 6
local STATE, NO_STATE = "<ddddddd", string.rep("\0", 56)
local TTL_MARGIN_MS = 1000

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

local function load(s, key, position)
  s.key = key
  s.kind, s.shadow, s.limit, s.burst, s.window_ms, s.cost, s.detail, s.lease, position =
    struct.unpack("<BBddddds", ARGV[1], position)
  s.algorithm, s.shadow = algorithms[s.kind], s.shadow == 1
  s.stored = s.algorithm.keeps_entries and call("HGET", key, "state") or stored[key]
  local fields = s.algorithm.fields
  s[fields[1]], s[fields[2]], s.expires_at_ms, s.override_ends_ms, s.override_limit, s[fields[3]], s[fields[4]] =
    struct.unpack(STATE, s.stored and #s.stored == #NO_STATE and s.stored or NO_STATE)
  set_quota(s, s.override_ends_ms > now and s.override_limit or s.limit)
  s.algorithm.advance(s)
  return position
end

local function save(s, reset_ms)
  local expires_at_ms = max(now + reset_ms, s.override_ends_ms)
  local fields = s.algorithm.fields
  local state = expires_at_ms > now and struct.pack(STATE,
    s[fields[1]], s[fields[2]], expires_at_ms, s.override_ends_ms, s.override_limit, s[fields[3]], s[fields[4]])
  if state == (s.stored or false) then return end
  if not state then
    call("DEL", s.key)
  elseif s.algorithm.keeps_entries then
    call("HSET", s.key, "state", state)
    if expires_at_ms ~= s.expires_at_ms then call("PEXPIRE", s.key, expires_at_ms - now + TTL_MARGIN_MS) end
  elseif expires_at_ms ~= s.expires_at_ms then
    call("SET", s.key, state, "PX", expires_at_ms - now + TTL_MARGIN_MS)
  else
    call("SET", s.key, state, "KEEPTTL")
  end
  stored[s.key] = state
end

local function how_many_fit(s, most)
  if s.cost == 0 then return most end
  return max(0, min(most, floor((s.capacity - s.algorithm.usage(s)) / s.cost)))
end

local function retry_after(s)
  if how_many_fit(s, 1) == 1 then return 0 end
  local lowered_for = s.quota < s.limit and s.override_ends_ms - now
  if s.cost > s.capacity then return lowered_for or s.window_ms end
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
    s.override_ends_ms = now + s.detail
    s.override_limit = s.cost
    set_quota(s, s.cost)
  elseif action == RESET then
    -- A reset keeps the second field, which is a time. Leases are kept too, because their requests are still running.
    if s.kind ~= CONCURRENCY then
      local fields = algorithm.fields
      s[fields[1]], s[fields[3]], s[fields[4]] = 0, 0, 0
    end
    s.override_ends_ms = 0
    set_quota(s, s.limit)
  else
    assert(action == READ)
  end
  return max(0, s.override_ends_ms - now), 0
end

-- The state tables are reused between actions, which reduces garbage collection.
local states = {}

-- Appends each check's result to the reply, and returns the position of the next action in ARGV[1].
return function(position, reply)
  local action, requests, checks
  action, requests, checks, position = struct.unpack("<BdB", ARGV[1], position)
  local granted = requests
  for c = 1, checks do
    local s = states[c] or {}
    states[c] = s
    position = load(s, KEYS[#reply + c], position)
    if not s.shadow then granted = how_many_fit(s, granted) end
  end
  for c = 1, checks do
    local s = states[c]
    local receipt, taken = apply(s, action, granted)
    local reset_ms = s.algorithm.reset(s)
    save(s, reset_ms)
    local retry = action == TAKE and retry_after(s) or 0
    reply[#reply + 1] = struct.pack("<dddddd", s.quota, s.algorithm.usage(s), reset_ms, retry, receipt, taken)
  end
  return position
end
