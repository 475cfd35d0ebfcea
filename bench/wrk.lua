-- Arguments: a path, and how many numbers to put in turn for its {n}.

function init(args)
  local path, keys = args[1], tonumber(args[2])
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
