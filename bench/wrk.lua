-- Arguments: a method, a path, how many numbers to put in turn for its {n}, a form to post, and perhaps a file
-- with a header line for each number.
-- {new}, in the path or the form, becomes a number that no other request has.

function init(args)
  local method, path, keys, form = args[1], args[2], tonumber(args[3]), args[4]
  if method == "POST" then
    local mark, posted = "##########", os.time() % 1000 * 1e7
    local template = wrk.format(method, (path:gsub("{new}", mark)), nil, (form:gsub("{new}", mark)))
    local before, after = template:match("^(.*)" .. mark .. "(.*)$")
    function request()
      posted = posted + 1
      return before .. string.format("%010d", posted) .. after
    end
    return
  end
  -- wrk stays out of Lua altogether unless `request` is defined.
  if keys == 1 then
    wrk.path = path:gsub("{n}", 1)
    return
  end

  local requests = {}
  local next_header = args[5] and io.lines(args[5])
  for n = 1, keys do
    if next_header then
      local name, value = next_header():match("^(.-): (.*)$")
      wrk.headers[name] = value
    end
    requests[n] = wrk.format("GET", (path:gsub("{n}", n)))
  end
  local last = 0
  function request()
    last = last % keys + 1
    return requests[last]
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests":%d,"refused":%d,"socket_errors":%d,"seconds":%f,"p99_ms":%f}',
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(99) / 1e3))
end
