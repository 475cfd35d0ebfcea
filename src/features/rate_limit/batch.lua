-- Applies a batch of actions to rate limits. batch.cpp prepends algorithms.lua and actions.lua as functions.
--
-- ARGV[1] is packed binary. It starts with the number of checks, the batch's sequence number, and whether this call is
-- a recovery. Each action has its kind, the number of identical requests that it stands for, and the number of its
-- checks. read_check() lists what a check has. KEYS are one for each check, one for each check that has a history, and
-- if the sequence number is above 0, the sender's journal key. For each check, the reply packs quota, used, reset_ms,
-- retry_after_ms (or, below 0, the delay), receipt, and the number of requests that were granted.
--
-- The journal key (format 1) holds the latest sequence number, whether that batch was recovered, and its reply. A
-- sender that got no reply sends the batch again as a recovery. That undoes the durable takes if they were applied,
-- since the sender has decided those requests by itself, and applies the other durable actions if they were not.
--
-- luacheck: read globals algorithms actions
local call, pack, read, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]
local ceil, floor = math.ceil, math.floor
local TAKE, REFUND, FIXED_WINDOW, CLOCK_WINDOW, TOKEN_BUCKET, CALENDAR_WINDOW = 1, 3, 1, 2, 5, 7
local STATE_SIZE, LONG_STATE_SIZE, RESULT_SIZE, JOURNAL_TTL_MS = 56, 96, 48, "7200000"

