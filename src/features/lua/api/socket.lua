-- ngx.socket.tcp. A cosocket is a table whose first element is the native object.
local native, ngx = ...
local EXACTLY, AT_MOST, LINE, ALL, UNTIL = 0, 1, 2, 3, 4
local MAX_TIMEOUT = 2 ^ 31 - 1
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

function methods:connect(host, port, options)
  native.check_text(host, "connect")
  local address = host
  if string.sub(host, 1, 5) == "unix:" then
    options = type(port) == "table" and port or options
  else
    if port == nil or type(port) == "table" then return nil, "missing the port number" end
    if not tonumber(port) then error("bad argument #2 to 'connect' (number expected, got " .. type(port) .. ")", 2) end
    if port + 0 < 0 or port + 0 > 65535 then return nil, "bad port number: " .. port end
    address = host .. ":" .. port
  end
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

for _, name in ipairs { "bind", "getoption", "setoption", "setclientcert" } do
  methods[name] = native.unsupported("tcpsock:" .. name)
end

ngx.socket = { tcp = tcp, stream = tcp, udp = native.unsupported("ngx.socket.udp") }

function ngx.socket.connect(...)
  local socket = tcp()
  local is_open, failure = socket:connect(...)
  if is_open then return socket end
  return nil, failure
end
