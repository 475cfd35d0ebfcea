#!lua
-- Adds a batch of clicks to one partition's links, unless this writer's batch number ARGV[1] has been added already.
-- KEYS[1] holds the writer's latest batch number. Three keys follow for each link: the link, its statistics and its
-- visits. For each link, ARGV has the id, a counted list of field and amount pairs, and a counted list of visits.
--
-- The fields of the statistics hash (format 1) are "clicks", "bots", "visits", "h:HOUR", "c:COUNTRY", "r:HOST",
-- "t:TARGET_DIGEST" and "referrers", which counts the distinct referrers.
local call = redis.call
local KEPT_VISITS, KEPT_HOURS, MAX_REFERRERS, WRITER_LIFETIME = 1000, 90 * 24, 200, 7 * 86400
if (call("GET", KEYS[1]) or 0) + 0 >= ARGV[1] + 0 then return 0 end
call("SET", KEYS[1], ARGV[1], "EX", WRITER_LIFETIME)

local OTHERS = "r:(other)"

local function drop_old_hours(statistics, hour)
  if call("HLEN", statistics) < KEPT_HOURS + MAX_REFERRERS + 400 then return end
  for _, field in ipairs(call("HKEYS", statistics)) do
    if field:sub(1, 2) == "h:" and field:sub(3) + KEPT_HOURS * 3600 <= hour then call("HDEL", statistics, field) end
  end
end

local function add(statistics, field, amount)
  local kind = field:sub(1, 2)
  if kind == "r:" and field ~= OTHERS and call("HEXISTS", statistics, field) == 0 then
    if call("HINCRBY", statistics, "referrers", 1) > MAX_REFERRERS then field = OTHERS end
  end
  local is_new = call("HINCRBY", statistics, field, amount) == amount + 0
  if is_new and kind == "h:" then drop_old_hours(statistics, field:sub(3) + 0) end
end

local at = 2
for key = 2, #KEYS, 3 do
  local id, statistics, visits = ARGV[at], KEYS[key + 1], KEYS[key + 2]
  local visits_at = at + 2 + 2 * ARGV[at + 1]
  local following = visits_at + 1 + ARGV[visits_at]
  if call("GETRANGE", KEYS[key], 0, #id - 1) == id then
    for i = at + 2, visits_at - 1, 2 do add(statistics, ARGV[i], ARGV[i + 1]) end
    local length = following > visits_at + 1 and call("LPUSH", visits, unpack(ARGV, visits_at + 1, following - 1)) or 0
    if length > KEPT_VISITS then call("LTRIM", visits, 0, KEPT_VISITS - 1) end
  end
  at = following
end
return 1
