-- The interface of lua-resty-upload, which reads a multipart body piece by piece.
local _, ngx = ...

local upload = { _VERSION = "0.11" }
upload.__index = upload

local function boundary_of(content_type)
  if type(content_type) == "table" then content_type = content_type[1] end
  local parameter = ";%s*[Bb][Oo][Uu][Nn][Dd][Aa][Rr][Yy]="
  return content_type and (content_type:match(parameter .. '"([^"]+)"') or content_type:match(parameter .. '([^",;]+)'))
end

-- With `preserves_body`, what is read is also kept as the request's body.
local function keep(self, text)
  if self.preserves_body then ngx.req.append_body(text) end
end

-- Returns the next piece before a delimiter, or false at the delimiter, or nil and an error.
local function read_piece(self, reader, delimiter, size)
  local piece, failure = reader(size)
  if failure then return nil, failure end
  keep(self, piece or delimiter)
  return piece or false
end

-- Returns a line, or nil and an error, and then what had come of the line.
local function read_line(self)
  local line, failure, partial = self.next_line(self.max_line_size)
  if not line then return nil, failure, partial end
  local more
  more, failure = self.next_line(1)
  if failure then return nil, failure end
  if more and more ~= "" then return nil, "line too long: " .. line .. more .. "..." end
  if more then self.next_line(1) end
  keep(self, line .. "\r\n")
  return line
end

local function read_end() return "eof" end

local read_header, read_body

-- A boundary is followed by "--" if it is the last, and else by the end of its line.
local function pass_boundary(self)
  local mark, failure = self.sock:receive(2)
  if not mark then return nil, failure end
  keep(self, mark)
  if mark ~= "--" then
    self.step = read_header
    if mark == "\r\n" then return true end
    return read_line(self)
  end
  local rest
  repeat
    rest, failure = self.sock:receiveany(self.chunk_size)
    keep(self, rest or "")
  until not rest
  if failure ~= "closed" then return nil, failure end
  if self.preserves_body then ngx.req.finish_body() end
  self.step = read_end
  return true
end

function read_header(self)
  local line, failure = read_line(self)
  if not line then return nil, nil, failure end
  if line == "" then
    self.step = read_body
    return read_body(self)
  end
  local name, value = line:match("([^: \t]+)%s*:%s*(.+)")
  return "header", name and { name, value, line } or line
end

function read_body(self)
  local piece, failure = read_piece(self, self.next_piece, "\r\n" .. self.boundary, self.chunk_size)
  if piece then return "body", piece end
  if not failure then failure = select(2, pass_boundary(self)) end
  if failure then return nil, nil, failure end
  return "part_end"
end

local function read_preamble(self)
  local reader = self.sock:receiveuntil(self.boundary)
  local piece, failure
  repeat piece, failure = read_piece(self, reader, self.boundary, self.chunk_size) until not piece
  if not failure then failure = select(2, pass_boundary(self)) end
  if failure then return nil, nil, failure end
  return self:read()
end

function upload.new(_, chunk_size, max_line_size, preserves_body)
  local boundary = boundary_of(ngx.req.get_headers(0)["content-type"])
  if not boundary then return nil, "no boundary defined in Content-Type" end
  local socket, failure = ngx.req.socket()
  if not socket then return nil, failure end
  if preserves_body then ngx.req.init_body() end
  return setmetatable({
    sock = socket, boundary = "--" .. boundary, step = read_preamble, preserves_body = preserves_body,
    chunk_size = chunk_size or 4096, max_line_size = max_line_size or 512,
    next_line = socket:receiveuntil("\r\n"), next_piece = socket:receiveuntil("\r\n--" .. boundary),
  }, upload)
end

function upload:set_timeout(timeout) self.sock:settimeout(timeout) end
function upload:read() return self:step() end

return upload
