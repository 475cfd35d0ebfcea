#!lua flags=allow-oom
-- Removes a link that is still as it was read and has been expired since a time, and leaves a mark under its code.
-- Returns 1 if so.
local link, statistics, visits, index, targets, expiries = unpack(KEYS)
local code, entry, value, target, since, mark = unpack(ARGV)
local expired_at = tonumber(redis.call("ZSCORE", expiries, code))
if redis.call("GET", link) ~= value or not expired_at or expired_at > tonumber(since) then return 0 end
redis.call("ZREM", targets, target)
redis.call("ZREM", expiries, code)
redis.call("ZREM", index, entry)
redis.call("UNLINK", statistics, visits)
redis.call("SET", link, mark)
return 1
