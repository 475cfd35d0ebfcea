#!lua flags=allow-oom
-- Returns a link after writing it again, because the wait for replicas covers only this connection's writes.
local value = redis.call("GET", KEYS[1])
if value then redis.call("SET", KEYS[1], value) end
return value
