#!lua flags=allow-oom
-- Maintains the catalog of all sales (format 1). KEYS[1] sorts their ids by name, KEYS[2] by when each is next due for
-- a poll, and KEYS[3] has those that are in use, by when that mark ends. ARGV[1] is the action, and ARGV[2] is a sale's
-- id. ARGV[3] is the limit on sales for "add", the delay in milliseconds for "put off", the length of the mark for
-- "mark", and the number of due sales to lease for "take".
local call, action, id = redis.call, ARGV[1], ARGV[2]
local IDS, DUE, IN_USE = unpack(KEYS)
local LEASE, DELAY_IN_USE = 5000, 1000
local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if action == "add" then
  if call("ZCARD", IDS) >= tonumber(ARGV[3]) and not call("ZSCORE", IDS, id) then return 0 end
  call("ZADD", IDS, 0, id)
  call("ZADD", DUE, now, id)
elseif action == "remove" then
  for _, key in ipairs(KEYS) do call("ZREM", key, id) end
elseif action == "mark" then
  if not call("ZSCORE", IDS, id) then return 0 end
  call("ZADD", IN_USE, now + ARGV[3], id)
  call("ZADD", DUE, "LT", now + DELAY_IN_USE, id)
elseif action == "put off" then
  local delay = tonumber(ARGV[3])
  if tonumber(call("ZSCORE", IN_USE, id) or 0) > now then
    delay = math.min(delay, DELAY_IN_USE)
  else
    call("ZREM", IN_USE, id)
  end
  call("ZADD", DUE, "XX", now + delay, id)
else
  local due = call("ZRANGEBYSCORE", DUE, "-inf", now, "LIMIT", 0, ARGV[3])
  for _, taken in ipairs(due) do call("ZADD", DUE, now + LEASE, taken) end
  return due
end
return 1
