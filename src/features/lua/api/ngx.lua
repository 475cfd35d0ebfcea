-- The core of `ngx`: constants, time, timers, logging and ngx.worker. This file also adds to `native` the helpers that
-- the other files share.
local native, ngx = ...
local settings = native.settings
local floor, milliseconds = math.floor, native.milliseconds

function native.pack(...) return { n = select("#", ...), ... } end

-- Raises an error unless the first argument of the named function is a string or a number.
function native.check_text(value, name)
  if type(value) == "string" or type(value) == "number" then return end
  error("bad argument #1 to '" .. name .. "' (string expected, got " .. type(value) .. ")", 3)
end

-- Returns a stub that raises a "not supported" error when it is called.
function native.unsupported(name)
  return function() error(name .. " is not supported by Sluice", 2) end
end

-- Returns a table whose fields are read and written through two functions.
function native.proxy(read, write) return setmetatable({}, { __index = read, __newindex = write }) end

ngx.OK, ngx.ERROR, ngx.AGAIN, ngx.DONE, ngx.DECLINED, ngx.null = 0, -1, -2, -4, -5, native.null
for level, name in ipairs { "STDERR", "EMERG", "ALERT", "CRIT", "ERR", "WARN", "NOTICE", "INFO", "DEBUG" } do
  ngx[name] = level - 1
end

native.methods = {}
for place, name in ipairs { "GET", "HEAD", "POST", "PUT", "DELETE", "MKCOL", "COPY", "MOVE", "OPTIONS", "PROPFIND",
  "PROPPATCH", "LOCK", "UNLOCK", "PATCH", "TRACE" } do
  ngx["HTTP_" .. name], native.methods[2 ^ place] = 2 ^ place, name
end

for name, status in pairs {
  CONTINUE = 100, SWITCHING_PROTOCOLS = 101, OK = 200, CREATED = 201, ACCEPTED = 202, NO_CONTENT = 204,
  PARTIAL_CONTENT = 206, SPECIAL_RESPONSE = 300, MOVED_PERMANENTLY = 301, MOVED_TEMPORARILY = 302, SEE_OTHER = 303,
  NOT_MODIFIED = 304, TEMPORARY_REDIRECT = 307, PERMANENT_REDIRECT = 308, BAD_REQUEST = 400, UNAUTHORIZED = 401,
  PAYMENT_REQUIRED = 402, FORBIDDEN = 403, NOT_FOUND = 404, NOT_ALLOWED = 405, NOT_ACCEPTABLE = 406,
  REQUEST_TIMEOUT = 408, CONFLICT = 409, GONE = 410, UPGRADE_REQUIRED = 426, TOO_MANY_REQUESTS = 429, CLOSE = 444,
  ILLEGAL = 451, INTERNAL_SERVER_ERROR = 500, NOT_IMPLEMENTED = 501, METHOD_NOT_IMPLEMENTED = 501, BAD_GATEWAY = 502,
  SERVICE_UNAVAILABLE = 503, GATEWAY_TIMEOUT = 504, VERSION_NOT_SUPPORTED = 505, INSUFFICIENT_STORAGE = 507,
} do
  ngx["HTTP_" .. name] = status
end

ngx.log, ngx.get_phase, ngx.update_time = native.log, native.phase, native.update_time
_G.print, _G.ngx = native.print_to_log, ngx

function ngx.now() return milliseconds() / 1000 end
function ngx.time() return floor(milliseconds() / 1000) end
function ngx.today() return os.date("%Y-%m-%d", ngx.time()) end
function ngx.localtime() return os.date("%Y-%m-%d %H:%M:%S", ngx.time()) end
function ngx.utctime() return os.date("!%Y-%m-%d %H:%M:%S", ngx.time()) end

function ngx.http_time(time)
  if type(time) ~= "number" then error("number argument only", 2) end
  return native.http_date(time)
end

-- As in nginx, years up to 2037 have two digits, and later years have four.
function ngx.cookie_time(time)
  if type(time) ~= "number" then error("number argument only", 2) end
  return (native.http_date(time):gsub(" (%a+) (%d+)", function(month, year)
    return "-" .. month .. "-" .. (year + 0 > 2037 and year or year:sub(3))
  end))
end

function ngx.parse_http_time(text)
  if type(text) ~= "string" then error("string argument only", 2) end
  return native.parse_http_date(text)
end

function ngx.sleep(...)
  if select("#", ...) ~= 1 then error("attempt to pass " .. select("#", ...) .. " arguments, but accepted 1", 2) end
  local seconds = tonumber((...))
  if not seconds then error("bad argument #1 to 'sleep' (number expected, got " .. type((...)) .. ")", 2) end
  if seconds < 0 then error('invalid sleep duration "' .. floor(seconds * 1000) .. '"', 2) end
  native.sleep(seconds * 1000)
end

local function timer_setter(name, repeats)
  return function(delay, callback, ...)
    if not tonumber(delay) then
      error("bad argument #1 to '" .. name .. "' (number expected, got " .. type(delay) .. ")", 2)
    end
    if type(callback) ~= "function" then error("bad argument #2 to '" .. name .. "' (Lua function expected)", 2) end
    if repeats and delay * 1000 < 1 then error("delay cannot be zero", 2) end
    if select("#", ...) == 0 then return native.add_timer(delay * 1000, repeats, callback) end
    local arguments = native.pack(...)
    return native.add_timer(delay * 1000, repeats, function(premature)
      return callback(premature, unpack(arguments, 1, arguments.n))
    end)
  end
end

ngx.timer = {
  at = timer_setter("at", false),
  every = timer_setter("every", true),
  pending_count = function() return (native.count_timers()) end,
  running_count = function() return select(2, native.count_timers()) end,
}

ngx.worker = {
  id = native.worker_id,
  pid = native.pid,
  pids = native.worker_pids,
  exiting = native.is_exiting,
  count = function() return settings.workers end,
}

-- Libraries choose what to call by these versions, which match the nginx and ngx_lua that the tests compare with.
ngx.config = {
  subsystem = "http",
  debug = false,
  nginx_version = 1022001,
  ngx_lua_version = 10023,
  prefix = function() return settings.prefix end,
  nginx_configure = function() return "" end,
}

ngx.run_worker_thread = native.unsupported("ngx.run_worker_thread")

_G.ndk = native.proxy(native.unsupported("ndk"))

local buffer = require "string.buffer"

-- A value that cannot be serialized, such as a function, is left out.
function native.serialize_context(ctx)
  local kept = {}
  for name, value in pairs(ctx) do
    if pcall(buffer.encode, { [name] = value }) then kept[name] = value end
  end
  return buffer.encode(kept)
end

local function context()
  local ctx, of_handshake = native.context_table()
  return of_handshake and setmetatable(ctx, { __index = buffer.decode(of_handshake) }) or ctx
end

local readers = {
  ctx = context,
  status = native.get_status,
  headers_sent = native.head_is_sent,
  is_subrequest = native.is_subrequest,
}

setmetatable(ngx, {
  __index = function(_, name)
    local read = readers[name]
    return read and read()
  end,
  __newindex = function(_, name, value)
    if name == "status" then
      native.set_status(tonumber(value) or error("ngx.status must be a number", 2))
    elseif name == "ctx" then
      if type(value) ~= "table" then error("ctx should be a table while getting a " .. type(value), 2) end
      native.context_table(value)
    else
      rawset(ngx, name, value)
    end
  end,
})
