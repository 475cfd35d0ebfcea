-- Takes stock for a batch of claims, in order. ARGV[3] has four bytes of hash for each claim's user. Four arguments
-- follow for each claim: the user, the idempotency key or "", the quantity and a new token. In place of the quantity
-- there may be a JSON object that also has items or a place. The result for a new win is the stock that remains. A
-- refusal that is about one item is its label, a space and the item's name.
local ledger = ...
local LISTED_TOKENS = 16
local sale, known, set, size = ledger.sale, ledger.known, ledger.set, ledger.TOKEN_SIZE
local expiry = ledger.now + sale.hold_seconds * 1000
local after_quantity = " " .. expiry .. " - 0 "
local results, won, fields = {}, {}, {}

-- Returns the units that a user has taken, the user's tokens and the newest claim. The user's overdue holds are expired
-- first, since the sweep may not have reached them.
local function claims_of(user)
  local taken, tokens = ledger.user(user)
  local newest
  for at = 1, #tokens, size do
    local claim = ledger.claim(tokens:sub(at, at + size - 1))
    if claim.state == "e" then return claims_of(user) end
    if not newest or (newest.state == "c" and claim.state ~= "c") then newest = claim end
  end
  return taken, tokens:sub(1, (LISTED_TOKENS - 1) * size), newest
end

local state = ledger.state()
local is_selling = state == "open" or state == "all_held" or state == "sold_out"

-- Returns a mistake in the request, whether an item would be past its cap for each buyer, and any shortage.
local function check_items(user, wanted)
  if not wanted then return ledger.items and "items_required" end
  local taken, shortage, is_too_many = ledger.units_in("n:" .. user), nil, false
  for name, units in pairs(wanted) do
    local item = ledger.items and ledger.items[name]
    if not item then return "unknown_item " .. name end
    local cap = item.per_user > 0 and item.per_user or sale.has_cap == 0 and 1 or math.huge
    is_too_many = is_too_many or (taken[name] or 0) + units > cap
    if units > item.total - item.confirmed then
      shortage = "sold_out " .. name
    elseif units > item.total - item.confirmed - item.held then
      shortage = shortage or "all_held " .. name
    end
  end
  return nil, is_too_many, shortage
end

local function record_details(claim, details)
  if details.items then
    set("i:" .. claim.token, cjson.encode(details.items))
    ledger.count_items(claim, 1, 0)
  end
  if not details.place then return end
  sale.has_places = 1
  set("p:" .. claim.token, details.place)
  set("b:" .. details.place, claim.user)
  ledger.tell_room("+" .. details.place .. " " .. expiry)
end

local function take(user, key, quantity_text, token)
  if key ~= "" and known[key] then
    local remaining, first = known[key]:match("^(%d+) (.*)$")
    ledger.force_write()
    return ledger.describe("", ledger.claim(first), tonumber(remaining))
  end
  local quantity, taken, tokens, newest = tonumber(quantity_text), 0, "", nil
  local details = not quantity and cjson.decode(quantity_text)
  if details then quantity, quantity_text = details.quantity, details.quantity end
  if known[user] then taken, tokens, newest = claims_of(user) end
  -- One place serves one user, so that nobody can skip the queue with a friend's cookie.
  if details and details.place and (ledger.get("b:" .. details.place) or user) ~= user then return "not_admitted" end
  local mistake, is_past_item_cap, shortage
  if ledger.exists and (details or ledger.items) then
    mistake, is_past_item_cap, shortage = check_items(user, details and details.items)
  end
  if mistake then return mistake end
  local taken_in_all = taken
  if ledger.has_aliases then
    for alias in pairs(ledger.aliases(user)) do
      local more, _, claim = claims_of(alias)
      taken_in_all, newest = taken_in_all + more, newest or claim
    end
  end
  local is_too_many = taken_in_all + quantity > sale.per_user or is_past_item_cap
  if is_too_many and newest then
    ledger.force_write()
    return ledger.describe("already_claimed", newest)
  end
  if is_too_many and taken_in_all > 0 then return "already_claimed" end
  if not is_selling then return state end
  local remaining = sale.total - sale.held - sale.confirmed - quantity
  if is_too_many and remaining + quantity > 0 then return "already_claimed" end
  if shortage then return shortage end
  if remaining < 0 then return sale.held > 0 and remaining + sale.held >= 0 and "all_held" or "sold_out" end

  sale.held, won[#won + 1] = sale.held + quantity, token
  set(user, (taken == 0 and quantity_text or taken + quantity) .. " " .. token .. tokens)
  if key ~= "" then set(key, remaining .. " " .. token) end
  if details then record_details({ token = token, user = user }, details) end
  if sale.hold_seconds > 0 then
    set(token, "h " .. quantity_text .. after_quantity .. user)
  else
    ledger.confirm { token = token, quantity = quantity, expiry = 0, use = "-", deadline = 0, user = user }
  end
  return remaining
end

for at = 4, #ARGV, 4 do
  fields[#fields + 1] = ARGV[at]
  if ARGV[at + 1] ~= "" then fields[#fields + 1] = ARGV[at + 1] end
end
ledger.fetch(fields)
for at = 4, #ARGV, 4 do results[at / 4] = take(ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]) end

if #won > 0 then
  local winners = ARGV[3]
  if #won < #results then
    local hashes = {}
    for i, result in ipairs(results) do
      if type(result) == "number" then hashes[#hashes + 1] = winners:sub(4 * i - 3, 4 * i) end
    end
    winners = table.concat(hashes)
  end
  redis.call("APPEND", KEYS[4], winners)
  if sale.hold_seconds > 0 then ledger.schedule_check(table.concat(won), expiry) end
end
return { ledger.commit(#won > 0), results }
