-- What is learnt from a script's bytecode, without running it.
local native = ...
local bytecode = require "jit.util"
local band, rshift = bit.band, bit.rshift
local MAX_CHECKED_MODULES = 2000

-- LuaJIT does not publish the numbers of its instructions, so they are read from samples.
local function opcode_in(sample, at) return band(bytecode.funcbc(loadstring(sample), at), 0xff) end
local LOOP, MOV = opcode_in("while true do end", 1), opcode_in("local a = x local b = a", 2)
local GGET, KSTR, CALL = opcode_in("f('')", 1), opcode_in("f('')", 2), opcode_in("f('')", 3)
local CALLT, RET1 = opcode_in("return f('')", 3), opcode_in("return 1", 2)

local function inner_functions(body)
  local found = {}
  for at = 1, bytecode.funcinfo(body).gcconsts do
    local constant = bytecode.funck(body, -at)
    if type(constant) == "proto" then found[#found + 1] = constant end
  end
  return found
end

-- JIT-compiled code cannot be interrupted, so a directive's function stays in the interpreter if it has an unbounded
-- loop. `while`, `repeat` and a backward `goto` all compile to the LOOP instruction.
function native.guard_loops(body)
  for at = 1, bytecode.funcinfo(body).bytecodes - 1 do
    if band(bytecode.funcbc(body, at), 0xff) == LOOP then jit.off(body) end
  end
  for _, inner in ipairs(inner_functions(body)) do native.guard_loops(inner) end
end

-- Returns an instruction's opcode, its register, and its other operand.
local function instruction(body, at)
  local word = bytecode.funcbc(body, at)
  return band(word, 0xff), band(rshift(word, 8), 0xff), rshift(word, 16)
end

-- Lists the literal names that a function calls `require` with. `pcall(require, name)` is no such call.
local function required_by(body, with_inner_functions, names)
  local holds_require = {}
  for at = 1, bytecode.funcinfo(body).bytecodes - 3 do
    local opcode, register, operand = instruction(body, at)
    -- What follows a module's early return is a fallback, which most users never reach.
    if opcode == RET1 and not with_inner_functions then break end
    if opcode == GGET or opcode == MOV then
      holds_require[register] = opcode == MOV and holds_require[operand] or
        opcode == GGET and bytecode.funck(body, -operand - 1) == "require"
      local second, _, constant = instruction(body, at + 1)
      local third, called = instruction(body, at + 2)
      if holds_require[register] and second == KSTR and (third == CALL or third == CALLT) and called == register then
        names[#names + 1], holds_require[register] = bytecode.funck(body, -constant - 1), false
      end
    end
  end
  for _, inner in ipairs(with_inner_functions and inner_functions(body) or {}) do required_by(inner, true, names) end
  return names
end

local checked, checked_count = {}, 0

-- A module's functions may require what only some users need, so only its top level counts.
local function check(body, requirer, lines)
  for _, name in ipairs(required_by(body, not requirer, {})) do
    local found = not checked[name] and native.find_module(name)
    if found == nil then
      lines[#lines + 1] = ('%s requires the module "%s", which is not on lua_package_path or lua_package_cpath'):format(
        requirer and 'the module "' .. requirer .. '"' or "the script", (name:gsub("%c", "?")))
    elseif type(found) == "string" and checked_count < MAX_CHECKED_MODULES then
      checked[name], checked_count = true, checked_count + 1
      local module = loadfile(found)
      if module then check(module, name, lines) end
    end
  end
  return lines
end

function native.describe_missing_modules(code) return table.concat(check(loadstring(code), nil, {}), "\n") end
