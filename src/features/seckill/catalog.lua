#!lua flags=allow-oom
-- Maintains the catalog of all sales (format 1). KEYS[1] sorts their ids by name, and KEYS[2] by when each is next due
-- for a poll. ARGV[1] is "add", "remove", "put off" or "take", and ARGV[2] is a sale's id. ARGV[3] is the limit on
-- sales for "add", the delay in milliseconds for "put off", and the number of due sales to lease for "take".
local call, action, id = redis.call, ARGV[1], ARGV[2]
local LEASE = 5000
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if action == "add" then
  if call("ZCARD", KEYS[1]) >= tonumber(ARGV[3]) and not call("ZSCORE", KEYS[1], id) then return 0 end
  call("ZADD", KEYS[1], 0, id)
  call("ZADD", KEYS[2], now, id)
elseif action == "remove" then
  call("ZREM", KEYS[1], id)
  call("ZREM", KEYS[2], id)
elseif action == "put off" then
  call("ZADD", KEYS[2], "XX", now + ARGV[3], id)
else
  local due = call("ZRANGEBYSCORE", KEYS[2], "-inf", now, "LIMIT", 0, ARGV[3])
  for _, taken in ipairs(due) do call("ZADD", KEYS[2], now + LEASE, taken) end
  return due
end
return 1
