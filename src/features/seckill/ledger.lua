-- The library that every script on a sale uses to read and change it (format 2). Writes are buffered until commit().
-- KEYS are the state hash, the holds, the orders, the winners, and a list that the sale's waiting room reads. ARGV[1]
-- and ARGV[2] are the channel and the message that invalidate the gateways' caches. Besides the sale's settings and
-- counts, the hash has these fields:
--   t:TOKEN   "STATE QUANTITY EXPIRY USE DEADLINE u:USER". Times are in milliseconds. STATE is (h)eld, in (u)se,
--             (c)onfirmed, (e)xpired, (r)efunded, or x for cancelled. USE identifies the request that has the token
--             until DEADLINE, or is "certain" once the operator has confirmed an uncertain order.
--   u:USER    "TAKEN t:TOKENt:TOKEN...". The list has the user's held and confirmed tokens, the newest first.
--   a:u:USER  A JSON object whose keys are the user's undecoded names from format 1.
--   k:DIGEST  "REMAINING t:TOKEN". This is the first result for an idempotency key.
--   items     A JSON object with the total, per_user, held and confirmed of each item, which the sale's counts sum.
--   i:t:TOKEN, n:u:USER   JSON objects with the units of each item that a token and a user have.
--   p:t:TOKEN The place in the waiting room from which the token was claimed.
--   b:PLACE   The user who has claimed from that place, or "-" once that user has had to give the place up.
-- The orders' stream also has an entry for each refund, which has the field "refund".
-- Each member of the holds joins several tokens of one batch, and its score is the time of their next timeout check.
local call = redis.call
local STATE, HOLDS, ORDERS, PLACES = KEYS[1], KEYS[2], KEYS[3], KEYS[5]
local TOKEN_SIZE, SWEPT_AT_ONCE, WORDS_AT_ONCE = 34, 64, 2000
local NUMBERS = { "total", "held", "confirmed", "per_user", "hold_seconds", "starts_at", "ends_at", "paused",
  "min_replicas", "notifies", "next_expiry", "has_cap", "refunds", "refunded", "has_places" }

local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local sale, known, writes, holds, orders, swept = {}, {}, {}, {}, {}, 0
local room_news = {}
local ledger = { now = now, sale = sale, known = known, TOKEN_SIZE = TOKEN_SIZE }

local stored = call("HMGET", STATE, "told", "has_aliases", "items", unpack(NUMBERS))
for i, name in ipairs(NUMBERS) do sale[name] = tonumber(stored[i + 3]) or 0 end
ledger.exists, ledger.cached_fingerprint, ledger.has_aliases = stored[4] and true, stored[1] or "", stored[2]
ledger.items = stored[3] and cjson.decode(stored[3])

function ledger.available() return sale.total - sale.held - sale.confirmed end

function ledger.state()
  if not ledger.exists then return "sale_not_found" end
  if sale.ends_at > 0 and now >= sale.ends_at * 1000 then return "ended" end
  if sale.paused == 1 then return "paused" end
  if now < sale.starts_at * 1000 then return "not_started" end
  if ledger.available() > 0 then return "open" end
  return sale.held > 0 and "all_held" or "sold_out"
end

function ledger.fetch(fields)
  if #fields == 0 then return end
  for i, value in ipairs(call("HMGET", STATE, unpack(fields))) do
    if known[fields[i]] == nil then known[fields[i]] = value end
  end
end

local function get(field)
  if known[field] == nil then known[field] = call("HGET", STATE, field) end
  return known[field]
end

local function set(field, value)
  local count = #writes
  known[field], writes[count + 1], writes[count + 2] = value, field, value
end
ledger.get, ledger.set = get, set

function ledger.units_in(field) return cjson.decode(ledger.items and get(field) or "{}") end

-- Adds a token's items to the held and confirmed counts, and to its user's, each times a factor of 1, 0 or -1.
function ledger.count_items(claim, held, confirmed)
  if not ledger.items then return end
  local taken = ledger.units_in("n:" .. claim.user)
  for name, units in pairs(ledger.units_in("i:" .. claim.token)) do
    local item = ledger.items[name]
    item.held, item.confirmed = item.held + held * units, item.confirmed + confirmed * units
    taken[name] = (taken[name] or 0) + (held + confirmed) * units
  end
  if held + confirmed ~= 0 then set("n:" .. claim.user, cjson.encode(taken)) end
  ledger.have_items_changed = true
end

