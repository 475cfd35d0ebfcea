#!lua flags=allow-oom
-- Keeps one certificate's record (format 1), which is the hash KEYS[1]. ARGV has an action, the caller's name, the
-- length of a lease, and a digest of the caller's settings. The reply has the certificate, the order that is under way,
-- the last failure, 1 if the caller holds the lock, and the second of the next try. Times are Redis's own, and are
-- stored in milliseconds.
local LONGEST_DELAY, LONGEST_ASKED_DELAY = 3600000, 7 * 86400000
local call, key = redis.call, KEYS[1]
local action, caller, lease, settings = unpack(ARGV)
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function number(field) return tonumber(call("HGET", key, field)) or 0 end
local function holds_lock() return call("HGET", key, "owner") == caller end

if action == "lock" then
  -- Settings that have been mended need not wait out the failures of the old ones.
  local must_wait = number("retry_at:" .. settings) > now
  if holds_lock() or (number("lease_ends") <= now and not must_wait) then
    call("HSET", key, "owner", caller, "lease_ends", now + lease)
  end
elseif action == "order" and holds_lock() then
  call("HSET", key, "order", ARGV[5])
elseif action == "publish" and tonumber(ARGV[6]) >= number("starts_at") then
  call("DEL", key)
  call("HSET", key, "certificate", ARGV[5], "starts_at", ARGV[6])
elseif action == "fail" and holds_lock() then
  local cause, kind, first_delay, asked_delay = unpack(ARGV, 5)
  local delay = math.min(first_delay * 2 ^ (call("HINCRBY", key, kind .. "s", 1) - 1), LONGEST_DELAY)
  delay = math.max(delay, math.min(tonumber(asked_delay), LONGEST_ASKED_DELAY))
  call("HSET", key, "failure", cause, "retry_at:" .. settings, now + delay)
  call("HDEL", key, "owner", "lease_ends")
  if kind == "refusal" then call("HDEL", key, "order") end
end

local record = call("HMGET", key, "certificate", "order", "failure")
record[4], record[5] = holds_lock() and 1 or 0, math.ceil(number("retry_at:" .. settings) / 1000)
return record
