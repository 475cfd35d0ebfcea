-- Deletes one cache key. With two arguments, a channel and a message, it also publishes the invalidation to the
-- gateways. With fewer, the call is part of a purge by prefix. A single argument is that prefix: the key is then named
-- by a digest, and is deleted only if its "start" field may match the prefix.
local eviction = ...
if #ARGV == 1 then
  local start, prefix = redis.pcall("HGET", KEYS[1], "start"), ARGV[1]
  if type(start) == "string" and start:sub(1, #prefix) ~= prefix:sub(1, #start) then return 0 end
end
local dropped = eviction.remove()
if #ARGV == 2 then redis.call("PUBLISH", ARGV[1], ARGV[2]) end
return dropped
