-- Deletes a key, and tells the gateways in the same step. With no announcement in ARGV, it is one key of a prefix that
-- is being purged. ARGV[1] is then that prefix, if the key's name is a digest that may stand for any key.
local budget = ...
if #ARGV == 1 then
  local start, prefix = redis.pcall("HGET", KEYS[1], "start"), ARGV[1]
  if type(start) == "string" and start:sub(1, #prefix) ~= prefix:sub(1, #start) then return 0 end
end
local dropped = budget.remove()
if #ARGV == 2 then redis.call("PUBLISH", ARGV[1], ARGV[2]) end
return dropped