local check_count, sequence, recovers, position = read("<ddB", input)
local journal, earlier_reply = sequence > 0 and keys[#keys], nil
local noted = journal and call("GET", journal)
if noted then
  local noted_sequence, was_recovered, reply_start = read("<dB", noted)
  if noted_sequence > sequence or (noted_sequence == sequence and (was_recovered == 1 or recovers == 0)) then
    return ""
  end
  earlier_reply = noted_sequence == sequence and noted:sub(reply_start)
end

local clock = call("TIME")
local now = clock[1] * 1000 + floor(clock[2] / 1000)
local stored, values = {}, call("MGET", unpack(keys, 1, check_count))
for i = 1, check_count do
  stored[keys[i]] = values[i]
end

local reply, checks_read, histories_read, run_action = {}, 0, 0, nil
-- The tables are reused between actions, which reduces garbage collection.
local checks = {}

-- A history (format 1) is a hash for one month, from the day of the month to the usage.
local function record(s, amount)
  if s.history and amount ~= 0 and call("HINCRBY", s.history, s.day, amount == 1 and "1" or amount) == amount then
    call("PEXPIRE", s.history, s.history_ttl_ms)
  end
end

local function read_check(s)
  local shadow, is_extended
  s.kind, shadow, is_extended, s.limit, s.burst, s.window_ms, s.cost, s.detail, s.lease, position =
    read("<BBBddddds", input, position)
  checks_read = checks_read + 1
  s.key, s.shadow = keys[checks_read], shadow == 1
  if is_extended == 0 then
    s.ban_ms, s.delay_ms, s.reserves, s.is_variable, s.history = 0, 0, false, false, false
    return
  end
  -- The sender gives the boundary of a calendar period that is nearest to its own clock, and those on both sides.
  local reserves, is_variable, before, boundary, after
  reserves, is_variable, s.ban_ms, s.delay_ms, s.real_cost, s.history_ttl_ms, before, boundary, after, s.day, position =
    read("<BBddddddds", input, position)
  s.reserves, s.is_variable, s.history = reserves == 1, is_variable == 1, false
  if now < boundary then
    s.period_start_ms, s.period_end_ms = before, boundary
  else
    s.period_start_ms, s.period_end_ms = boundary, after
  end
  if s.day ~= "" then
    histories_read = histories_read + 1
    s.history = keys[check_count + histories_read]
  end
end

-- The two fast paths serve takes that fit with nothing unusual about them, without loading the other two scripts. The
-- first is for one check of an open fixed window.
local function took_from_one_window()
  local action, requests, count, kind, _, is_extended, limit, _, window_ms, cost, _, _, next_position =
    read("<BdBBBBddddds", input, position)
  local key = keys[checks_read + 1]
  local state = stored[key]
  if not state or #state ~= STATE_SIZE or action ~= TAKE or count ~= 1 or kind > CLOCK_WINDOW or is_extended == 1 then
    return false
  end
  local used, first_hit_ms, expires_at_ms, override_ends_ms = read("<dddd", state)
  local closes_ms = (kind == FIXED_WINDOW and first_hit_ms or first_hit_ms - first_hit_ms % window_ms) + window_ms
  local total, reset_ms = used + requests * cost, expires_at_ms - now
  if used == 0 or cost == 0 or closes_ms ~= expires_at_ms or reset_ms <= 0 or override_ends_ms > now or total > limit then
    return false
  end
  local packed = pack("<d", total)
  call("SETRANGE", key, "0", packed)
  stored[key] = packed .. state:sub(9)
  reply[#reply + 1] = pack("<dddddd", limit, total, reset_ms, total + cost > limit and reset_ms or 0, first_hit_ms, requests)
  position, checks_read = next_position, checks_read + 1
  return true
end

-- Works out the new state and the result of a take that leaves room for another, and gives false for any other take.
local function plan_take(s, requests)
  local state, kind, window_ms, cost = stored[s.key], s.kind, s.window_ms, s.cost
  local first, second, expires_at_ms, override_ends_ms, third, ban_ends_ms, _ = 0, 0, 0, 0, window_ms, 0, nil
  if state and #state == STATE_SIZE then
    first, second, expires_at_ms, override_ends_ms, _, third = read("<dddddd", state)
  elseif state and #state == LONG_STATE_SIZE then
    first, second, expires_at_ms, override_ends_ms, _, third, _, ban_ends_ms = read("<dddddddd", state)
  end
  if override_ends_ms > now or ban_ends_ms > now or cost == 0 then
    return false
  end

  local used, reset_ms, receipt
  if kind == TOKEN_BUCKET and third == window_ms and second <= now then
    local deficit = now < expires_at_ms and first - (now - second) * s.limit or 0
    deficit = deficit > 0 and deficit or 0
    receipt, first, second = now + floor(deficit / s.limit), deficit + requests * cost * window_ms, now
    used, reset_ms = ceil(first / window_ms), ceil(first / s.limit)
  elseif kind == CALENDAR_WINDOW and first > 0 and third == 0 and second >= s.period_start_ms then
    first = first + requests * cost
    used, reset_ms, receipt = first, s.period_end_ms - now, second
  end
  if not used or used + cost > s.burst then
    return false
  end
  s.next_ttl_ms = now + reset_ms ~= expires_at_ms and reset_ms + 1000
  s.next_state = s.is_variable
      and pack("<dddddddddddd", first, second, now + reset_ms, 0, 0, third, 0, 0, s.limit, s.burst, window_ms, kind)
    or pack("<ddddddd", first, second, now + reset_ms, 0, 0, third, 0)
  s.result = pack("<dddddd", s.limit, used, reset_ms, 0, receipt, requests)
  return true
end

-- The second is for buckets and calendar windows, which is what plans are made of.
local function took_from_plan(requests, count)
  for c = 1, count do
    if not plan_take(checks[c], requests) then
      return false
    end
  end
  for c = 1, count do
    local s = checks[c]
    if s.next_ttl_ms then
      call("SET", s.key, s.next_state, "PX", string.format("%d", s.next_ttl_ms))
    else
      call("SET", s.key, s.next_state, "KEEPTTL")
    end
    stored[s.key], reply[#reply + 1] = s.next_state, s.result
    record(s, requests * s.cost)
  end
  return true
end

local function run(action, requests, list, count)
  run_action = run_action or actions(now, algorithms(now), stored, record)
  run_action(action, requests, list, count, reply)
end

local function recover(action, count)
  for c = 1, count do
    local s = checks[c]
    local is_durable = s.reserves or s.history
    if is_durable and action ~= TAKE and not earlier_reply then
      run(action, 1, { s }, 1)
    elseif is_durable and action == TAKE and earlier_reply then
      local _, _, _, _, receipt, taken = read("<dddddd", earlier_reply, (checks_read - count + c - 1) * RESULT_SIZE + 1)
      s.cost, s.detail = s.cost * taken, receipt
      if s.cost > 0 then
        run(REFUND, 1, { s }, 1)
      end
    end
  end
end

while position <= #input do
  if recovers == 1 or not took_from_one_window() then
    local action, requests, count
    action, requests, count, position = read("<BdB", input, position)
    for c = 1, count do
      checks[c] = checks[c] or {}
      read_check(checks[c])
    end
    if recovers == 1 then
      recover(action, count)
    elseif action ~= TAKE or not took_from_plan(requests, count) then
      run(action, requests, checks, count)
    end
  end
end

local answer = recovers == 1 and "" or table.concat(reply)
if journal then
  call("SET", journal, pack("<dB", sequence, recovers) .. answer, "PX", JOURNAL_TTL_MS)
end
return answer
