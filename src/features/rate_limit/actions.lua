-- Gives a function that carries out any one action of limits.lua's batch.
--
-- A key's state (format 1) is seven little-endian doubles: "used" and "at" for the algorithm, "ends", the time that
-- the TTL was set for, when an override ends, its limit, and the algorithm's "a" and "b". It is the whole value, or
-- for an algorithm that keeps entries, the field "state" of a hash.
local now, algorithms, stored = ...
local call, floor, min, max = redis.call, math.floor, math.min, math.max
local TAKE, ADD, REFUND, READ, SET_LIMIT, RESET = 1, 2, 3, 4, 5, 6
local CONCURRENCY = 6
local STATE, NO_STATE = "<ddddddd", string.rep("\0", 56)
local TTL_MARGIN = 1000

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
  s.kind, s.shadow, s.limit, s.burst, s.window, s.cost, s.detail, s.lease, position =
    struct.unpack("<BBddddds", ARGV[1], position)
  s.algorithm, s.shadow = algorithms[s.kind], s.shadow == 1
  s.stored = s.algorithm.keeps_entries and call("HGET", key, "state") or stored[key]
  s.used, s.at, s.ends, s.override_ends, s.override, s.a, s.b =
    struct.unpack(STATE, s.stored and #s.stored == #NO_STATE and s.stored or NO_STATE)
  set_quota(s, s.override_ends > now and s.override or s.limit)
  s.algorithm.advance(s)
  return position
end

local function save(s, reset)
  local ends = max(now + reset, s.override_ends)
  local state = ends > now and struct.pack(STATE, s.used, s.at, ends, s.override_ends, s.override, s.a, s.b)
  if state == (s.stored or false) then return end
  if not state then
    call("DEL", s.key)
  elseif s.algorithm.keeps_entries then
    call("HSET", s.key, "state", state)
    if ends ~= s.ends then call("PEXPIRE", s.key, ends - now + TTL_MARGIN) end
  elseif ends ~= s.ends then
    call("SET", s.key, state, "PX", ends - now + TTL_MARGIN)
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
    s.override = s.cost
    set_quota(s, s.cost)
  elseif action == RESET then
    -- Leases stay, since their requests are still running.
    if s.kind ~= CONCURRENCY then s.used, s.a, s.b = 0, 0, 0 end
    s.override_ends = 0
    set_quota(s, s.limit)
  else
    assert(action == READ)
  end
  return max(0, s.override_ends - now), 0
end

-- The tables are reused from one action to the next, which spares the collector.
local states = {}

-- Appends each claim's answer to the reply, and returns where the next action starts.
return function(position, reply)
  local action, requests, claims
  action, requests, claims, position = struct.unpack("<BdB", ARGV[1], position)
  local granted = requests
  for c = 1, claims do
    local s = states[c] or {}
    states[c] = s
    position = load(s, KEYS[#reply + c], position)
    if not s.shadow then granted = how_many_fit(s, granted) end
  end
  for c = 1, claims do
    local s = states[c]
    local receipt, taken = apply(s, action, granted)
    local reset = s.algorithm.reset(s)
    save(s, reset)
    local retry = action == TAKE and retry_after(s) or 0
    reply[#reply + 1] = struct.pack("<dddddd", s.quota, s.algorithm.usage(s), reset, retry, receipt, taken)
  end
  return position
end
