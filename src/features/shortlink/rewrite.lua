#!lua flags=allow-oom
-- Returns a link, and writes it again, since the wait for replicas covers only what this connection wrote.
local value = redis.call("GET", KEYS[1])
if value then redis.call("SET", KEYS[1], value) end
return value
