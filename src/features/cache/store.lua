-- Stores an entry, unless its fill has lost the lock. See lock.lua for the fields.
local budget = ...
local call, KEY = redis.call, KEYS[1]
local seat, owner, scope, most_bytes, vary, variant, entry, age, fresh, stale, life, sharing = unpack(ARGV)
local lock = redis.pcall("HGET", KEY, "l:" .. seat)
if type(lock) ~= "string" or lock:match("^%x+") ~= owner then return 0 end
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

call("HDEL", KEY, "l:" .. seat, "p:" .. seat, "b:" .. seat)
local times = string.format("%d %d %d %s", math.max(now - age, 0), now + fresh, now + fresh + stale, sharing)
call("HSET", KEY, "v:" .. scope, vary, "e:" .. variant, entry, "t:" .. variant, times)
if call("PTTL", KEY) < tonumber(life) then call("PEXPIRE", KEY, life) end
budget.settle(now, tonumber(most_bytes))
return call("EXISTS", KEY)
