-- Adds ARGV[1] to a counter, and returns the new count.
return redis.call("INCRBY", KEYS[1], ARGV[1])
