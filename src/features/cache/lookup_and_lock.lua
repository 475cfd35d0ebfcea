-- Looks up a variant of a cache key, and takes, renews or releases its fill lock.
--
-- Each cache key (format 2) is one hash, so deleting the key also takes the lock away from any fill in progress. A SLOT
-- is the sharing level that a request requires, as a digit, followed by its variant. Times are in milliseconds.
--   v:SCOPE      The names of the request headers that the scope's replies vary on.
--   e:VARIANT    The serialised entry.
--   t:VARIANT    The entry's times and sharing level, as "GENERATED_AT FRESH_UNTIL STALE_UNTIL SHARING".
--   l:SLOT       The fill lock, as "OWNER UNTIL".
--   p:SLOT       The time until which requests do not wait for the lock, because the last reply could not be stored.
--   b:SLOT       The back-off after a failed refresh, as "PAUSE UNTIL". Until then, a stale entry is not refreshed.
--   start        The key's text up to its first secret. Only a key that is named by a digest has this field.
local eviction = ...
local call, KEY = redis.call, KEYS[1]
local command, slot, owner, scope, max_bytes, start, detail, intent = unpack(ARGV)
local LEASE, MOST_FIELDS, LARGE_ENTRY_BYTES = 3000, 256, 65536
local FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 1000, 30000, 300000
local variant = slot:sub(2)
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local stored = redis.pcall("HMGET", KEY, "v:" .. scope, "t:" .. variant, "l:" .. slot, "p:" .. slot,
  "b:" .. slot)
if stored.err then
  call("UNLINK", KEY)
  stored = {}
end
local holder, held_until = (stored[3] or ""):match("^(%x+) (%d+)$")
local pause, paused_until = (stored[5] or ""):match("^(%d+) (%d+)$")

local function set(field, value, ttl)
  call("HSET", KEY, field, value)
  if start ~= "" then call("HSET", KEY, "start", start) end
  if call("PTTL", KEY) < ttl then call("PEXPIRE", KEY, ttl) end
end

local function lock()
  set("l:" .. slot, owner .. " " .. (now + LEASE), LEASE)
  eviction.update_and_evict(now, tonumber(max_bytes))
end

-- For a lookup, `detail` is the Vary list from which the caller computed the variant. Only "fetch" returns a large
-- entry, and "replace" never returns an entry.
local function lookup()
  local vary = stored[1] or ""
  if vary ~= detail then return { "varies", vary } end
  local generated_at, fresh_until, stale_until, sharing = (stored[2] or ""):match("^(%d+) (%d+) (%d+) (%d)$")
  local exists = generated_at and sharing >= slot:sub(1, 1) and command ~= "replace"
  if exists and command == "look" and call("HSTRLEN", KEY, "e:" .. variant) > LARGE_ENTRY_BYTES then
    return { "large" }
  end
  local function with_entry(action)
    if not exists then return { action } end
    eviction.touch(now)
    return { action, call("HGET", KEY, "e:" .. variant) or "", now - generated_at, fresh_until - now, stale_until - now,
      tonumber(sharing) }
  end

  if exists and now < tonumber(fresh_until) then return with_entry("fresh") end
  if intent == "reads" then
    return { "pass" }
  end
  local is_locked = holder and now < tonumber(held_until)
  local is_paused = pause and now < tonumber(paused_until)
  if exists and now < tonumber(stale_until) and (is_locked or is_paused) then return with_entry("stale") end
  if is_locked then
    return { (command == "replace" or now < (tonumber(stored[4]) or 0)) and "pass" or "wait" }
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

if command == "look" or command == "fetch" or command == "replace" then return lookup() end
if holder ~= owner then return 0 end
if command == "renew" then
  lock()
else
  if command == "back_off" then
    -- For "back_off", `detail` is the delay that the origin's Retry-After asked for.
    pause = pause and math.min(2 * pause, LONGEST_PAUSE) or FIRST_PAUSE
    local length = math.max(pause, math.min(tonumber(detail), LONGEST_RETRY_AFTER))
    set("b:" .. slot, string.format("%d %d", pause, now + length), FIRST_PAUSE)
    detail = FIRST_PAUSE
  end
  -- From here on, `detail` is the time for which other requests should not wait for the lock.
  if command == "discard" then call("HDEL", KEY, "e:" .. variant, "t:" .. variant) end
  if detail ~= "0" then set("p:" .. slot, now + detail, tonumber(detail)) end
  call("HDEL", KEY, "l:" .. slot)
  eviction.update_and_evict(now, tonumber(max_bytes))
end
return 1
