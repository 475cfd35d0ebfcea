#include "features/lua/binding.hpp"
#include "sluice/http/connection_options.hpp"

// The bindings of ngx.exec, and of ngx.req for a request's head.
namespace sluice::features::lua {
namespace {

Exchange& exchange_of(lua_State* state) { return *require_request(state).context.exchange; }

int set_method(lua_State* state) {
  const ScriptRun& run = require_request(state);
  run.context.exchange->request.method = run.context.keep(text_at(state, 1));
  return 0;
}

int set_args(lua_State* state) {
  const ScriptRun& run = require_request(state);
  Request& request = run.context.exchange->request;
  request.args = run.context.keep(text_at(state, 1));
  request.rewritten = true;
  return 0;
}

int set_uri(lua_State* state) {
  const bool jumps = lua_toboolean(state, 2) != 0;
  ScriptRun& run = jumps ? require_phase(state, {Phase::server_rewrite, Phase::rewrite}) : require_request(state);
  if (jumps && run.output.has_begun()) throw std::runtime_error{"attempt to jump after sending out response headers"};
  Exchange& exchange = *run.context.exchange;
  exchange.request.uri = run.context.keep(text_at(state, 1));
  exchange.request.rewritten = exchange.routing.may_enter_internal_locations = true;
  exchange.request.rewritten_in_place = !jumps;
  if (!jumps) return 0;
  run.terminate(ScriptRun::ExitReason::rerouted);
  return yield_to_loop(state);
}

int redirect_internally(lua_State* state) {
  ScriptRun& run = require_phase(state, output_phases);
  Exchange& exchange = *run.context.exchange;
  const std::string_view uri = run.context.keep(text_at(state, 1));
  if (uri.starts_with('@')) {
    exchange.redirect_internally(uri);
  } else {
    exchange.redirect_internally(uri, run.context.keep(text_at(state, 2)));
  }
  run.terminate(ScriptRun::ExitReason::rerouted);
  return yield_to_loop(state);
}

void remove_connection_option(std::string_view name, const ScriptRun& run) {
  Headers& headers = run.context.exchange->request.headers;
  if (const std::optional<std::string> others = connection_options_without(headers, name))
    headers.set("Connection", run.context.keep(*others));
}

// Takes the header's name, whether to replace existing values, and the new values.
int set_header(lua_State* state) {
  const ScriptRun& run = require_request(state);
  Request& request = run.context.exchange->request;
  const std::string_view name = run.context.keep(text_at(state, 1));
  if (!equals_ignoring_case(name, "Upgrade")) remove_connection_option(name, run);
  int next = 3;
  if (lua_toboolean(state, 2) != 0) {
    // The first new value replaces the old value in place, which keeps the order of the headers.
    Headers changed;
    for (const Field& field : request.headers) {
      if (!equals_ignoring_case(field.name, name)) {
        changed.add(field.name, field.value);
      } else if (next == 3 && lua_gettop(state) >= next) {
        changed.add(field.name, run.context.keep(text_at(state, next++)));
      }
    }
    request.headers = std::move(changed);
  }
  for (; next <= lua_gettop(state); ++next) request.headers.add(name, run.context.keep(text_at(state, next)));
  if (equals_ignoring_case(name, "Host")) {
    const std::optional<HostPort> host = HostPort::parse(request.headers.find(name).value_or(""), 80);
    request.host = host ? run.context.keep(lower_case(host->host)) : "";
  }
  return 0;
}

int start_time(lua_State* state) {
  using namespace std::chrono;
  const auto started = system_clock::now() - (Clock::now() - exchange_of(state).started);
  return push_all(state, static_cast<double>(floor<milliseconds>(started.time_since_epoch()).count()) / 1000);
}

}  // namespace

void open_request(lua_State* state) {
  register_functions(
      state,
      {{"method", [](lua_State* s) { return push_all(s, exchange_of(s).request.method); }},
       {"args", [](lua_State* s) { return push_all(s, exchange_of(s).request.args); }},
       {"request_line", [](lua_State* s) { return push_all(s, exchange_of(s).request.line); }},
       {"version", [](lua_State* s) { return push_all(s, exchange_of(s).request.version / 10.0); }},
       {"request_fields", [](lua_State* s) { return push_headers(s, exchange_of(s).request.headers); }},
       {"outermost_request_fields",
        [](lua_State* s) { return push_headers(s, exchange_of(s).outermost().request.headers); }},
       {"is_internal", [](lua_State* s) { return push_all(s, exchange_of(s).routing.may_enter_internal_locations); }},
       {"is_subrequest", [](lua_State* s) { return push_all(s, exchange_of(s).parent != nullptr); }},
       {"start_time", start_time},
       {"set_method", set_method},
       {"set_args", set_args},
       {"set_uri", set_uri},
       {"exec", redirect_internally},
       {"set_request_field", set_header}});
}

}  // namespace sluice::features::lua
