#!lua flags=allow-oom
-- One key of the cache (format 1) is a hash, so that deleting it also takes the lock from any fill under way.
--   vary         the request fields that tell its variants apart
--   e:VARIANT    the entry
--   t:VARIANT    "BORN FRESH_UNTIL STALE_UNTIL SHAREABLE", in milliseconds
--   l:SEAT       "OWNER UNTIL", the lock. A seat is "a" for authorised requests or else "n", and then the variant.
--   p:SEAT       until when the lock is not worth waiting for, since the last reply could not be stored
local call, KEY = redis.call, KEYS[1]
local action, seat, owner = ARGV[1], ARGV[2], ARGV[3]
local LEASE, MOST_FIELDS = 3000, 256
local variant = seat:sub(2)
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local stored = redis.pcall("HMGET", KEY, "vary", "t:" .. variant, "l:" .. seat, "p:" .. seat)
if stored.err then
  call("UNLINK", KEY)
  stored = {}
end
local holder, held_until = (stored[3] or ""):match("^(%x+) (%d+)$")

local function set(field, value, life)
  call("HSET", KEY, field, value)
  if call("PTTL", KEY) < life then call("PEXPIRE", KEY, life) end
end

local function lock() set("l:" .. seat, owner .. " " .. (now + LEASE), LEASE) end

-- ARGV[4] is the vary by which the variant was worked out.
local function look()
  local vary = stored[1] or ""
  if vary ~= ARGV[4] then return { "varies", vary } end
  local born, fresh_until, stale_until, shareable = (stored[2] or ""):match("^(%d+) (%d+) (%d+) ([01])$")
  local exists = born and (shareable == "1" or seat:sub(1, 1) == "n")
  local function with_entry(verdict)
    if not exists then return { verdict } end
    return { verdict, call("HGET", KEY, "e:" .. variant) or "", now - born, fresh_until - now, stale_until - now,
      tonumber(shareable) }
  end

  if exists and now < tonumber(fresh_until) then return with_entry("fresh") end
  if holder and now < tonumber(held_until) then
    if exists and now < tonumber(stale_until) then return with_entry("stale") end
    return { now < (tonumber(stored[4]) or 0) and "pass" or "wait" }
  end
  if call("HLEN", KEY) >= MOST_FIELDS then
    call("UNLINK", KEY)
    call("HSET", KEY, "vary", vary)
    exists = false
  end
  lock()
  return with_entry(now < (tonumber(stored[4]) or 0) and "try" or "fill")
end

if action == "look" then return look() end
if holder ~= owner then return 0 end
if action == "renew" then
  lock()
else
  -- ARGV[4] is for how long others should not wait.
  if action == "discard" then call("HDEL", KEY, "e:" .. variant, "t:" .. variant) end
  if ARGV[4] ~= "0" then set("p:" .. seat, now + ARGV[4], tonumber(ARGV[4])) end
  call("HDEL", KEY, "l:" .. seat)
end
return 1
