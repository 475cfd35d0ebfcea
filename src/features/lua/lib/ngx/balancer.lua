local native = ...

local balancer = {
  version = "0.1.25", set_more_tries = native.balancer_set_more_tries,
  get_last_failure = native.balancer_last_failure, bind_to_local_addr = native.balancer_set_local_address,
}

function balancer.set_current_peer(host, port, tls_name)
  if type(host) ~= "string" then error("bad argument #1 to 'set_current_peer' (string expected)", 2) end
  local has_port = port and port ~= 0 and host:sub(1, 5) ~= "unix:"
  if has_port and host:find("^[%x:.]*:[%x.]*:") then host = "[" .. host .. "]" end
  return native.balancer_set_server(has_port and host .. ":" .. port or host, tls_name or "")
end

local function milliseconds(seconds, name)
  if seconds == nil then return nil end
  if type(seconds) ~= "number" or seconds <= 0 then error("bad " .. name .. " timeout", 3) end
  return seconds * 1000
end

function balancer.set_timeouts(connect, send, read)
  return native.balancer_set_timeouts(milliseconds(connect, "connect"), milliseconds(send, "send"),
    milliseconds(read, "read"))
end

-- The request is written anew for each try, and connections are always kept, so these have nothing left to do.
function balancer.recreate_request() return true end
function balancer.enable_keepalive() return true end

return balancer
