-- The interface of lua-resty-redis.
local _, ngx = ...
local byte, sub, concat, null = string.byte, string.sub, table.concat, ngx.null
local STATUS, ERROR, INTEGER, BULK, ARRAY = byte("+-:$*", 1, 5)
local MESSAGES = { message = true, pmessage = true, smessage = true }

local redis = { _VERSION = "0.33" }
local metatable = { __index = redis }

-- Any unknown name is a command, so an object's own fields must never be nil.
function redis.new()
  return setmetatable({ _sock = ngx.socket.tcp(), _pipeline = false, _subscribed = false, _messages = false,
    _module = false }, metatable)
end

function redis:set_timeout(timeout) self._sock:settimeout(timeout) end
function redis:set_timeouts(connect, send, read) self._sock:settimeouts(connect, send, read) end
function redis:get_reused_times() return self._sock:getreusedtimes() end
function redis:close() return self._sock:close() end

function redis:set_keepalive(...)
  if self._subscribed then return nil, "subscribed state" end
  return self._sock:setkeepalive(...)
end

function redis:connect(host, port, options)
  if type(host) ~= "string" then error("bad argument #1 host: string expected, got " .. type(host), 2) end
  options = type(port) == "table" and port or options
  self._subscribed, self._messages = false, false
  local is_open, failure = self._sock:connect(host, port, options)
  if is_open and options and options.ssl then
    is_open, failure = self._sock:sslhandshake(false, options.server_name, options.ssl_verify)
    if not is_open then return nil, "failed to do ssl handshake: " .. failure end
  end
  if is_open then return is_open end
  return nil, failure
end

local function encode(name, ...)
  local words, parts = { ... }, { "*" .. select("#", ...) + 1 .. "\r\n$" .. #name .. "\r\n" .. name .. "\r\n" }
  for i = 1, select("#", ...) do
    local word = tostring(words[i])
    parts[i + 1] = "$" .. #word .. "\r\n" .. word .. "\r\n"
  end
  return concat(parts)
end

-- After a timeout the reply may still come, and would be taken for the next command's.
local function fail(socket, failure, may_resume)
  if failure == "timeout" and not may_resume then socket:close() end
  return nil, failure
end

local function read_value(socket, may_time_out)
  local line, failure = socket:receive()
  if not line then return fail(socket, failure, may_time_out) end
  local kind, rest = byte(line), sub(line, 2)
  if kind == STATUS then return rest end
  if kind == INTEGER then return tonumber(rest) end
  if kind == ERROR then return false, rest end
  local size = (kind == BULK or kind == ARRAY) and tonumber(rest)
  if not size then return nil, 'unknown prefix: "' .. tostring(kind) .. '"' end
  if size < 0 then return null end
  if kind == BULK then
    local data
    data, failure = socket:receive(size + 2)
    if not data then return fail(socket, failure) end
    return sub(data, 1, size)
  end
  local values = {}
  for i = 1, size do
    values[i], failure = read_value(socket)
    if values[i] == nil then return nil, failure end
    values[i] = values[i] or { false, failure }
  end
  return values
end

local function note_subscriptions(self, reply)
  if type(reply) == "table" and type(reply[1]) == "string" and reply[1]:find("subscribe$") then
    self._subscribed = reply[3] ~= 0
  end
end

-- Messages that arrive ahead of a command's reply are kept for read_reply().
local function read_answer(self)
  if not self._subscribed then return read_value(self._sock) end
  while true do
    local reply, failure = read_value(self._sock)
    if type(reply) ~= "table" or not MESSAGES[reply[1]] then return reply, failure end
    self._messages = self._messages or {}
    table.insert(self._messages, reply)
  end
end

local function call(self, name, ...)
  if self._module then name, self._module = self._module .. "." .. name, false end
  local request = encode(name, ...)
  if self._pipeline then return table.insert(self._pipeline, request) end
  local bytes, failure = self._sock:send(request)
  if not bytes then return nil, failure end
  return read_answer(self)
end

-- Redis answers these once for each channel.
for _, name in ipairs { "subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe" } do
  redis[name] = function(self, ...)
    if not self._subscribed and name:find("unsub") then return nil, "not subscribed" end
    local replies, failure = {}
    for i = 1, math.max(select("#", ...), 1) do
      if i == 1 then replies[i], failure = call(self, name, ...) else replies[i], failure = read_answer(self) end
      if not replies[i] then return replies[i], failure end
      note_subscriptions(self, replies[i])
    end
    return #replies == 1 and replies[1] or replies
  end
end

function redis:read_reply()
  if self._messages and self._messages[1] then return table.remove(self._messages, 1) end
  if not self._subscribed then return nil, "not subscribed" end
  local reply, failure = read_value(self._sock, true)
  note_subscriptions(self, reply)
  return reply, failure
end

function redis:hmset(key, ...)
  if select("#", ...) ~= 1 then return call(self, "hmset", key, ...) end
  local words = {}
  for name, value in pairs((...)) do words[#words + 1], words[#words + 2] = name, value end
  return call(self, "hmset", key, unpack(words))
end

function redis:init_pipeline() self._pipeline = {} end
function redis:cancel_pipeline() self._pipeline = false end

function redis:commit_pipeline()
  local requests = self._pipeline
  if not requests then return nil, "no pipeline" end
  self._pipeline = false
  local bytes, failure = self._sock:send(requests)
  if not bytes then return nil, failure end
  local replies = {}
  for i = 1, #requests do
    replies[i], failure = read_answer(self)
    if replies[i] == nil then return nil, failure end
    replies[i] = replies[i] or { false, failure }
  end
  return replies
end

function redis.array_to_hash(_, list)
  local hash = {}
  for i = 1, #list, 2 do hash[list[i]] = list[i + 1] end
  return hash
end

-- `client:bf():add(…)` then sends BF.ADD.
function redis.register_module_prefix(prefix)
  redis[prefix] = function(self)
    self._module = prefix
    return self
  end
end

-- Every name is a command already.
function redis.add_commands() end

return setmetatable(redis, {
  __index = function(_, name)
    redis[name] = function(self, ...) return call(self, name, ...) end
    return redis[name]
  end,
})
