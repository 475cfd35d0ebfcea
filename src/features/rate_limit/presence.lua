#!lua
-- Records that the gateway ARGV[1] is alive for ARGV[2] milliseconds more, and returns how many are.
-- KEYS[1] is a sorted set of gateways, scored by when each lapses (format 1).
local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call("ZREMRANGEBYSCORE", KEYS[1], "-inf", now)
redis.call("ZADD", KEYS[1], now + ARGV[2], ARGV[1])
redis.call("PEXPIRE", KEYS[1], ARGV[2])
return redis.call("ZCARD", KEYS[1])
