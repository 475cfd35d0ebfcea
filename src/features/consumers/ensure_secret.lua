#!lua
-- Returns the partition's secret, which is ARGV[1] if KEYS[1] held none.
redis.call("SET", KEYS[1], ARGV[1], "NX")
return redis.call("GET", KEYS[1])
