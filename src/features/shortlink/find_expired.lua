#!lua flags=no-writes
-- Returns the number of a partition's links that have not expired by the time ARGV[1], and up to ARGV[3] codes of links
-- that had expired by the time ARGV[2]. KEYS are the partition's index and expiries.
local active = redis.call("ZCARD", KEYS[1]) - redis.call("ZCOUNT", KEYS[2], "-inf", ARGV[1])
return { active, redis.call("ZRANGEBYSCORE", KEYS[2], "-inf", ARGV[2], "LIMIT", 0, ARGV[3]) }
