-- Admits ARGV[1] requests in a window of ARGV[2] seconds, which the first of them opens.
local used = redis.call("INCR", KEYS[1])
redis.call("EXPIRE", KEYS[1], ARGV[2], "NX")
return used <= tonumber(ARGV[1])
