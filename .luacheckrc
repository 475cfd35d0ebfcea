std = "lua51"
max_line_length = 120

files["src"] = { read_globals = { "redis", "KEYS", "ARGV", "cjson", "struct", "bit" } }
files["bench/config/peer.lua"] = { std = "ngx_lua" }
files["bench/wrk.lua"] = { std = "luajit", globals = { "wrk", "init", "request", "done" } }
files["config/examples"] = { read_globals = { "redis", "KEYS", "ARGV" } }
files["src/features/lua"] = { std = "luajit", globals = { "coroutine", "io", "math", "os" } }
files["tests/integration/lua"] = { std = "ngx_lua" }
