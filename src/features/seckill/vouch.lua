#!lua flags=allow-oom
-- Says of each token whether this server has it in one of the states that follow it: after a failover it may not.
-- It writes, because WAIT may otherwise return at once.
if redis.call("EXISTS", KEYS[1]) == 0 then return "" end
local marks = {}
for at = 1, #ARGV, 2 do
  local record = redis.call("HGET", KEYS[1], ARGV[at])
  marks[#marks + 1] = record and ARGV[at + 1]:find(record:sub(1, 1), 1, true) and "1" or "0"
end
redis.call("HINCRBY", KEYS[1], "waits", 1)
return table.concat(marks)
