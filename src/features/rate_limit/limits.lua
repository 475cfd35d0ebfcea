-- Applies a batch of actions to rate limits. batch.cpp puts algorithms.lua and actions.lua ahead of it, as functions.
--
-- ARGV[1] is packed. For each action: its kind, how many identical requests it stands for, and how many claims it
-- has. For each claim: algorithm, shadow, limit, burst, window, cost, detail, lease; its key is the next of KEYS.
-- The reply packs, for each claim: quota, used, reset, retry, receipt, and for how many requests it was taken.
--
-- luacheck: read globals algorithms actions
local call, pack, read, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]
local TAKE, FIXED_WINDOW, CLOCK_WINDOW, STATE_SIZE = 1, 1, 2, 56

local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local stored, values = {}, call("MGET", unpack(keys))
for i = 1, #keys do stored[keys[i]] = values[i] end

local reply, position, carry_out = {}, 1, nil
while position <= #input do
  local action, requests, claims, kind, _, limit, _, window, cost, _, _, following =
    read("<BdBBBddddds", input, position)
  local key = keys[#reply + 1]
  local state, answer = stored[key], nil

  -- The commonest case by far is a take that fits in an open window. It needs none of the rest to be loaded.
  if state and #state == STATE_SIZE and action == TAKE and claims == 1 and kind <= CLOCK_WINDOW and cost > 0 then
    local used, at, ends, override_ends = read("<dddd", state)
    local closes = (kind == FIXED_WINDOW and at or at - at % window) + window
    local total = used + requests * cost
    if used > 0 and closes == ends and ends > now and override_ends <= now and total <= limit then
      local count = pack("<d", total)
      call("SETRANGE", key, "0", count)
      stored[key] = count .. state:sub(9)
      answer = pack("<dddddd", limit, total, ends - now, total + cost > limit and ends - now or 0, at, requests)
    end
  end

  if answer then
    reply[#reply + 1], position = answer, following
  else
    carry_out = carry_out or actions(now, algorithms(now), stored)
    position = carry_out(position, reply)
  end
end
return table.concat(reply)
