-- The interface of lua-resty-mysql, on libmariadb.
local native, ngx = ...

local mysql = { _VERSION = "0.27" }
mysql.__index = mysql

function mysql.new() return setmetatable({ sock = ngx.socket.tcp() }, mysql) end

function mysql:set_timeout(timeout) self.sock:settimeout(timeout) end
function mysql:set_keepalive(...) return self.sock:setkeepalive(...) end
function mysql:get_reused_times() return self.sock:getreusedtimes() end
function mysql:close() return self.sock:close() end
function mysql:set_compact_arrays(is_compact) self.compact = is_compact end
function mysql:server_ver() return (native.sql_server_version(self.sock[1])) end
function mysql:send_query(sql) return native.sql_send(self.sock[1], sql) end
function mysql:read_result() return native.sql_receive(self.sock[1], self.compact) end

function mysql:connect(options)
  if not options.host and not options.path then return nil, 'neither "host" nor "path" options are specified' end
  local address = options.host and options.host .. ":" .. (options.port or 3306) or "unix:" .. options.path
  local user, password, database = options.user or "", options.password or "", options.database or ""
  local charset = options.charset or ""
  -- A script must not get a connection that was opened with other credentials or settings than it gave.
  local pool = options.pool or
    table.concat({ address, user, password, database, charset, tostring(options.ssl), tostring(options.ssl_verify) },
      "\0")
  self.compact = options.compact_arrays
  return native.sql_connect(self.sock[1], address, pool, options.pool_size, options.backlog, user, password, database,
    charset, options.ssl or options.ssl_verify, options.ssl_verify)
end

function mysql:query(sql)
  local bytes, failure = self:send_query(sql)
  if not bytes then return nil, "failed to send query: " .. failure end
  return self:read_result()
end

return mysql
