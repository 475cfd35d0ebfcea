#!lua flags=allow-oom
-- Adds ARGV[1] to the tries at a password that KEYS[1] counts for a minute, and returns the count.
local count = redis.call("INCRBY", KEYS[1], ARGV[1])
redis.call("EXPIRE", KEYS[1], 60, "NX")
return count
