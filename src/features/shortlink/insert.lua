#!lua
-- Stores the links whose codes are free. The reply has one character for each link, which is "1" if it was stored. KEYS
-- start with the links' own keys, and the other keys follow in any order. ARGV has a value and a packed record for each
-- link. The record has the positions in KEYS of the link's index, targets, expiries and statistics, followed by the
-- link's expiry, clicks, code, index entry and target entry.
local call, stored, entries = redis.call, {}, {}

local function add(key_index, entry)
  local list = entries[key_index] or {}
  entries[key_index], list[#list + 1], list[#list + 2] = list, "0", entry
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
for key_index, list in pairs(entries) do call("ZADD", KEYS[key_index], unpack(list)) end
return table.concat(stored)
