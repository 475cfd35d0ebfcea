#!lua flags=allow-oom
-- Replaces a link, or deletes the link if no new value is given. Returns 0 and changes nothing if the stored link is no
-- longer the one that the caller read.
local link, statistics, visits, index, targets, expiries = unpack(KEYS)
local code, entry, old_value, old_target, value, target, expires_at = unpack(ARGV)
if redis.call("GET", link) ~= old_value then return 0 end

redis.call("ZREM", targets, old_target)
redis.call("ZREM", expiries, code)
if not value then
  redis.call("UNLINK", link, statistics, visits)
  redis.call("ZREM", index, entry)
  return 1
end
redis.call("SET", link, value)
if target ~= "" then redis.call("ZADD", targets, 0, target) end
if expires_at ~= "0" then redis.call("ZADD", expiries, expires_at, code) end
return 1
