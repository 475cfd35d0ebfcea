-- ngx.socket.tcp, ngx.socket.udp and ngx.req.socket. A cosocket is a table whose first element is the native object.
local native, ngx = ...
local EXACTLY, AT_MOST, LINE, ALL, UNTIL, DATAGRAM = 0, 1, 2, 3, 4, 5
local MAX_TIMEOUT, MAX_DATAGRAM = 2 ^ 31 - 1, 65536
local receive = native.socket_receive
local methods = {}
methods.__index = methods

local function tcp() return setmetatable({ native.socket() }, methods) end

local function pool_option(options, name, least)
  local value = options[name]
  if value == nil then return nil end
  if type(value) ~= "number" then error(('bad "%s" option type: %s'):format(name, type(value)), 3) end
  if value < least then error(('bad "%s" option value: %d'):format(name, value), 3) end
  return value
end

-- Returns the address as one text, or nil and why there is none.
local function address_of(host, port, method)
  native.check_text(host, method)
  if string.sub(host, 1, 5) == "unix:" then return host end
  if port == nil or type(port) == "table" then return nil, "missing the port number" end
  if not tonumber(port) then
    error("bad argument #2 to '" .. method .. "' (number expected, got " .. type(port) .. ")", 3)
  end
  if port + 0 < 0 or port + 0 > 65535 then return nil, "bad port number: " .. port end
  return host .. ":" .. port
end

function methods:connect(host, port, options)
  local address, failure = address_of(host, port, "connect")
  if not address then return nil, failure end
  options = type(port) == "table" and port or options
  if not options then return native.socket_connect(self[1], address, address) end
  local pool = options.pool or address
  if type(pool) ~= "string" and type(pool) ~= "number" then error('bad "pool" option type: ' .. type(pool), 2) end
  local size, backlog = pool_option(options, "pool_size", 1), pool_option(options, "backlog", 0)
  return native.socket_connect(self[1], address, pool, size, backlog)
end

-- TLS sessions are not resumed, so the returned session is only a placeholder.
function methods:sslhandshake(session, name, verifies)
  local is_done, failure = native.socket_ssl_handshake(self[1], name or "", verifies)
  if not is_done then return nil, failure end
  return session == false or newproxy()
end

function methods:send(data) return native.socket_send(self[1], data) end
function methods:close() return native.socket_close(self[1]) end
function methods:getreusedtimes() return native.socket_reuses(self[1]) end

function methods:receive(wanted)
  if wanted == nil or wanted == "*l" then return receive(self[1], LINE) end
  if wanted == "*a" then return receive(self[1], ALL) end
  local size = tonumber(wanted)
  if size and size >= 0 then return receive(self[1], EXACTLY, size) end
  local cause = size and "bad number argument" or "bad pattern argument"
  error("bad argument #1 to 'receive' (" .. cause .. (type(wanted) == "string" and ": " .. wanted or "") .. ")", 2)
end

function methods:receiveany(limit)
  if (tonumber(limit) or 0) < 1 then error("bad argument #1 to 'receiveany' (bad max argument)", 2) end
  return receive(self[1], AT_MOST, limit)
end

function methods:receiveuntil(delimiter, options)
  native.check_text(delimiter, "receiveuntil")
  if delimiter == "" then return nil, "pattern is empty" end
  local inclusive = options and options.inclusive
  if inclusive and inclusive ~= true then error('bad "inclusive" option value type: ' .. type(inclusive), 2) end
  local at_delimiter = false
  return function(size)
    if at_delimiter then
      at_delimiter = false
      return nil, nil, nil
    end
    size = math.max(size or 0, 0)
    local data, failure, partial, reached_delimiter = receive(self[1], UNTIL, size, delimiter, inclusive)
    if not data then return nil, failure, partial end
    at_delimiter = reached_delimiter and size > 0
    return data
  end
end

local function checked_timeout(timeout)
  timeout = tonumber(timeout) or 0
  if timeout < 0 or timeout > MAX_TIMEOUT then error("bad timeout value", 3) end
  return timeout
end

function methods:settimeouts(connect, send, read)
  native.socket_set_timeouts(self[1], checked_timeout(connect), checked_timeout(send), checked_timeout(read))
end

function methods:settimeout(timeout)
  timeout = checked_timeout(timeout)
  native.socket_set_timeouts(self[1], timeout, timeout, timeout)
end

function methods:setkeepalive(timeout, pool_size)
  if pool_size and pool_size + 0 < 1 then error('bad "pool_size" option value: ' .. pool_size, 2) end
  return native.socket_keep_alive(self[1], timeout, pool_size)
end

function methods:bind(address, port)
  native.check_text(address, "bind")
  if port then address = (address:find(":") and "[" .. address .. "]" or address) .. ":" .. port end
  return native.socket_bind(self[1], address)
end

function methods:getoption(name)
  if name == nil then return nil, 'missing the "option" argument' end
  return native.socket_option(self[1], name)
end

function methods:setoption(name, value)
  if name == nil then return nil, 'missing the "option" argument' end
  if value == nil then return nil, 'missing the "value" argument' end
  local is_set, failure = native.socket_option(self[1], name, tonumber(value) or value and 1 or 0)
  if is_set then return true end
  return nil, failure
end

function methods:getfd()
  local descriptor = native.socket_descriptor(self[1])
  if descriptor < 0 then return nil, "closed" end
  return descriptor
end

function methods:setclientcert(chain, key)
  if not chain and not key then return native.socket_set_client_certificate(self[1], nil) end
  if not chain or not key then return nil, "client certificate must be supplied with corresponding private key" end
  if type(chain) ~= "cdata" then return nil, "bad cert arg: cdata expected, got " .. type(chain) end
  if type(key) ~= "cdata" then return nil, "bad pkey arg: cdata expected, got " .. type(key) end
  local ffi = require "ffi"
  return native.socket_set_client_certificate(self[1], ffi.cast("void *", chain), ffi.cast("void *", key))
end

-- Returns a metatable with some of a TCP socket's methods.
local function with_methods(names)
  local chosen = {}
  for name in names:gmatch("%S+") do chosen[name] = methods[name] end
  chosen.__index = chosen
  return chosen
end

local udp_methods = with_methods("bind close settimeout")

function udp_methods:setpeername(host, port)
  local address, failure = address_of(host, port, "setpeername")
  if not address then return nil, failure end
  return native.socket_set_peer(self[1], address)
end

function udp_methods:send(data)
  local bytes, failure = native.socket_send(self[1], data)
  if bytes then return 1 end
  return nil, failure
end

function udp_methods:receive(size)
  local data, failure = receive(self[1], DATAGRAM, tonumber(size) or MAX_DATAGRAM)
  if data then return data end
  return nil, failure
end

local body_methods = with_methods("receive receiveany receiveuntil settimeout settimeouts")
local raw_methods = with_methods("receive receiveany receiveuntil send settimeout settimeouts")

function ngx.req.socket(is_raw)
  local socket, failure = (is_raw and native.raw_socket or native.body_socket)()
  if not socket then return nil, failure end
  return setmetatable({ socket }, is_raw and raw_methods or body_methods)
end

ngx.socket = { tcp = tcp, stream = tcp, udp = function() return setmetatable({ native.socket() }, udp_methods) end }

function ngx.socket.connect(...)
  local socket = tcp()
  local is_open, failure = socket:connect(...)
  if is_open then return socket end
  return nil, failure
end
