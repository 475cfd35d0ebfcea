#!lua flags=allow-oom
-- Adds the token with the name ARGV[1], the digest ARGV[2] and the record ARGV[3]. With a name alone, it revokes that
-- token. KEYS[1] maps digests to records.
local MOST_TOKENS = 1000
local name, digest, record = unpack(ARGV)
local stored = redis.call("HGETALL", KEYS[1])
for at = 1, #stored, 2 do
  if cjson.decode(stored[at + 1]).name == name then
    if digest then return "exists" end
    redis.call("HDEL", KEYS[1], stored[at])
    return "done"
  end
end
if not digest then return "missing" end
if #stored / 2 >= MOST_TOKENS then return "full" end
redis.call("HSET", KEYS[1], digest, record)
return "done"
