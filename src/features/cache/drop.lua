#!lua flags=allow-oom
-- Deletes a key, and tells the gateways in the same step.
local dropped = redis.call("UNLINK", KEYS[1])
redis.call("PUBLISH", ARGV[1], ARGV[2])
return dropped
