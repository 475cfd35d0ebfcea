-- Acts on tokens. After ARGV[2], each has its action, user, token, and the name and length of the use in question.
local ledger = ...
local REFUSALS = { u = "order_in_progress", c = "already_confirmed", x = "cancelled", e = "hold_expired" }
local actions = {}

-- Each is true unless the token's state refuses it.
function actions.check(claim) return claim.state == "h" end

function actions.use(claim, use, length)
  if claim.state ~= "h" then return false end
  claim.state, claim.use, claim.lapse = "u", use, ledger.now + length
  ledger.save(claim)
  ledger.look_again(claim.token, claim.lapse)
  return true
end

function actions.release(claim, use)
  if claim.state ~= "u" or claim.use ~= use then return true end
  claim.state = "h"
  ledger.save(claim)
  ledger.look_again(claim.token, claim.expiry)
  return ledger.catch_up(claim)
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
  if claim.state == "h" then ledger.give_back(claim, "x") end
  return claim.state == "x"
end

local function act(action, user, token, use, length)
  if not ledger.exists then return "sale_not_found" end
  if action == "status" then return "" end
  local claim = ledger.claim(token)
  if not claim or (claim.user ~= user and not ledger.aliases(user)[claim.user]) then return "bad_token" end
  if action ~= "check" then ledger.repeat_promise() end
  return actions[action](claim, use, length) and ledger.describe("", claim) or REFUSALS[claim.state]
end

local results = {}
for at = 3, #ARGV, 5 do results[#results + 1] = act(unpack(ARGV, at, at + 4)) end
return { ledger.commit(), results }
