-- How scripts and modules are found and prepared, and stand-ins for the modules that call into nginx's own C.
local native, ngx = ...
local settings, preload = native.settings, package.preload
local bytecode = require "jit.util"

local function search_path(given, usual)
  if not given then return usual end
  given = given:gsub("%${?prefix}?", function() return settings.prefix end)
  return (given:gsub(";;", function() return ";" .. usual .. ";" end, 1))
end

package.path = search_path(settings.package_path, package.path)
package.cpath = search_path(settings.package_cpath, package.cpath)
package.loaded.ngx = ngx

-- Debian installs resty.redis and its like as nginx.redis.
table.insert(package.loaders, function(name)
  local renamed, count = name:gsub("^resty%.", "nginx.")
  local path = count == 1 and package.searchpath(renamed, package.path)
  return path and assert(loadfile(path)) or nil
end)

-- These would end the whole gateway, or change it for every worker.
os.exit = native.left_out("os.exit")
os.setlocale = native.left_out("os.setlocale")

for name in ("balancer errlog ocsp pipe ssl ssl.clienthello ssl.session upstream"):gmatch("%S+") do
  preload["ngx." .. name] = native.left_out("the module ngx." .. name)
end

-- What these would add to `ngx` is there already.
for name in ("base64 coroutine ctx exit hash misc ndk param phase regex request response shdict socket time uri " ..
  "utils var worker"):gmatch("%S+") do
  preload["resty.core." .. name] = function() return { version = "0.1.25" } end
end
preload["resty.core"] = preload["resty.core.ctx"]

preload["resty.core.base"] = function()
  local ffi = require "ffi"
  return { version = "0.1.25", new_tab = require "table.new", clear_tab = require "table.clear",
    FFI_OK = 0, FFI_ERROR = -1, FFI_AGAIN = -2, FFI_DONE = -4, FFI_DECLINED = -5,
    get_string_buf = function(size) return ffi.new("char[?]", size) end,
    get_size_ptr = function() return ffi.new("size_t[1]") end,
    allows_subsystem = function() end, get_request = native.left_out("resty.core.base.get_request") }
end

preload["resty.string"] = function()
  return { _VERSION = "0.11", to_hex = native.to_hex,
    atoi = function(text) return text:find("^%d+$") and tonumber(text) or -1 end }
end

preload["ngx.process"] = function()
  return { type = function() return ngx.get_phase() == "init" and "master" or "worker" end,
    get_master_pid = function() return settings.pid end,
    enable_privileged_agent = native.left_out("ngx.process.enable_privileged_agent"),
    signal_graceful_exit = native.left_out("ngx.process.signal_graceful_exit") }
end

-- A trace ends where it calls Sluice. Stitching a short one to the next costs more than the interpreter does.
jit.opt.start("minstitch=200")

-- Compiled code cannot be interrupted. So a directive's own function stays in the interpreter if it has a loop with no
-- fixed end: `while`, `repeat` or a `goto` backwards. They all compile to the same instruction.
local LOOP = bit.band(bytecode.funcbc(loadstring("while true do end"), 1), 0xff)

function native.guard_loops(body)
  local about = bytecode.funcinfo(body)
  for at = 1, about.bytecodes - 1 do
    if bit.band(bytecode.funcbc(body, at), 0xff) == LOOP then jit.off(body) end
  end
  for at = 1, about.gcconsts do
    local constant = bytecode.funck(body, -at)
    if type(constant) == "proto" then native.guard_loops(constant) end
  end
end
