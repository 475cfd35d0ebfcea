-- Takes stock for a batch of claims, in order. ARGV[3] has four bytes of hash for each claim's user. Four arguments
-- follow for each claim: the user, the idempotency key or "", the quantity and a new token. The result for a new win is
-- the stock that remains.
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

local function take(user, key, quantity_text, token)
  if key ~= "" and known[key] then
    local remaining, first = known[key]:match("^(%d+) (.*)$")
    ledger.force_write()
    return ledger.describe("", ledger.claim(first), tonumber(remaining))
  end
  local quantity, taken, tokens, newest = tonumber(quantity_text), 0, "", nil
  if known[user] then taken, tokens, newest = claims_of(user) end
  local taken_in_all = taken
  if ledger.has_aliases then
    for alias in pairs(ledger.aliases(user)) do
      local more, _, claim = claims_of(alias)
      taken_in_all, newest = taken_in_all + more, newest or claim
    end
  end
  local is_too_many = taken_in_all + quantity > sale.per_user
  if is_too_many and newest then
    ledger.force_write()
    return ledger.describe("already_claimed", newest)
  end
  if is_too_many and taken_in_all > 0 then return "already_claimed" end
  if not is_selling then return state end
  local remaining = sale.total - sale.held - sale.confirmed - quantity
  if is_too_many and remaining + quantity > 0 then return "already_claimed" end
  if remaining < 0 then return sale.held > 0 and remaining + sale.held >= 0 and "all_held" or "sold_out" end

  sale.held, won[#won + 1] = sale.held + quantity, token
  set(user, (taken == 0 and quantity_text or taken + quantity) .. " " .. token .. tokens)
  if key ~= "" then set(key, remaining .. " " .. token) end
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
