-- Takes one gateway's report on a room, moves the queue on, and says how the room stands. room_client.cpp prepends
-- presence.lua and describe.lua as functions. ARGV are the settings and the report, as JSON, and a random text.
--
-- The keys (format 1) are the state as JSON; the ranks that are inside, by when each lapses; a stream of changes to
-- those; ticket numbers by the digest of their key; the ranks inside that have not claimed, by when they entered; the
-- latest admissions; and those of presence.lua. A sale adds its state, and the list in which it reports places.
--
-- Lapses go by room.clock, which stands still while no gateway reports, so that an outage costs nobody a place.
--
-- luacheck: read globals open_presence describe
local call, min, max = redis.call, math.min, math.max
local STATE, INSIDE, CHANGES, NUMBERS, SHOPPERS, ADMISSIONS = unpack(KEYS, 1, 6)
local OWN_KEYS, SALE, SALE_PLACES = 13, KEYS[14], KEYS[15]
local OPEN, NOT_OPEN, PAUSED, SOLD_OUT, ENDED = 0, 1, 2, 3, 4
local QUEUE_IS_FULL, ROOM_IS_CLOSED = -1, -2
local AT_ONCE, KEPT_CHANGES, OUTAGE_MS, RECOVERY_MS, MOST_UNITS_SET_ASIDE = 1000, 600, 2500, 2000, 10

local settings, report, random = cjson.decode(ARGV[1]), cjson.decode(ARGV[2]), ARGV[3]
local time = call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local stored = call("GET", STATE)
local room = stored and cjson.decode(stored)
if not room then
  call("UNLINK", unpack(KEYS, 1, OWN_KEYS))
  room = { format = 1, id = random:sub(1, 8), secret = random:sub(9), overrides = {}, shuffles = {}, front = 0,
    issued = 0, inside = 0, admitted = 0, base = 0, generation = 0, generation_at = 0, clock = 0, synced_at = now,
    stopped_until = 0, enters_at = 0, freed = 0, freed_before = 0, freed_since = 0, recent = 0, occupied_ms = 0,
    departures = 0, scan = "0" }
end
if room.format ~= 1 then return redis.error_reply("ERR the room has a format that this release does not read") end

local presence = open_presence(room, settings.grace)
local was_in_use, had_queue = room.inside > 0 or room.front < room.issued, room.front < room.issued
local must_save, entered, left = was_in_use or not stored, {}, {}

local function advance_clock()
  local gap = was_in_use and max(0, now - room.synced_at) or 0
  if gap > OUTAGE_MS then room.stopped_until = now + RECOVERY_MS end
  if now < room.stopped_until then gap = 0 end
  room.clock, room.synced_at, room.occupied_ms = room.clock + gap, now, room.occupied_ms + room.inside * gap
  if had_queue then presence.advance() else room.generation_at = room.clock end
  -- The two counts cover at least the last handover time.
  if now >= room.freed_since + settings.handover then
    room.freed_before = now < room.freed_since + 2 * settings.handover and room.freed or 0
    room.freed, room.freed_since = 0, now
  end
end

local function shuffle_of(rank)
  for _, shuffle in ipairs(room.shuffles) do
    if rank >= shuffle.first and rank < shuffle.past then return shuffle end
  end
end

local function count_inside(rank, change)
  local shuffle = shuffle_of(rank)
  if shuffle then shuffle.inside = shuffle.inside + change end
  room.inside = room.inside + change
end