function ledger.tell_room(news) room_news[#room_news + 1] = news end

function ledger.save(claim)
  local fields = { claim.state, claim.quantity, claim.expiry, claim.use, claim.deadline, claim.user }
  set(claim.token, table.concat(fields, " "))
end

function ledger.schedule_check(tokens, time)
  for at = 1, #tokens, SWEPT_AT_ONCE * TOKEN_SIZE do
    holds[#holds + 1], holds[#holds + 2] = time, tokens:sub(at, at + SWEPT_AT_ONCE * TOKEN_SIZE - 1)
  end
  if sale.next_expiry == 0 or time < sale.next_expiry then sale.next_expiry = time end
end

function ledger.user(user)
  local taken, tokens = (get(user) or "0 "):match("^(%d+) (.*)$")
  return tonumber(taken), tokens
end

function ledger.decoded(text)
  return (text:gsub("%+", " "):gsub("%%(%x%x)", function(digits) return string.char(tonumber(digits, 16)) end))
end

function ledger.aliases(user) return cjson.decode(ledger.has_aliases and get("a:" .. user) or "{}") end

-- Forces a write. The wait for replicas covers only this connection's writes, so a reply that repeats an earlier result
-- must write something too.
function ledger.force_write()
  if not known.repeated_at then set("repeated_at", now) end
end

local function add_order(claim, uncertain, ...)
  orders[#orders + 1] = { "token", claim.token:sub(3), "user", claim.user:sub(3), "quantity", claim.quantity,
    "uncertain", uncertain and "1" or "0", "items", ledger.items and get("i:" .. claim.token) or "", ... }
end

function ledger.confirm(claim, uncertain)
  sale.held, sale.confirmed = sale.held - claim.quantity, sale.confirmed + claim.quantity
  claim.state = "c"
  ledger.save(claim)
  ledger.count_items(claim, -1, 1)
  add_order(claim, uncertain)
end

-- The user also loses the place in the waiting room, so that the stock goes to the next in line.
function ledger.return_stock(claim, state)
  if state == "r" then
    sale.confirmed, sale.refunded = sale.confirmed - claim.quantity, sale.refunded + claim.quantity
    sale.refunds = sale.refunds + 1
    ledger.count_items(claim, 0, -1)
    add_order(claim, false, "refund", "1")
  else
    sale.held = sale.held - claim.quantity
    ledger.count_items(claim, -1, 0)
  end
  claim.state = state
  ledger.save(claim)
  local taken, tokens = ledger.user(claim.user)
  set(claim.user, (taken - claim.quantity) .. " " .. tokens:gsub(claim.token, ""))
  local place = sale.has_places == 1 and get("p:" .. claim.token)
  if not place then return end
  set("b:" .. place, "-")
  ledger.tell_room("-" .. place)
end

-- Expires an overdue hold. A use that has timed out is confirmed as uncertain, because an order that may have reached
-- the backend must never be sold again.
function ledger.apply_timeouts(claim)
  if claim.state == "h" and now >= claim.expiry then ledger.return_stock(claim, "e") end
  if claim.state == "u" and now >= claim.deadline then ledger.confirm(claim, true) end
  return claim
end

function ledger.claim(token)
  local state, quantity, expiry, use, deadline, user = (get(token) or ""):match("^(%a) (%d+) (%d+) (%S+) (%d+) (.*)$")
  return state and ledger.apply_timeouts { token = token, state = state, quantity = tonumber(quantity),
    expiry = tonumber(expiry), use = use, deadline = tonumber(deadline), user = user }
end

function ledger.describe(refusal, claim, remaining)
  return { refusal, claim.token, claim.state, claim.quantity, claim.expiry, remaining or ledger.available(),
    ledger.items and get("i:" .. claim.token) }
end

-- Applies the timeouts that are due. One call handles only a few tokens, so that Redis is never blocked for long.
local function sweep()
  local checked = 0
  while true do
    local hold = call("ZRANGE", HOLDS, swept, swept, "WITHSCORES")
    sale.next_expiry = tonumber(hold[2]) or 0
    if not hold[1] or sale.next_expiry > now or checked >= SWEPT_AT_ONCE then return end
    local tokens = {}
    for at = 1, #hold[1], TOKEN_SIZE do tokens[#tokens + 1] = hold[1]:sub(at, at + TOKEN_SIZE - 1) end
    ledger.fetch(tokens)
    for _, token in ipairs(tokens) do ledger.claim(token) end
    swept, checked = swept + 1, checked + #tokens
  end
end

-- Summarises what the gateways' sold-out caches depend on. The hash field "told" has the summary that they last read.
function ledger.fingerprint() return ledger.state() .. ledger.available() end

-- Writes the buffered changes, and returns the sale's state. The sold-out caches are invalidated if the fingerprint has
-- changed or `must_invalidate` is set.
function ledger.commit(must_invalidate)
  local cached = ledger.cached_fingerprint
  local invalidates = cached ~= "" and (must_invalidate or cached ~= ledger.fingerprint())
  if invalidates then set("told", "") end
  for i, name in ipairs(NUMBERS) do
    if ledger.exists and sale[name] ~= tonumber(stored[i + 3]) then set(name, sale[name]) end
  end
  local items = ledger.have_items_changed and cjson.encode(ledger.items) or stored[3]
  if ledger.have_items_changed then set("items", items) end
  if #room_news > 0 then call("RPUSH", PLACES, unpack(room_news)) end
  for _, order in ipairs(orders) do call("XADD", ORDERS, "*", unpack(order)) end
  if swept > 0 then call("ZREMRANGEBYRANK", HOLDS, 0, swept - 1) end
  if #holds > 0 then call("ZADD", HOLDS, unpack(holds)) end
  for at = 1, #writes, WORDS_AT_ONCE do
    call("HSET", STATE, unpack(writes, at, math.min(at + WORDS_AT_ONCE - 1, #writes)))
  end
  if invalidates then redis.pcall("PUBLISH", ARGV[1], ARGV[2]) end
  local sale_state = { ledger.state(), now, invalidates and 1 or 0, #orders }
  for _, name in ipairs(NUMBERS) do sale_state[#sale_state + 1] = sale[name] end
  sale_state[#sale_state + 1] = items
  return sale_state
end

if sale.next_expiry > 0 and sale.next_expiry <= now then sweep() end
return ledger
