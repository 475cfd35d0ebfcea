-- Stores an entry and releases the fill lock, unless the lock has been lost. lookup_and_lock.lua lists the fields.
local eviction = ...
local call, KEY = redis.call, KEYS[1]
local slot, owner, scope, max_bytes, vary, variant, entry, age, fresh, stale, ttl, sharing = unpack(ARGV)
local lock = redis.pcall("HGET", KEY, "l:" .. slot)
if type(lock) ~= "string" or lock:match("^%x+") ~= owner then return 0 end
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

call("HDEL", KEY, "l:" .. slot, "p:" .. slot, "b:" .. slot)
local times = string.format("%d %d %d %s", math.max(now - age, 0), now + fresh, now + fresh + stale, sharing)
call("HSET", KEY, "v:" .. scope, vary, "e:" .. variant, entry, "t:" .. variant, times)
if call("PTTL", KEY) < tonumber(ttl) then call("PEXPIRE", KEY, ttl) end
eviction.update_and_evict(now, tonumber(max_bytes))
return call("EXISTS", KEY)
