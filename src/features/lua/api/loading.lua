-- Sets up module search paths and the JIT, and replaces the modules that call into nginx's C code.
local native, ngx = ...
local settings, preload = native.settings, package.preload
local bytecode = require "jit.util"

local function search_path(given, default)
  if not given then return default end
  given = given:gsub("%${?prefix}?", function() return settings.prefix end)
  return (given:gsub(";;", function() return ";" .. default .. ";" end, 1))
end

package.path = search_path(settings.package_path, package.path)
package.cpath = search_path(settings.package_cpath, package.cpath)
package.loaded.ngx = ngx

-- Debian installs modules such as resty.redis under names such as nginx.redis.
table.insert(package.loaders, function(name)
  local renamed, count = name:gsub("^resty%.", "nginx.")
  local path = count == 1 and package.searchpath(renamed, package.path)
  return path and assert(loadfile(path)) or nil
end)

-- os.exit would end the whole gateway, and os.setlocale would affect every worker.
os.exit = native.unsupported("os.exit")
os.setlocale = native.unsupported("os.setlocale")

for name in ("balancer errlog ocsp pipe ssl ssl.clienthello ssl.session upstream"):gmatch("%S+") do
  preload["ngx." .. name] = native.unsupported("the module ngx." .. name)
end

-- The resty.core modules are empty, because `ngx` already has everything that they would add.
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
    allows_subsystem = function() end, get_request = native.unsupported("resty.core.base.get_request") }
end

preload["resty.string"] = function()
  return { _VERSION = "0.11", to_hex = native.to_hex,
    atoi = function(text) return text:find("^%d+$") and tonumber(text) or -1 end }
end

preload["ngx.process"] = function()
  return { type = function() return ngx.get_phase() == "init" and "master" or "worker" end,
    get_master_pid = function() return settings.pid end,
    enable_privileged_agent = native.unsupported("ngx.process.enable_privileged_agent"),
    signal_graceful_exit = native.unsupported("ngx.process.signal_graceful_exit") }
end

-- A JIT trace ends at each call into C++. Stitching short traces together costs more than interpreting them.
jit.opt.start("minstitch=200")

-- JIT-compiled code cannot be interrupted, so a directive's function stays in the interpreter if it has an unbounded
-- loop. `while`, `repeat` and a backward `goto` all compile to the LOOP instruction.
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
