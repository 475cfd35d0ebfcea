#!lua
-- Checks the visit limit of the link KEYS[1], whose id is ARGV[1], and takes a visit if ARGV[2] is "1". Returns 1 if a
-- visit was left, 0 if none was, and -1 if the link is gone. Clicks from before the limit was set count towards it.
local stored = redis.call("GET", KEYS[1])
if not stored or stored:sub(1, #ARGV[1]) ~= ARGV[1] then return -1 end
local cap = cjson.decode(stored:sub(#ARGV[1] + 1)).max_visits
local counts = redis.call("HMGET", KEYS[2], "visits", "clicks")
local used = math.max(counts[1] or 0, counts[2] or 0)
if cap and used >= cap then return 0 end
if ARGV[2] == "1" then redis.call("HSET", KEYS[2], "visits", used + 1) end
return 1
