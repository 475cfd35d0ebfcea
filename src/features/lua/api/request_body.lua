-- ngx.req for a request's body.
local native, ngx = ...
local req = ngx.req

req.read_body, req.discard_body, req.set_body_data = native.read_body, native.discard_body, native.set_body
req.get_body_file = native.body_file

function req.get_body_data(limit)
  local body = native.body()
  if body == nil or body == "" then return nil end
  return limit and limit > 0 and body:sub(1, limit) or body
end

function req.get_post_args(limit)
  local body = native.body()
  if body then return native.decode_arguments(body, limit, {}) end
  if native.body_size() then return nil, "request body in temp file not supported" end
  if native.body_is_dropped() then return {} end
  error("no request body found; maybe you should turn on lua_need_request_body?", 2)
end

function req.set_body_file(path, removes)
  native.set_body_file(path)
  if removes then os.remove(path) end
end

local new_bodies = setmetatable({}, { __mode = "k" }) -- The key is the request's ngx.ctx.

local function new_body() return new_bodies[ngx.ctx] or error("request_body not initialized", 3) end

-- The old body stays until finish_body(), because ngx.req.socket may still be reading it.
function req.init_body()
  native.check_body_is_replaceable()
  new_bodies[ngx.ctx] = {}
end

function req.append_body(piece)
  native.check_text(piece, "append_body")
  table.insert(new_body(), piece)
end

function req.finish_body() native.set_body(table.concat(new_body())) end
