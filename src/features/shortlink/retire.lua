#!lua flags=allow-oom
-- Replaces an expired link with a tombstone that keeps its code reserved. Returns 0 and changes nothing if the link has
-- changed since the caller read it, or had not expired by the time `since`.
local link, statistics, visits, index, targets, expiries = unpack(KEYS)
local code, entry, value, target, since, tombstone = unpack(ARGV)
local expired_at = tonumber(redis.call("ZSCORE", expiries, code))
if redis.call("GET", link) ~= value or not expired_at or expired_at > tonumber(since) then return 0 end
redis.call("ZREM", targets, target)
redis.call("ZREM", expiries, code)
redis.call("ZREM", index, entry)
redis.call("UNLINK", statistics, visits)
redis.call("SET", link, tombstone)
return 1
