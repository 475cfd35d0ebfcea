-- One key of the cache (format 2) is a hash, so that deleting it also takes the lock from any fill under way.
--   v:SCOPE      the request fields that tell the scope's variants apart
--   e:VARIANT    the entry
--   t:VARIANT    "BORN FRESH_UNTIL STALE_UNTIL SHARING", in milliseconds
--   l:SEAT       "OWNER UNTIL", the lock. A seat is the sharing that a request needs, as a digit, and its variant.
--   p:SEAT       until when the lock is not worth waiting for, since the last reply could not be stored
--   b:SEAT       "PAUSE UNTIL", how long a stale entry is served without a refresh, since the last one failed
--   start        for a key whose name is a digest, its text up to the secret
local budget = ...
local call, KEY = redis.call, KEYS[1]
local action, seat, owner, scope, most_bytes, start, detail = unpack(ARGV)
local LEASE, MOST_FIELDS, LARGEST_AT_ONCE = 3000, 256, 65536
local FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 1000, 30000, 300000
local variant = seat:sub(2)
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local stored = redis.pcall("HMGET", KEY, "v:" .. scope, "t:" .. variant, "l:" .. seat, "p:" .. seat,
  "b:" .. seat)
if stored.err then
  call("UNLINK", KEY)
  stored = {}
end
local holder, held_until = (stored[3] or ""):match("^(%x+) (%d+)$")
local pause, paused_until = (stored[5] or ""):match("^(%d+) (%d+)$")

local function set(field, value, life)
  call("HSET", KEY, field, value)
  if start ~= "" then call("HSET", KEY, "start", start) end
  if call("PTTL", KEY) < life then call("PEXPIRE", KEY, life) end
end

local function lock()
  set("l:" .. seat, owner .. " " .. (now + LEASE), LEASE)
  budget.settle(now, tonumber(most_bytes))
end

-- The detail is the vary by which the variant was worked out. Only "fetch" is given a large entry, and "replace" none.
local function look()
  local vary = stored[1] or ""
  if vary ~= detail then return { "varies", vary } end
  local born, fresh_until, stale_until, sharing = (stored[2] or ""):match("^(%d+) (%d+) (%d+) (%d)$")
  local exists = born and sharing >= seat:sub(1, 1) and action ~= "replace"
  if exists and action == "look" and call("HSTRLEN", KEY, "e:" .. variant) > LARGEST_AT_ONCE then return { "large" } end
  local function with_entry(verdict)
    if not exists then return { verdict } end
    budget.touch(now)
    return { verdict, call("HGET", KEY, "e:" .. variant) or "", now - born, fresh_until - now, stale_until - now,
      tonumber(sharing) }
  end

  if exists and now < tonumber(fresh_until) then return with_entry("fresh") end
  local is_locked = holder and now < tonumber(held_until)
  local is_paused = pause and now < tonumber(paused_until)
  if exists and now < tonumber(stale_until) and (is_locked or is_paused) then return with_entry("stale") end
  if is_locked then
    return { (action == "replace" or now < (tonumber(stored[4]) or 0)) and "pass" or "wait" }
  end
  if call("HLEN", KEY) >= MOST_FIELDS then
    call("UNLINK", KEY)
    call("HSET", KEY, "v:" .. scope, vary)
    exists = false
  end
  local answer = with_entry(now < (tonumber(stored[4]) or 0) and "try" or "fill")
  lock()
  return answer
end

if action == "look" or action == "fetch" or action == "replace" then return look() end
if holder ~= owner then return 0 end
if action == "renew" then
  lock()
else
  if action == "back_off" then
    -- The detail is what the origin's Retry-After asked for.
    pause = pause and math.min(2 * pause, LONGEST_PAUSE) or FIRST_PAUSE
    local length = math.max(pause, math.min(tonumber(detail), LONGEST_RETRY_AFTER))
    set("b:" .. seat, string.format("%d %d", pause, now + length), FIRST_PAUSE)
    detail = FIRST_PAUSE
  end
  -- The detail is for how long others should not wait.
  if action == "discard" then call("HDEL", KEY, "e:" .. variant, "t:" .. variant) end
  if detail ~= "0" then set("p:" .. seat, now + detail, tonumber(detail)) end
  call("HDEL", KEY, "l:" .. seat)
  budget.settle(now, tonumber(most_bytes))
end
return 1
