local native = ...
local NOT_CAPTURED = 'directive "lua_capture_error_log" is not set'

local errlog = { version = "0.1.25", raw_log = native.raw_log, get_sys_filter_level = native.least_logged_level }

function errlog.set_filter_level(level)
  if not level then return nil, 'missing "level" argument' end
  if not native.captures_log() then return nil, NOT_CAPTURED end
  if level < 0 or level > 8 then return nil, "bad log level: " .. level end
  native.set_captured_level(level)
  return true
end

-- Each line takes three places in the list: its level, its time and its text.
function errlog.get_logs(limit, into)
  if not native.captures_log() then return nil, NOT_CAPTURED end
  into = into or {}
  local size = 0
  for _ = 1, limit or 10 do
    local level, time, text = native.take_captured_line()
    if not level then break end
    into[size + 1], into[size + 2], into[size + 3], size = level, time, text, size + 3
  end
  into[size + 1] = nil
  return into
end

return errlog
