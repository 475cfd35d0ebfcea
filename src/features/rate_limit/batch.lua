-- Applies a batch of actions to rate limits. batch.cpp prepends algorithms.lua and actions.lua as functions.
--
-- ARGV[1] is packed binary. It starts with the number of checks, the batch's sequence number, and whether this call is
-- a recovery. Each action has its kind, the number of identical requests that it stands for, and the number of its
-- checks, which is 0 if they are those of the action before it. read_check() lists what a check has. KEYS are one for
-- each check, one for each check that has a history, and if the sequence number is above 0, the sender's journal key.
-- For each check, the reply packs quota, used, reset_ms, retry_after_ms (or, below 0, the delay), receipt, and the
-- number of requests that were granted.
--
-- The journal key (format 1) holds the latest sequence number, whether that batch was recovered, and its reply. A
-- sender that got no reply sends the batch again as a recovery. That undoes the durable takes if they were applied,
-- since the sender has decided those requests by itself, and applies the other durable actions if they were not.
--
-- luacheck: read globals algorithms actions
local call, pack, read, keys, input = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1]
local ceil, floor = math.ceil, math.floor
local TAKE, REFUND, FIXED_WINDOW, CLOCK_WINDOW, TOKEN_BUCKET, CALENDAR_WINDOW = 1, 3, 1, 2, 5, 7
local STATE_SIZE, RESULT_SIZE, TTL_MARGIN_MS, JOURNAL_TTL_MS = 56, 48, 1000, "7200000"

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
-- The fast path puts this in `stored` rather than the new state, because a key seldom comes up twice in one batch.
local OUTDATED = true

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
  s.shadow = shadow == 1
  if is_extended == 0 then
    s.ban_ms, s.delay_ms, s.reserves, s.is_variable, s.day, s.policy_text = 0, 0, false, false, "", ""
    return
  end
  -- The sender gives the boundary of a calendar period that is nearest to its own clock, and those on both sides.
  local reserves, is_variable, before, boundary, after
  reserves, is_variable, s.ban_ms, s.delay_ms, s.real_cost, s.history_ttl_ms, before, boundary, after, s.day, position =
    read("<BBddddddds", input, position)
  s.reserves, s.is_variable = reserves == 1, is_variable == 1
  s.policy_text = s.is_variable and pack("<ddddd", 0, s.limit, s.burst, s.window_ms, s.kind) or ""
  if now < boundary then
    s.period_start_ms, s.period_end_ms = before, boundary
  else
    s.period_start_ms, s.period_end_ms = boundary, after
  end
end

-- This is the fast path, for a take that fits with nothing unusual about it. It works out the result and the new first
-- fields of the state without loading the other two scripts, and gives false for any other take.
local function plan_take(s, requests)
  local state, kind, window_ms, cost, limit = stored[s.key], s.kind, s.window_ms, s.cost, s.limit
  local first, second, expires_at_ms, override_ends_ms, third, fourth, _ = 0, 0, 0, 0, 0, 0, nil
  if state then
    if #state ~= STATE_SIZE + #s.policy_text or (s.is_variable and state:sub(STATE_SIZE + 1) ~= s.policy_text) then
      return false
    end
    first, second, expires_at_ms, override_ends_ms, _, third, fourth = read("<ddddddd", state)
  end
  if override_ends_ms > now or cost == 0 then return false end

  local used, reset_ms, receipt, retry_ms
  if kind == TOKEN_BUCKET then
    if state and (third ~= window_ms or second > now) then return false end
    local deficit = now < expires_at_ms and first - (now - second) * limit or 0
    deficit = deficit > 0 and deficit or 0
    receipt, deficit, retry_ms = now + floor(deficit / limit), deficit + requests * cost * window_ms, 0
    used, reset_ms = ceil(deficit / window_ms), ceil(deficit / limit)
    if used + cost > s.burst then return false end
    -- Setting a TTL is slow, so the margin of the last one is used up first.
    s.ttl_ms = fourth <= now + reset_ms and reset_ms + TTL_MARGIN_MS
    s.head = pack("<ddddddd", deficit, now, now + reset_ms, 0, 0, window_ms, s.ttl_ms and now + s.ttl_ms or fourth)
  elseif kind <= CLOCK_WINDOW or kind == CALENDAR_WINDOW then
    receipt = state and second or now
    local closes_ms = kind == CALENDAR_WINDOW and s.period_end_ms
      or (kind == FIXED_WINDOW and receipt or receipt - receipt % window_ms) + window_ms
    used, reset_ms = first + requests * cost, closes_ms - now
    if state and (first == 0 or third ~= 0 or closes_ms ~= expires_at_ms or reset_ms <= 0) then return false end
    if used > limit or (used + cost > limit and s.delay_ms > 0) then return false end
    retry_ms = used + cost > limit and reset_ms or 0
    s.ttl_ms = not state and reset_ms + TTL_MARGIN_MS
    s.head = state and pack("<d", used) or pack("<ddddddd", used, now, closes_ms, 0, 0, 0, 0)
  else
    return false
  end
  s.result = pack("<dddddd", limit, used, reset_ms, retry_ms, receipt, requests)
  return true
end

local function took_quickly(requests, count)
  for c = 1, count do
    if not plan_take(checks[c], requests) then return false end
  end
  for c = 1, count do
    local s = checks[c]
    if s.ttl_ms then
      call("SET", s.key, s.head .. s.policy_text, "PX", s.ttl_ms)
    else
      call("SETRANGE", s.key, "0", s.head)
    end
    stored[s.key], reply[checks_read - count + c] = OUTDATED, s.result
    if s.history then record(s, requests * s.cost) end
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
      local cost = s.cost
      s.cost, s.detail = cost * taken, receipt
      if s.cost > 0 then run(REFUND, 1, { s }, 1) end
      -- The next action may repeat this check.
      s.cost = cost
    end
  end
end

local count, size = 0, #input
while position <= size do
  local action, requests, given
  action, requests, given, position = read("<BdB", input, position)
  count = given > 0 and given or count
  for c = 1, count do
    local s = checks[c] or {}
    if given > 0 then read_check(s) end
    checks_read = checks_read + 1
    if s.day ~= "" then histories_read = histories_read + 1 end
    checks[c], s.key, s.history = s, keys[checks_read], s.day ~= "" and keys[check_count + histories_read]
    if stored[s.key] == OUTDATED then stored[s.key] = call("GET", s.key) end
  end
  if recovers == 1 then
    recover(action, count)
  elseif action ~= TAKE or not took_quickly(requests, count) then
    run(action, requests, checks, count)
  end
end

local answer = recovers == 1 and "" or table.concat(reply)
if journal then
  call("SET", journal, pack("<dB", sequence, recovers) .. answer, "PX", JOURNAL_TTL_MS)
end
return answer
