#!lua flags=allow-oom
-- Adds pairs of time and entry to the audit log, and drops the oldest entries that are over its bounds. The size is an
-- estimate from a sample, so large entries are dropped a few at a time.
local MOST_ENTRIES, MOST_BYTES, DROPPED_AT_ONCE = 10000, 16 * 1024 * 1024, 10
redis.call("ZADD", KEYS[1], unpack(ARGV))
redis.call("ZREMRANGEBYRANK", KEYS[1], 0, -MOST_ENTRIES - 1)
local bytes = redis.pcall("MEMORY", "USAGE", KEYS[1], "SAMPLES", 500)
if type(bytes) == "number" and bytes > MOST_BYTES then
  redis.call("ZREMRANGEBYRANK", KEYS[1], 0, DROPPED_AT_ONCE - 1)
end
return 1
