#!lua flags=no-writes
-- For one partition's index and expiries: how many links have not expired by ARGV[1], and some that did by ARGV[2].
local active = redis.call("ZCARD", KEYS[1]) - redis.call("ZCOUNT", KEYS[2], "-inf", ARGV[1])
return { active, redis.call("ZRANGEBYSCORE", KEYS[2], "-inf", ARGV[2], "LIMIT", 0, ARGV[3]) }
