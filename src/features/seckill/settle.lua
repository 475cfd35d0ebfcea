-- Applies a batch of actions to tokens. From ARGV[3], each request has five arguments: the action, the user, the token,
-- the id of the use, and the timeout of the use in milliseconds.
local ledger = ...
local REFUSALS = { u = "order_in_progress", c = "already_confirmed", x = "cancelled", e = "hold_expired",
  r = "refunded" }
local actions = {}

-- An action returns false if the token's state does not allow it.
function actions.check(claim) return claim.state == "h" end

function actions.use(claim, use, timeout)
  if claim.state ~= "h" then return false end
  claim.state, claim.use, claim.deadline = "u", use, ledger.now + timeout
  ledger.save(claim)
  ledger.schedule_check(claim.token, claim.deadline)
  return true
end

function actions.release(claim, use)
  if claim.state ~= "u" or claim.use ~= use then return true end
  claim.state = "h"
  ledger.save(claim)
  ledger.schedule_check(claim.token, claim.expiry)
  return ledger.apply_timeouts(claim)
end

function actions.assume(claim, use)
  if claim.state == "u" and claim.use == use then ledger.confirm(claim, true) end
  return true
end

function actions.confirm(claim)
  if claim.state == "h" or claim.state == "u" then ledger.confirm(claim, false) end
  return claim.state == "c"
end

function actions.cancel(claim)
  if claim.state == "h" then ledger.return_stock(claim, "x") end
  return claim.state == "x"
end

-- The operator's two actions are on an order, and name no user.
local function act_on_order(action, token)
  local claim = ledger.claim(token)
  if not claim or (claim.state ~= "c" and claim.state ~= "r") then return "order_not_found" end
  if claim.state == "r" and action == "make certain" then return "refunded" end
  ledger.force_write()
  if action == "make certain" then
    claim.use = "certain"
    ledger.save(claim)
  elseif claim.state == "c" then
    ledger.return_stock(claim, "r")
  end
  return ledger.describe("", claim)
end

local function act(action, user, token, use, timeout)
  if not ledger.exists then return "sale_not_found" end
  if action == "status" then return "" end
  if not actions[action] then return act_on_order(action, token) end
  local claim = ledger.claim(token)
  if not claim or (claim.user ~= user and not ledger.aliases(user)[claim.user]) then return "bad_token" end
  if action ~= "check" then ledger.force_write() end
  return actions[action](claim, use, timeout) and ledger.describe("", claim) or REFUSALS[claim.state]
end

local results = {}
for at = 3, #ARGV, 5 do results[#results + 1] = act(unpack(ARGV, at, at + 4)) end
return { ledger.commit(), results }
