-- The interface of lua-resty-websocket's client.
local native, ngx = ...
local protocol = require "resty.websocket.protocol"
local MAX_REPLY_HEAD = 64 * 1024

local client = protocol.endpoint_class()

function client.new(_, options)
  options = options or {}
  local self = protocol.endpoint_fields(ngx.socket.tcp(), options)
  self.masks = not options.send_unmasked
  return setmetatable(self, client)
end

-- Returns whether TLS is used, the host, the port and the path, or nothing if the URI is malformed.
local function split_uri(uri)
  local secure, socket_path, path = uri:match("^ws(s?)://(unix:[^:]+):?(.*)$")
  if secure then return secure == "s", socket_path, nil, path end
  local authority
  secure, authority, path = uri:match("^ws(s?)://([^/?]+)(.*)$")
  if not secure then return end
  local host, port = authority:match("^(.-):(%d+)$")
  return secure == "s", host or authority, port or secure == "s" and 443 or 80, path
end

local function request_for(path, authority, key, options)
  local protocols = options.protocols
  local lines = { "GET " .. (path:sub(1, 1) == "/" and "" or "/") .. path .. " HTTP/1.1", "Host: " .. authority,
    "Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Key: " .. key, "Sec-WebSocket-Version: 13" }
  if type(protocols) == "table" then protocols = table.concat(protocols, ",") end
  lines[#lines + 1] = protocols and "Sec-WebSocket-Protocol: " .. protocols or nil
  lines[#lines + 1] = options.origin and "Origin: " .. options.origin or nil
  for _, line in ipairs(options.headers or {}) do lines[#lines + 1] = line end
  for i, line in ipairs(lines) do lines[i] = native.escape_field_value(line) .. "\r\n" end
  return { lines, "\r\n" }
end

local function start_tls(socket, host, options)
  local is_done, failure = socket:setclientcert(options.client_cert, options.client_priv_key)
  if not is_done then return nil, "failed to set TLS client certificate: " .. failure end
  local name = options.server_name or (options.host or host):gsub(":%d+$", "")
  is_done, failure = socket:sslhandshake(false, name, options.ssl_verify)
  return is_done, failure and "ssl handshake failed: " .. failure
end

local function read_acceptance(socket, key)
  local reader = socket:receiveuntil("\r\n\r\n")
  local head, failure = reader(MAX_REPLY_HEAD)
  if not head then return nil, "failed to receive response header: " .. failure end
  local status = head:match("^HTTP/1%.1 (%d+)")
  if not status or #head >= MAX_REPLY_HEAD then return nil, "bad HTTP response status line: " .. head end
  if status ~= "101" then return nil, "unexpected HTTP response code: " .. status, head end
  if not head:find(protocol.acceptance_of(key), 1, true) then return nil, "bad Sec-WebSocket-Accept", head end
  return 1, nil, head
end

function client:connect(uri, options)
  options = options or {}
  local is_secure, host, port, path = split_uri(uri)
  if not host then return nil, "bad websocket uri" end
  local socket = self.sock
  self.fatal, self.closed = nil, nil
  local is_done, failure = socket:connect(host, port,
    { pool = options.pool or uri, pool_size = options.pool_size, backlog = options.backlog })
  if not is_done then return nil, "failed to connect: " .. failure end
  if socket:getreusedtimes() > 0 then return 1, nil, "connection reused" end
  if is_secure then is_done, failure = start_tls(socket, host, options) end
  if not is_done then return nil, failure end

  local key = options.key or native.to_base64(native.random_bytes(16))
  local authority = options.host or port and host .. ":" .. port or "localhost"
  is_done, failure = socket:send(request_for(path, authority, key, options))
  if not is_done then return nil, "failed to send the handshake request: " .. failure end
  return read_acceptance(socket, key)
end

function client:close()
  if not self.closed and not self.fatal then self:send_close() end
  return self.sock:close()
end

function client:set_keepalive(...) return self.sock:setkeepalive(...) end

return client
