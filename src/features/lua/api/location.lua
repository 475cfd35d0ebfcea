-- ngx.location.
local native, ngx = ...
ngx.location = {}

function ngx.location.capture(target, options)
  native.check_text(target, "capture")
  options = options or {}
  local inherited_variables = options.share_all_vars and 2 or options.copy_all_vars and 1 or 0
  local path, query = native.split_target(target, options.args)
  local method = options.method and native.method_named(options.method) or "GET"
  local forwards_body = options.always_forward_body or method == "POST" or method == "PUT"
  local variables = {}
  for name, value in pairs(options.vars or {}) do
    variables[#variables + 1], variables[#variables + 2] = name, value
  end
  local status, body, truncated, fields = native.capture(path, query, method,
    options.body or forwards_body, options.ctx, inherited_variables, unpack(variables))
  if not status then error("failed to issue subrequest: they are nested more than 50 deep", 2) end
  return { status = status, body = body, truncated = truncated, header = native.field_table(fields, 0, true) }
end

function ngx.location.capture_multi(requests)
  if #requests == 0 then error("at least one subrequest should be specified", 2) end
  local threads, replies = {}, {}
  for i, request in ipairs(requests) do threads[i] = ngx.thread.spawn(ngx.location.capture, request[1], request[2]) end
  for i, thread in ipairs(threads) do replies[i] = select(2, assert(ngx.thread.wait(thread))) end
  return unpack(replies)
end
