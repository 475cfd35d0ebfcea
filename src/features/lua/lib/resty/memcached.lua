-- The interface of lua-resty-memcached.
local _, ngx = ...

local memcached = { _VERSION = "0.17" }
memcached.__index = memcached

function memcached.new(_, options)
  local transform = options and options.key_transform or { ngx.escape_uri, ngx.unescape_uri }
  if not transform[1] or not transform[2] then return nil, "expecting key_transform = { escape, unescape } table" end
  return setmetatable({ sock = ngx.socket.tcp(), escape_key = transform[1], unescape_key = transform[2] }, memcached)
end

for name, method in pairs { connect = "connect", sslhandshake = "sslhandshake", set_keepalive = "setkeepalive",
  get_reused_times = "getreusedtimes", close = "close" } do
  memcached[name] = function(self, ...) return self.sock[method](self.sock, ...) end
end

function memcached:set_timeouts(connect, send, read)
  self.sock:settimeouts(connect, send, read)
  return 1
end

function memcached:set_timeout(timeout) return self:set_timeouts(timeout, timeout, timeout) end

-- After a timeout the reply may still come, and would be taken for the next command's.
local function receive(self, wanted)
  local data, failure = self.sock:receive(wanted)
  if failure == "timeout" then self.sock:close() end
  return data, failure
end

-- `read` takes the client and the cause of a failed send, if any, and returns the command's results.
local function call(self, request, read)
  if self.readers then
    table.insert(self.requests, request)
    table.insert(self.readers, read)
    return 1
  end
  return read(self, select(2, self.sock:send(request)))
end

-- Returns a reader of one line, which must match the pattern. It gives the pattern's capture, or else 1.
local function expecting(pattern)
  return function(self, failure)
    if failure then return nil, failure end
    local line, cause = receive(self)
    local first, _, captured = (line or ""):find(pattern)
    if first then return captured or 1 end
    return nil, line or cause
  end
end

local function flatten(value)
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  for i, part in ipairs(value) do parts[i] = flatten(part) end
  return table.concat(parts)
end

local function store(self, command, key, value, exptime, flags, unique)
  value = flatten(value)
  return call(self, { command, " ", self.escape_key(key), " ", flags or 0, " ", exptime or 0, " ", #value,
    unique and " " .. unique or "", "\r\n", value, "\r\n" }, expecting("^STORED$"))
end

for _, command in ipairs { "set", "add", "replace", "append", "prepend" } do
  memcached[command] = function(self, key, value, exptime, flags)
    return store(self, command, key, value, exptime, flags)
  end
end

function memcached:cas(key, value, unique, exptime, flags)
  return store(self, "cas", key, value, exptime, flags, unique)
end

-- Returns each entry by its key, as a list of its value, its flags and perhaps its unique number.
local function read_entries(self, failure)
  local entries = {}
  while not failure do
    local line, data
    line, failure = receive(self)
    if line == "END" then return entries end
    local key, flags, size, unique = (line or ""):match("^VALUE (%S+) (%d+) (%d+) ?(%d*)$")
    if not key then return nil, line or failure end
    data, failure = receive(self, size + 2)
    entries[self.unescape_key(key)] = data and { data:sub(1, -3), flags, unique ~= "" and unique or nil }
  end
  return nil, failure
end

-- For one key, the error follows the values that an entry would have had.
for command, width in pairs { get = 2, gets = 3 } do
  local function read_one(self, send_failure)
    local entries, failure = read_entries(self, send_failure)
    if not entries then return unpack({ [width + 1] = failure }, 1, width + 1) end
    return unpack(select(2, next(entries)) or {}, 1, width)
  end

  memcached[command] = function(self, keys)
    if type(keys) ~= "table" then return call(self, { command, " ", self.escape_key(keys), "\r\n" }, read_one) end
    if #keys == 0 then return {} end
    local request = { command }
    for i, key in ipairs(keys) do request[i + 1] = " " .. self.escape_key(key) end
    return call(self, { request, "\r\n" }, read_entries)
  end
end

for command, reply in pairs { delete = "^DELETED$", touch = "^TOUCHED$", incr = "^(%d+)$", decr = "^(%d+)$" } do
  memcached[command] = function(self, key, number)
    local argument = command ~= "delete" and " " .. number or ""
    return call(self, { command, " ", self.escape_key(key), argument, "\r\n" }, expecting(reply))
  end
end

for command, reply in pairs { flush_all = "^OK$", verbosity = "^OK$", version = "^VERSION (.+)$" } do
  memcached[command] = function(self, argument)
    return call(self, { command, argument and " " .. argument or "", "\r\n" }, expecting(reply))
  end
end

function memcached:quit()
  return call(self, "quit\r\n", function(_, failure) return not failure and 1 or nil, failure end)
end

function memcached:stats(argument)
  return call(self, { "stats", argument and " " .. argument or "", "\r\n" }, function(_, failure)
    local lines = {}
    while not failure do
      local line
      line, failure = receive(self)
      if line == "END" then return lines end
      if line and line:find("^%u*_?ERROR") then return nil, line end
      lines[#lines + 1] = line
    end
    return nil, failure
  end)
end

function memcached:init_pipeline()
  if self.readers then return "already init pipeline" end
  self.requests, self.readers = {}, {}
end

function memcached:cancel_pipeline() self.requests, self.readers = nil, nil end

function memcached:commit_pipeline()
  local requests, readers = self.requests, self.readers
  self:cancel_pipeline()
  if not readers then return nil, "no pipeline" end
  if #readers == 0 then return nil, "no more cmds" end
  local bytes, failure = self.sock:send(requests)
  if not bytes then return nil, failure end
  local results = {}
  for i, read in ipairs(readers) do results[i] = { read(self) } end
  return results
end

return memcached
