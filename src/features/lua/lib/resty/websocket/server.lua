-- The interface of lua-resty-websocket's server.
local _, ngx = ...
local protocol = require "resty.websocket.protocol"

local server = protocol.endpoint_class()

local function first(value) return type(value) == "table" and value[1] or value end

local function refusal_of(headers)
  local upgrade, connection = first(headers.upgrade), first(headers.connection)
  if ngx.req.http_version() ~= 1.1 then return "bad http version" end
  if (upgrade or ""):lower() ~= "websocket" then return 'bad "upgrade" request header: ' .. tostring(upgrade) end
  if not (connection or ""):lower():find("upgrade") then return 'bad "connection" request header' end
  if not headers.sec_websocket_key then return 'bad "sec-websocket-key" request header' end
  if first(headers.sec_websocket_version) ~= "13" then return 'bad "sec-websocket-version" request header' end
end

function server.new(_, options)
  if ngx.headers_sent then return nil, "response header already sent" end
  ngx.req.read_body()
  local headers = ngx.req.get_headers()
  local refusal = refusal_of(headers)
  if refusal then return nil, refusal end

  ngx.status = 101
  ngx.header.Upgrade, ngx.header.Content_Type = "websocket", nil
  ngx.header["Sec-WebSocket-Accept"] = protocol.acceptance_of(first(headers.sec_websocket_key))
  if headers.sec_websocket_protocol then
    ngx.header["Sec-WebSocket-Protocol"] = first(headers.sec_websocket_protocol)
  end
  local is_sent, failure = ngx.flush(true)
  if not is_sent then return nil, "failed to flush response header: " .. failure end
  local socket
  socket, failure = ngx.req.socket(true)
  if not socket then return nil, failure end

  options = options or {}
  local self = protocol.endpoint_fields(socket, options)
  self.is_server, self.masks = true, options.send_masked
  return setmetatable(self, server)
end

return server