local function leave(rank)
  if call("ZREM", INSIDE, rank) == 0 then return end
  if SALE then call("ZREM", SHOPPERS, rank) end
  count_inside(tonumber(rank), -1)
  room.freed, room.departures, left[#left + 1] = room.freed + 1, room.departures + 1, rank
end

local function extend(ranks, milliseconds)
  local deadline = tostring(room.clock + milliseconds)
  for first = 1, #ranks, AT_ONCE do
    local words = {}
    for i = first, min(first + AT_ONCE - 1, #ranks) do words[#words + 1], words[#words + 2] = deadline, ranks[i] end
    call("ZADD", INSIDE, "XX", "GT", unpack(words))
  end
end

local function ranked() return room.unranked or room.issued end

local function take_report()
  local waiting, let_in, last = {}, {}, ranked()
  for _, rank in ipairs(report.polled) do
    if rank < room.front then let_in[#let_in + 1] = rank elseif rank < last then waiting[#waiting + 1] = rank end
  end
  presence.mark(waiting)
  extend(let_in, settings.grace)
  extend(report.active, settings.session)
  extend(report.provisional, settings.provisional)
  for _, rank in ipairs(report.left) do leave(rank) end
end

-- The sale writes "+PLACE EXPIRY" for a claim, and "-PLACE" for a token that has given its stock back.
local function take_sales_report()
  for _, entry in ipairs(call("LPOP", SALE_PLACES, AT_ONCE) or {}) do
    local sign, id, rank, expiry = entry:match("^(.)(%x+):(%d+) ?(%d*)$")
    if id == room.id and sign == "-" then
      leave(rank)
    elseif id == room.id then
      call("ZREM", SHOPPERS, rank)
      extend({ rank }, max(0, expiry - now))
    end
  end
end

local function remove_lapsed()
  for _, rank in ipairs(call("ZRANGEBYSCORE", INSIDE, "-inf", room.clock, "LIMIT", 0, AT_ONCE)) do leave(rank) end
  if not SALE or not had_queue then return end
  local entered_by = room.clock - settings.claim_within
  for _, rank in ipairs(call("ZRANGEBYSCORE", SHOPPERS, "-inf", entered_by, "LIMIT", 0, AT_ONCE)) do leave(rank) end
end

-- Returns the phase, the time of the opening, how many shoppers the stock can serve, and what may yet be sold.
local function read_phase()
  local is_paused, opens_at = room.overrides.paused, settings.opens_at
  if not SALE then
    return now < opens_at * 1000 and NOT_OPEN or is_paused and PAUSED or OPEN, opens_at, math.huge, -1
  end
  local sale = call("HMGET", SALE, "total", "held", "confirmed", "per_user", "starts_at", "ends_at", "paused")
  if not sale[1] then return NOT_OPEN, 0, 0, -1 end
  for i = 1, #sale do sale[i] = tonumber(sale[i]) or 0 end
  local total, held, confirmed, per_user, starts_at, ends_at, paused = unpack(sale)
  opens_at = max(opens_at, starts_at)
  local phase = ends_at > 0 and now >= ends_at * 1000 and ENDED or now < opens_at * 1000 and NOT_OPEN
    or total <= confirmed and SOLD_OUT or (is_paused or paused == 1) and PAUSED or OPEN
  local shoppers = math.ceil((total - held - confirmed) / min(max(per_user, 1), MOST_UNITS_SET_ASIDE))
  return phase, opens_at, shoppers, total - confirmed
end

-- The seed is drawn only now, so nobody can have chosen a ticket by it.
local function open_or_close(phase)
  if (phase == NOT_OPEN) == (room.unranked ~= nil) then return end
  if room.unranked and room.unranked < room.issued then
    table.insert(room.shuffles, { first = room.unranked, past = room.issued, seed = random, inside = 0 })
    presence.mark_from(room.unranked)
  end
  room.unranked, must_save = phase == NOT_OPEN and room.issued or nil, true
end

local function join(phase)
  local numbers, first = {}, room.issued
  for i = 1, report.joins or 0 do
    local key, finished_number = unpack(report.keys and report.keys[i] or {})
    local number = key and tonumber(call("HGET", NUMBERS, key))
    if number and number ~= finished_number then
      numbers[i] = number
    elseif phase == SOLD_OUT or phase == ENDED then
      numbers[i] = ROOM_IS_CLOSED
    elseif room.issued - room.front >= settings.max_waiting then
      numbers[i] = QUEUE_IS_FULL
    else
      numbers[i], room.issued = room.issued, room.issued + 1
      if key then call("HSET", NUMBERS, key, numbers[i]) end
    end
    must_save = true
  end
  if room.issued > first and not room.unranked then presence.mark_from(first) end
  return numbers
end

local function allowed_by_rate(admit)
  while room.recent > 0 do
    local at, count = (call("LINDEX", ADMISSIONS, 0) or "0 " .. room.recent):match("^(%d+) (%d+)$")
    if at + admit[2] > now then break end
    call("LPOP", ADMISSIONS)
    room.recent, must_save = room.recent - count, true
  end
  return admit[1] > 0 and admit[1] - room.recent or math.huge
end

-- A visitor who is absent keeps its rank until its turn comes, unless the queue is short of space.
local function let_in(places)
  while room.front < ranked() and (#entered < places or room.issued - room.front > settings.max_waiting / 2) do
    local rank, deadline = presence.first()
    room.front = min(rank, ranked())
    if room.front == ranked() or #entered >= places then return end
    call("ZADD", INSIDE, deadline + settings.handover, rank)
    if SALE then call("ZADD", SHOPPERS, room.clock, rank) end
    count_inside(rank, 1)
    room.front, room.admitted, entered[#entered + 1] = rank + 1, room.admitted + 1, rank
  end
end

-- Scans a little of the keys' hash on each call, and removes the tickets that are certain to be finished.
local function forget_finished()
  if call("HLEN", NUMBERS) <= 1.25 * (room.issued - room.front + room.inside) then return end
  local page = call("HSCAN", NUMBERS, room.scan, "COUNT", 200 + 4 * (report.joins or 0))
  room.scan, must_save = page[1], true
  for i = 1, #page[2], 2 do
    local number = tonumber(page[2][i + 1])
    if number < room.front and not shuffle_of(number) and not call("ZSCORE", INSIDE, number) then
      call("HDEL", NUMBERS, page[2][i])
    end
  end
end

-- Until as many have left as there are places, the rest are assumed to stay for a whole session.
local function average_stay(active)
  if room.departures > 4 * active + 20 then
    room.departures, room.occupied_ms = room.departures / 2, room.occupied_ms / 2
  end
  local places = max(1, SALE and room.inside > 0 and min(active, room.inside) or active)
  return (room.occupied_ms + max(0, places - room.departures) * settings.session) / max(room.departures, places)
end

advance_clock()
for name, value in pairs(report.changes or {}) do room.overrides[name], must_save = value or nil, true end
local active, admit = room.overrides.active or settings.active, room.overrides.admit or settings.admit
if report.id == room.id then take_report() end
if SALE then take_sales_report() end
if room.inside > 0 then remove_lapsed() end

local phase, opens_at, shoppers, remaining = read_phase()
open_or_close(phase)
local first_new = room.issued
local numbers = join(phase)
if room.front < room.issued then
  shoppers = SALE and shoppers - call("ZCARD", SHOPPERS) or shoppers
  let_in(phase == OPEN and min(active - room.inside, shoppers, allowed_by_rate(admit), AT_ONCE) or 0)
  if room.front == room.issued then presence.clear() end
end

if #entered > 0 then
  -- No gateway has an old view of a new ticket, so its holder need wait only for a place that has just come free.
  local must_wait = entered[1] < first_new or room.inside + room.freed + room.freed_before > active
  room.enters_at = max(room.enters_at, must_wait and now + settings.handover or now)
  if admit[1] > 0 then
    call("RPUSH", ADMISSIONS, now .. " " .. #entered)
    room.recent = room.recent + #entered
  end
end
if #entered + #left > 0 or not stored then
  room.last_change = call("XADD", CHANGES, "MAXLEN", "~", KEPT_CHANGES, "*", "enters_at", room.enters_at, "entered",
    table.concat(entered, " "), "left", table.concat(left, " "))
end
for i = #room.shuffles, 1, -1 do
  if room.front >= room.shuffles[i].past and room.shuffles[i].inside == 0 then table.remove(room.shuffles, i) end
end
forget_finished()
local stay_ms = average_stay(active)
if must_save then call("SET", STATE, cjson.encode(room)) end

local shuffles, changes = describe(room, report.id == room.id and report.cursor or "")
local state = { phase, time[1] * 1000000 + time[2], opens_at, room.front, ranked(), room.issued, room.inside, active,
  admit[1], admit[2], room.overrides.paused and 1 or 0, stay_ms, remaining, room.admitted }
local bitmap = report.wants_presence and room.front < ranked() and { room.base, presence.bits() }
return { state, room.id, room.secret, shuffles, changes, bitmap, numbers }
