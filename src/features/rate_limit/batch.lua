-- Applies a batch of actions to rate limits. batch.cpp prepends algorithms.lua and actions.lua as functions.
--
-- ARGV[1] is packed binary. Each action has its kind, the number of identical requests that it stands for, and the
-- number of its checks. Each check has algorithm, shadow, limit, burst, window_ms, cost, detail and lease, and uses
-- the next key of KEYS. For each check, the reply packs quota, used, reset_ms, retry_after_ms, receipt, and the number
-- of requests that were granted.
--
-- luacheck: read globals algorithms actions
local call, pack, read, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]
local TAKE, FIXED_WINDOW, CLOCK_WINDOW, STATE_SIZE = 1, 1, 2, 56

local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local stored, values = {}, call("MGET", unpack(keys))
for i = 1, #keys do stored[keys[i]] = values[i] end

local reply, position, run_action = {}, 1, nil
while position <= #input do
  local action, requests, checks, kind, _, limit, _, window_ms, cost, _, _, next_position =
    read("<BdBBBddddds", input, position)
  local key = keys[#reply + 1]
  local state, answer = stored[key], nil

  -- This fast path serves a take that fits in an open fixed window, without loading the other two scripts.
  if state and #state == STATE_SIZE and action == TAKE and checks == 1 and kind <= CLOCK_WINDOW and cost > 0 then
    local used, first_hit_ms, expires_at_ms, override_ends_ms = read("<dddd", state)
    local closes_ms = (kind == FIXED_WINDOW and first_hit_ms or first_hit_ms - first_hit_ms % window_ms) + window_ms
    local total = used + requests * cost
    local is_open = used > 0 and closes_ms == expires_at_ms and expires_at_ms > now
    if is_open and override_ends_ms <= now and total <= limit then
      local count = pack("<d", total)
      call("SETRANGE", key, "0", count)
      stored[key] = count .. state:sub(9)
      local reset_ms = expires_at_ms - now
      answer = pack("<dddddd", limit, total, reset_ms, total + cost > limit and reset_ms or 0, first_hit_ms, requests)
    end
  end

  if answer then
    reply[#reply + 1], position = answer, next_position
  else
    run_action = run_action or actions(now, algorithms(now), stored)
    position = run_action(position, reply)
  end
end
return table.concat(reply)
