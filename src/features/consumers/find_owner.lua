#!lua flags=no-writes
-- Returns the name and the record of the consumer that has the key with the id ARGV[1], or an empty list.
-- KEYS are those of change.lua.
local name = redis.call("HGET", KEYS[3], ARGV[1])
return name and { name, redis.call("HGET", KEYS[1], name) } or {}
