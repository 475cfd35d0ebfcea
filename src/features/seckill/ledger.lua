-- One sale's books (format 2), for the scripts beside this one. Changes wait in memory until commit().
-- KEYS: the state hash, the holds, the orders and the winners. ARGV[1] and ARGV[2] announce a change to the gateways.
-- Beside the ledger's own fields, the hash has:
--   t:TOKEN   "STATE QUANTITY EXPIRY USE LAPSE u:USER", in milliseconds. States: (h)eld, in (u)se, (c)onfirmed,
--             (e)xpired, and x for cancelled. USE names the request that is using it, until LAPSE.
--   u:USER    "TAKEN t:TOKENt:TOKEN...", the newest of those that are held or confirmed first
--   a:u:USER  the spellings under which format 1 knew the user, as the keys of a JSON object
--   k:DIGEST  "REMAINING t:TOKEN", the first answer to an idempotency key
-- A member of the holds is some tokens of one batch, scored by when they are next to be looked at.
local call = redis.call
local STATE, HOLDS, ORDERS = KEYS[1], KEYS[2], KEYS[3]
local TOKEN_SIZE, SWEPT_AT_ONCE, WORDS_AT_ONCE = 34, 64, 2000
local NUMBERS = { "total", "held", "confirmed", "per_user", "hold_seconds", "starts_at", "ends_at", "paused",
  "min_replicas", "notifies", "next_expiry" }

local clock = call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local sale, known, writes, holds, orders, swept = {}, {}, {}, {}, {}, 0
local ledger = { now = now, sale = sale, known = known, TOKEN_SIZE = TOKEN_SIZE }

local stored = call("HMGET", STATE, "told", "has_aliases", unpack(NUMBERS))
for i, name in ipairs(NUMBERS) do sale[name] = tonumber(stored[i + 2]) or 0 end
ledger.exists, ledger.told, ledger.has_aliases = stored[3] and true, stored[1] or "", stored[2]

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
ledger.set = set

function ledger.save(claim)
  set(claim.token, table.concat({ claim.state, claim.quantity, claim.expiry, claim.use, claim.lapse, claim.user }, " "))
end

function ledger.look_again(tokens, time)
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

-- The wait for replicas covers what this connection wrote, so an answer that repeats an earlier write writes too.
function ledger.repeat_promise()
  if not known.repeated_at then set("repeated_at", now) end
end

function ledger.confirm(claim, uncertain)
  sale.held, sale.confirmed = sale.held - claim.quantity, sale.confirmed + claim.quantity
  claim.state = "c"
  ledger.save(claim)
  orders[#orders + 1] = { "token", claim.token:sub(3), "user", claim.user:sub(3), "quantity", claim.quantity,
    "uncertain", uncertain and "1" or "0" }
end

function ledger.give_back(claim, state)
  sale.held, claim.state = sale.held - claim.quantity, state
  ledger.save(claim)
  local taken, tokens = ledger.user(claim.user)
  set(claim.user, (taken - claim.quantity) .. " " .. tokens:gsub(claim.token, ""))
end

-- An order that may have reached the backend is never sold again, so a use that nobody ended counts as confirmed.
function ledger.catch_up(claim)
  if claim.state == "h" and now >= claim.expiry then ledger.give_back(claim, "e") end
  if claim.state == "u" and now >= claim.lapse then ledger.confirm(claim, true) end
  return claim
end

function ledger.claim(token)
  local state, quantity, expiry, use, lapse, user = (get(token) or ""):match("^(%a) (%d+) (%d+) (%S+) (%d+) (.*)$")
  return state and ledger.catch_up { token = token, state = state, quantity = tonumber(quantity),
    expiry = tonumber(expiry), use = use, lapse = tonumber(lapse), user = user }
end

function ledger.describe(refusal, claim, remaining)
  return { refusal, claim.token, claim.state, claim.quantity, claim.expiry, remaining or ledger.available() }
end

-- A little at a time, so that Redis is never held up for long.
local function sweep()
  local looked_at = 0
  while true do
    local hold = call("ZRANGE", HOLDS, swept, swept, "WITHSCORES")
    sale.next_expiry = tonumber(hold[2]) or 0
    if not hold[1] or sale.next_expiry > now or looked_at >= SWEPT_AT_ONCE then return end
    local tokens = {}
    for at = 1, #hold[1], TOKEN_SIZE do tokens[#tokens + 1] = hold[1]:sub(at, at + TOKEN_SIZE - 1) end
    ledger.fetch(tokens)
    for _, token in ipairs(tokens) do ledger.claim(token) end
    swept, looked_at = swept + 1, looked_at + #tokens
  end
end

-- What gateways that answer the crowd themselves have to know of.
function ledger.outlook() return ledger.state() .. ledger.available() end

-- Returns the sale as it now stands. `is_news` has the gateways forget what they were told, whatever its outlook.
function ledger.commit(is_news)
  local announces = ledger.told ~= "" and (is_news or ledger.told ~= ledger.outlook())
  if announces then set("told", "") end
  for i, name in ipairs(NUMBERS) do
    if ledger.exists and sale[name] ~= tonumber(stored[i + 2]) then set(name, sale[name]) end
  end
  for _, order in ipairs(orders) do call("XADD", ORDERS, "*", unpack(order)) end
  if swept > 0 then call("ZREMRANGEBYRANK", HOLDS, 0, swept - 1) end
  if #holds > 0 then call("ZADD", HOLDS, unpack(holds)) end
  for at = 1, #writes, WORDS_AT_ONCE do
    call("HSET", STATE, unpack(writes, at, math.min(at + WORDS_AT_ONCE - 1, #writes)))
  end
  if announces then redis.pcall("PUBLISH", ARGV[1], ARGV[2]) end
  local standing = { ledger.state(), now, announces and 1 or 0, #orders }
  for _, name in ipairs(NUMBERS) do standing[#standing + 1] = sale[name] end
  return standing
end

if sale.next_expiry > 0 and sale.next_expiry <= now then sweep() end
return ledger
