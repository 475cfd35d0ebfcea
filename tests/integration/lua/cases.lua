-- Runs one case. An area is a file of them: a list of functions, each of which may answer by itself or return values.
local cases = {}

local function show(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if value == ngx.null then return "null" end
  if type(value) == "number" or type(value) == "boolean" or value == nil then return tostring(value) end
  if type(value) ~= "table" then return type(value) end
  local fields = {}
  for key, each in pairs(value) do fields[#fields + 1] = show(key) .. "=" .. show(each) end
  table.sort(fields)
  return "{" .. table.concat(fields, ", ") .. "}"
end

-- Trailing nils are left out, since a script cannot easily tell them from nothing.
function cases.show(...)
  local shown = {}
  for i = 1, select("#", ...) do shown[i] = show((select(i, ...))) end
  while shown[#shown] == "nil" do shown[#shown] = nil end
  return "(" .. table.concat(shown, ", ") .. ")"
end

-- The error that a call raises, without its place.
function cases.raised(...)
  local is_well, cause = pcall(...)
  assert(not is_well, "nothing was raised")
  return (cause:gsub("^.-:%d+: ", ""))
end

-- For errors whose wording is not the same.
function cases.refuses(...) return cases.raised(...) ~= nil end

local function conclude(is_well, ...)
  if not is_well then return ngx.say("THE CASE BROKE: ", (...)) end
  if select("#", ...) > 0 then ngx.say(cases.show(...)) end
end

function cases.run(area, number)
  ngx.shared.small:flush_all()
  ngx.shared.small:flush_expired()
  conclude(pcall(require(area)[tonumber(number)]))
end

-- Each case's line.
function cases.list(area)
  for _, case in ipairs(require(area)) do ngx.say(debug.getinfo(case, "S").linedefined) end
end

return cases
