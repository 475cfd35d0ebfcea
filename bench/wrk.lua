-- Arguments: a path, how many numbers to put in turn for its {n}, and a form to post, with a new target each time.

function init(args)
  local path, keys = args[1], tonumber(args[2])
  if args[3] ~= "" then
    local template, posted = wrk.format("POST", path, nil, args[3] .. "0000000000"):sub(1, -11), os.time() % 1000 * 1e7
    function request()
      posted = posted + 1
      return template .. string.format("%010d", posted)
    end
    return
  end
  -- wrk stays out of Lua altogether unless `request` is defined.
  if keys == 1 then
    wrk.path = path:gsub("{n}", 1)
    return
  end

  local requests = {}
  for n = 1, keys do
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
