#!lua flags=allow-oom
-- Replaces one consumer's record, unless it has changed since it was read. Returns 1 if it did, and otherwise 0.
--
-- It runs even when Redis is full, because a key must always be revocable.
--
-- KEYS (format 1) are one partition's hash of records by name, sorted set of names, and hash of names by key id. ARGV
-- are the name, the old record and the new one, where empty text is no record, and the channel for invalidations. For
-- each key that the change affects, there follow its id, "1" if it stays, and the message that invalidates it.
local call, RECORDS, NAMES, OWNERS = redis.call, KEYS[1], KEYS[2], KEYS[3]
local name, old, new, channel = unpack(ARGV, 1, 4)

if (call("HGET", RECORDS, name) or "") ~= old then
  return 0
end
if new == "" then
  call("HDEL", RECORDS, name)
  call("ZREM", NAMES, name)
else
  call("HSET", RECORDS, name, new)
  call("ZADD", NAMES, 0, name)
end
for i = 5, #ARGV, 3 do
  if ARGV[i + 1] == "1" then
    call("HSET", OWNERS, ARGV[i], name)
  else
    call("HDEL", OWNERS, ARGV[i])
  end
  call("PUBLISH", channel, ARGV[i + 2])
end
return 1
