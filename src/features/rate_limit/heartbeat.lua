#!lua
-- Records that the gateway ARGV[1] is alive for another ARGV[2] milliseconds, and returns the number of live gateways.
-- KEYS[1] is a sorted set of gateways, scored by the time at which each heartbeat expires (format 1).
local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call("ZREMRANGEBYSCORE", KEYS[1], "-inf", now)
redis.call("ZADD", KEYS[1], now + ARGV[2], ARGV[1])
redis.call("PEXPIRE", KEYS[1], ARGV[2])
return redis.call("ZCARD", KEYS[1])
