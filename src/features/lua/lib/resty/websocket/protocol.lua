-- The frames of RFC 6455, and the methods that resty.websocket's client and server share.
local native = ...
local ffi = require "ffi"
local band, bxor, byte, char, floor = bit.band, bit.bxor, string.byte, string.char, math.floor
local CLOSE, MAX_CONTROL_PAYLOAD, MAX_PAYLOAD = 8, 125, 2 ^ 31 - 1
local TYPES = { [0] = "continuation", "text", "binary", [CLOSE] = "close", [9] = "ping", [10] = "pong" }

local protocol = { _VERSION = "0.13", new_tab = require "table.new" }

local function masked(payload, key)
  local bytes, mask = ffi.new("uint8_t[?]", #payload + 1, payload), ffi.new("uint8_t[5]", key)
  for i = 0, #payload - 1 do bytes[i] = bxor(bytes[i], mask[band(i, 3)]) end
  return ffi.string(bytes, #payload)
end

local function number_of(bytes)
  local number = 0
  for i = 1, #bytes do number = number * 256 + byte(bytes, i) end
  return number
end

local function bytes_of(number, size)
  return size == 0 and "" or bytes_of(floor(number / 256), size - 1) .. char(number % 256)
end

local function check_head(opcode, first, second, must_be_masked)
  if band(first, 0x70) ~= 0 then return "bad RSV1, RSV2, or RSV3 bits" end
  if not TYPES[opcode] then return opcode < CLOSE and "reserved non-control frames" or "reserved control frames" end
  if must_be_masked and second < 0x80 then return "frame unmasked" end
  if opcode >= CLOSE and band(second, 0x7f) > MAX_CONTROL_PAYLOAD then return "too long payload for control frame" end
  if opcode >= CLOSE and first < 0x80 then return "fragmented control frame" end
end

-- The fourth result is true if the stream is still at the start of a frame.
function protocol.recv_frame(socket, max_size, must_be_masked)
  local head, failure, partial = socket:receive(2)
  if not head then return nil, nil, "failed to receive the first 2 bytes: " .. failure, (partial or "") == "" end
  local first, second = byte(head, 1, 2)
  local opcode, size, key_size = band(first, 0x0f), band(second, 0x7f), second >= 0x80 and 4 or 0
  failure = check_head(opcode, first, second, must_be_masked)
  if failure then return nil, nil, failure end

  if size >= 126 then
    local width, digits = size == 126 and 2 or 8
    digits, failure = socket:receive(width)
    if not digits then return nil, nil, ("failed to receive the %d byte payload length: %s"):format(width, failure) end
    size = number_of(digits)
  end
  if size > MAX_PAYLOAD then return nil, nil, "payload len too large" end
  if size > max_size then return nil, nil, "exceeding max payload len" end

  local payload
  payload, failure = socket:receive(key_size + size)
  if not payload then return nil, nil, "failed to read masking-len and payload: " .. failure end
  if key_size > 0 then payload = masked(payload:sub(5), payload:sub(1, 4)) end
  if opcode ~= CLOSE then return payload, TYPES[opcode], first < 0x80 and "again" or nil end
  if size == 1 then return nil, nil, "close frame with a body must carry a 2-byte status code" end
  return payload:sub(3), "close", size > 0 and number_of(payload:sub(1, 2)) or nil
end

function protocol.build_frame(is_final, opcode, size, payload, masks)
  if size > MAX_PAYLOAD then return nil, "payload too big" end
  local width = size > 65535 and 8 or size > 125 and 2 or 0
  local length = width == 8 and 127 or width == 2 and 126 or size
  local head = char((is_final and 0x80 or 0) + opcode, (masks and 0x80 or 0) + length) .. bytes_of(size, width)
  if not masks then return head .. payload end
  local key = native.random_bytes(4)
  return head .. key .. masked(payload, key)
end

function protocol.send_frame(socket, is_final, opcode, payload, max_size, masks)
  payload = tostring(payload or "")
  if #payload > max_size then return nil, "payload too big" end
  if opcode >= CLOSE and #payload > MAX_CONTROL_PAYLOAD then return nil, "too much payload for control frame" end
  if opcode >= CLOSE and not is_final then return nil, "fragmented control frame" end
  local bytes, failure = socket:send(protocol.build_frame(is_final, opcode, #payload, payload, masks))
  if not bytes then return nil, "failed to send frame: " .. failure end
  return bytes
end

-- Returns a class whose objects have a socket and the fields that endpoint_fields() gives.
function protocol.endpoint_class()
  local class = { _VERSION = protocol._VERSION }
  class.__index = class

  function class:set_timeout(timeout) self.sock:settimeout(timeout) end

  function class:recv_frame()
    if self.fatal then return nil, nil, "fatal error already happened" end
    local data, kind, detail, is_between_frames = protocol.recv_frame(self.sock, self.max_recv_len, self.is_server)
    self.fatal = not data and not (is_between_frames and detail:find(": timeout$")) or nil
    return data, kind, detail
  end

  function class:send_frame(is_final, opcode, payload)
    if self.fatal then return nil, "fatal error already happened" end
    if self.closed then return nil, "already closed" end
    local bytes, failure = protocol.send_frame(self.sock, is_final, opcode, payload, self.max_send_len, self.masks)
    self.fatal = not bytes or nil
    return bytes, failure
  end

  for name, opcode in pairs { send_text = 1, send_binary = 2, send_ping = 9, send_pong = 10 } do
    class[name] = function(self, payload) return self:send_frame(true, opcode, payload) end
  end

  function class:send_close(code, message)
    if code and (type(code) ~= "number" or code > 0x7fff) then return nil, "bad status code" end
    local bytes, failure = self:send_frame(true, CLOSE, code and bytes_of(code, 2) .. (message or ""))
    self.closed = bytes and not self.is_server or nil
    return bytes, failure
  end

  return class
end

function protocol.endpoint_fields(socket, options)
  local max_size = options.max_payload_len or 65535
  if options.timeout then socket:settimeout(options.timeout) end
  return { sock = socket, max_recv_len = options.max_recv_len or max_size,
    max_send_len = options.max_send_len or max_size }
end

-- The value of Sec-WebSocket-Accept that answers a key.
function protocol.acceptance_of(key)
  return native.to_base64(native.sha1(key .. "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
end

return protocol
