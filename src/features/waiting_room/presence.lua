-- Records which waiting visitors are still asking, at one bit for each in each of six generations. A poll sets the
-- visitor's bit in the newest bitmap, and the oldest is dropped after each fifth of the grace. Bit 0 is room.base.
local room, grace = ...
local call = redis.call
local SCRATCH, FIRST_BITMAP, GENERATIONS, BITS_AT_ONCE, REBASE_AFTER = KEYS[7], 8, 6, 1000, 8192
local length = math.ceil(grace / (GENERATIONS - 1))
local presence, next_seen = {}, {}

local function bitmap(age) return KEYS[FIRST_BITMAP + (room.generation - age) % GENERATIONS] end
local function all_bitmaps() return unpack(KEYS, FIRST_BITMAP, FIRST_BITMAP + GENERATIONS - 1) end

local function rebase()
  local bytes = math.floor((room.front - room.base) / 8)
  for _, key in ipairs { all_bitmaps() } do call("SET", key, call("GETRANGE", key, bytes, -1)) end
  room.base = room.base + 8 * bytes
end

function presence.advance()
  while room.clock >= room.generation_at + length do
    room.generation, room.generation_at = room.generation + 1, room.generation_at + length
    call("UNLINK", bitmap(0))
  end
  if room.front - room.base >= REBASE_AFTER then rebase() end
end

function presence.clear()
  call("UNLINK", all_bitmaps())
  room.base, room.generation_at = room.front, room.clock
end

function presence.mark(ranks)
  for first = 1, #ranks, BITS_AT_ONCE do
    local words, size, base = {}, 0, room.base
    for i = first, math.min(first + BITS_AT_ONCE - 1, #ranks) do
      words[size + 1], words[size + 2], words[size + 3], words[size + 4] = "SET", "u1", ranks[i] - base, "1"
      size = size + 4
    end
    call("BITFIELD", bitmap(0), unpack(words))
  end
end

-- Marks every rank from this one on. The spare bits of the last byte belong to tickets that are yet to be issued.
function presence.mark_from(rank)
  local offset = rank - room.base
  local bits, next_byte = 8 - offset % 8, math.floor(offset / 8) + 1
  call("BITFIELD", bitmap(0), "SET", "u" .. bits, offset, 2 ^ bits - 1)
  local bytes = math.ceil((room.issued - room.base) / 8) - next_byte
  if bytes > 0 then call("SETRANGE", bitmap(0), next_byte, string.rep("\255", bytes)) end
end

-- Returns the lowest rank from the front on that is present, and the time at which it would stop being so.
function presence.first()
  local best, best_age = math.huge, 0
  for age = 0, GENERATIONS - 1 do
    if (next_seen[age] or -1) < room.front then
      local offset = call("BITPOS", bitmap(age), 1, room.front - room.base, -1, "BIT")
      next_seen[age] = offset < 0 and math.huge or room.base + offset
    end
    if next_seen[age] < best then best, best_age = next_seen[age], age end
    if best == room.front then break end
  end
  return best, room.generation_at + (GENERATIONS - best_age) * length
end

function presence.bits()
  call("BITOP", "OR", SCRATCH, all_bitmaps())
  return call("GETDEL", SCRATCH) or ""
end

return presence
