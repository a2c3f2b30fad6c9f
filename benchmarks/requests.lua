-- Sends the lines of a file in turn: a path to GET, or a path, a tab and the JSON to POST.
local requests, sent = {}, 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("^([^\t]*)\t(.*)$")
    wrk.headers["Content-Type"] = body and "application/json"
    requests[#requests + 1] = wrk.format(body and "POST" or "GET", path or line, nil, body)
  end
end

function request()
  sent = sent % #requests + 1
  return requests[sent]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    "[%f, %f, %f, %d]",
    summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
