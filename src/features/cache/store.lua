#!lua
-- Stores an entry, unless its fill has lost the lock. See lock.lua for the fields.
local call, KEY = redis.call, KEYS[1]
local seat, owner, vary, variant, entry, age, fresh, stale, life, shareable = unpack(ARGV)
local stored = redis.pcall("HMGET", KEY, "l:" .. seat, "vary")
if (stored[1] or ""):match("^%x+") ~= owner then return 0 end

local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
if (stored[2] or "") ~= vary then call("UNLINK", KEY) end
call("HDEL", KEY, "l:" .. seat, "p:" .. seat)
local times = string.format("%d %d %d %s", math.max(now - age, 0), now + fresh, now + fresh + stale, shareable)
call("HSET", KEY, "vary", vary, "e:" .. variant, entry, "t:" .. variant, times)
if call("PTTL", KEY) < tonumber(life) then call("PEXPIRE", KEY, life) end
return 1
