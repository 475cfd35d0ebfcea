#!lua
-- Stores links whose codes are free, and returns a character for each: "1" if it was stored.
-- KEYS are each link's own key and then, in any order, its others. For each link ARGV has its value, and a packed
-- record: where KEYS has its index, targets, expiries and statistics; its expiry, clicks, code, and the two entries.
local call, stored, entries = redis.call, {}, {}

local function add(place, entry)
  local list = entries[place] or {}
  entries[place], list[#list + 1], list[#list + 2] = list, "0", entry
end

for i = 1, #ARGV / 2 do
  stored[i] = call("SET", KEYS[i], ARGV[2 * i - 1], "NX") and "1" or "0"
  if stored[i] == "1" then
    local index, by_target, expiries, statistics, expires_at, clicks, code, entry, target_entry =
      struct.unpack("<HHHHssssBc0", ARGV[2 * i])
    add(index, entry)
    if target_entry ~= "" then add(by_target, target_entry) end
    if expiries > 0 then call("ZADD", KEYS[expiries], expires_at, code) end
    if statistics > 0 then call("HSET", KEYS[statistics], "clicks", clicks) end
  end
end
for place, list in pairs(entries) do call("ZADD", KEYS[place], unpack(list)) end
return table.concat(stored)
