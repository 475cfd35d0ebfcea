-- Gives the parts of room.lua's reply that bring a gateway's view up to date: the shuffles, and the changes since its
-- cursor. room_view.cpp describes a change.
local room, cursor = ...
local call, INSIDE, CHANGES = redis.call, KEYS[2], KEYS[3]

local shuffles, changes = {}, {}
for i, shuffle in ipairs(room.shuffles) do shuffles[i] = { shuffle.first, shuffle.past, shuffle.seed } end
if cursor == room.last_change then return shuffles, changes end

local entries = cursor ~= "" and call("XRANGE", CHANGES, cursor, "+") or {}
-- The cursor is gone if the gateway is far behind, or if a failover has lost that change.
if not entries[1] or entries[1][1] ~= cursor then
  return shuffles, { { room.last_change, room.enters_at, table.concat(call("ZRANGE", INSIDE, 0, -1), " "), false } }
end
for i = 2, #entries do
  local fields = entries[i][2]
  changes[i - 1] = { entries[i][1], tonumber(fields[2]), fields[4], fields[6] }
end
return shuffles, changes
