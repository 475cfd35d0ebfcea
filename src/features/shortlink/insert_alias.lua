#!lua
-- Stores the alias ARGV[1] under KEYS[1], and returns 1, unless that key holds something else.
if (redis.call("GET", KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call("SET", KEYS[1], ARGV[1])
return 1
