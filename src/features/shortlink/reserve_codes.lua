#!lua
-- Reserves ARGV[1] numbers from the code counter. Returns the last number and the key that scrambles the numbers.
-- ARGV[2] becomes that key if none is stored yet.
redis.call("HSETNX", KEYS[1], "key", ARGV[2])
return { redis.call("HINCRBY", KEYS[1], "counter", ARGV[1]), redis.call("HGET", KEYS[1], "key") }
