#!lua
-- Reserves ARGV[1] numbers, and returns the last with the key that scrambles them. ARGV[2] is a new such key.
redis.call("HSETNX", KEYS[1], "key", ARGV[2])
return { redis.call("HINCRBY", KEYS[1], "counter", ARGV[1]), redis.call("HGET", KEYS[1], "key") }
