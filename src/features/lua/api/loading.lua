-- Sets up module search paths and the JIT, and replaces the modules that call into nginx's C code.
local native, ngx = ...
local settings, preload = native.settings, package.preload

local function search_path(given, default)
  if not given then return default end
  given = given:gsub("%${?prefix}?", function() return settings.prefix end)
  return (given:gsub(";;", function() return ";" .. default .. ";" end, 1))
end

package.path = search_path(settings.package_path, package.path)
package.cpath = search_path(settings.package_cpath, package.cpath)
package.loaded.ngx = ngx

-- Returns the loader of a module in lib/, or nil.
local function bundled(name)
  local source = native.bundled_source(name)
  return source and function() return assert(loadstring(source, "=[" .. name .. "]"))(native, ngx) end
end

-- Debian installs modules such as resty.aes under names such as nginx.aes.
local function debian_path(name)
  local renamed, count = name:gsub("^resty%.", "nginx.")
  return count == 1 and package.searchpath(renamed, package.path) or nil
end

-- This loader is the last, so that a copy on the user's path wins.
table.insert(package.loaders, function(name)
  return bundled(name) or debian_path(name) and assert(loadfile(debian_path(name))) or nil
end)

-- Returns true for a module that needs no checking, the file of one that is written in Lua, or nil.
function native.find_module(name)
  if package.loaded[name] or preload[name] then return true end
  local file = package.searchpath(name, package.path)
  if file then return file end
  local is_found = native.bundled_source(name) or debian_path(name) or package.searchpath(name, package.cpath) or
    package.searchpath(name:match("[^.]*"), package.cpath)
  return is_found and true or nil
end

-- os.exit would end the whole gateway, and os.setlocale would affect every worker.
os.exit = native.unsupported("os.exit")
os.setlocale = native.unsupported("os.setlocale")

-- OpenResty's own copies of these call nginx's C code, so they must not be found on the path.
for name in ("balancer errlog ocsp ssl ssl.clienthello upstream"):gmatch("%S+") do
  preload["ngx." .. name] = bundled("ngx." .. name)
end
for _, name in ipairs { "ngx.pipe", "ngx.ssl.session" } do preload[name] = native.unsupported("the module " .. name) end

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
    get_string_buf_size = function() return 4096 end, set_string_buf_size = function() end,
    get_size_ptr = function() return ffi.new("size_t[1]") end,
    get_errmsg_ptr = function() return ffi.new("char *[1]") end,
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
