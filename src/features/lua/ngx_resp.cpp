#include "features/lua/binding.hpp"

// The bindings of ngx.status, ngx.header and ngx.resp.
namespace sluice::features::lua {
namespace {

bool head_is_sent(const ScriptRun& run) {
  return run.phase != Phase::header_filter && (run.phase >= Phase::body_filter || run.output.has_begun());
}

int get_status(lua_State* state) {
  const ScriptRun& run = require_request(state);
  const Exchange& exchange = *run.context.exchange;
  const bool is_overridden = exchange.routing.status_override != 0 && run.phase < Phase::header_filter;
  return push_all(state, is_overridden ? exchange.routing.status_override : exchange.response.status);
}

int set_status(lua_State* state) {
  const ScriptRun& run = require_request(state);
  const std::int64_t status = integer_at(state, 1);
  if (head_is_sent(run)) {
    run.log(Level::error, "attempt to set ngx.status after sending out response headers");
    return 0;
  }
  if ((status < 200 && status != 101) || status > 999)
    throw std::runtime_error{"ngx.status must be 101, or from 200 to 999"};
  Exchange& exchange = *run.context.exchange;
  exchange.response.status = static_cast<int>(status);
  exchange.response.reason = {};
  exchange.routing.status_override = 0;
  return 0;
}

std::string field_name(lua_State* state, const ScriptRun& run) {
  std::string name{text_at(state, 1)};
  if (run.location.transforms_underscores) std::ranges::replace(name, '_', '-');
  return name;
}

int get_field(lua_State* state) {
  const ScriptRun& run = require_request(state);
  const Response& response = run.context.exchange->response;
  const std::string name = field_name(state, run);
  lua_settop(state, 0);
  if (equals_ignoring_case(name, "Content-Length") && response.content_length) {
    return push_all(state, std::to_string(*response.content_length));
  }
  for (const Field& field : response.headers) {
    if (!equals_ignoring_case(field.name, name)) continue;
    luaL_checkstack(state, 1, "too many headers");
    push(state, field.value);
  }
  return lua_gettop(state);
}

void set_length(const ScriptRun& run, std::string_view value) {
  std::optional<std::uint64_t>& length = run.context.exchange->response.content_length;
  const std::optional<std::int64_t> given = parse_integer(value);
  if (!value.empty() && given.value_or(-1) < 0) throw std::runtime_error{"failed to set header"};
  // A header filter cannot change the body, so a new length could only break the framing, unless a body filter follows.
  if (run.phase != Phase::header_filter || !given) {
    length = given;
  } else if (run.location.has_body_filter && length != given) {
    length.reset();
  }
}

// Takes the header's name, whether to replace existing values, and the new values.
int set_header(lua_State* state) {
  const ScriptRun& run = require_request(state);
  if (head_is_sent(run)) {
    run.log(Level::error, "attempt to set ngx.header.HEADER after sending out response headers");
    return 0;
  }
  Exchange& exchange = *run.context.exchange;
  const std::string name = field_name(state, run);
  const std::string_view last = lua_gettop(state) > 2 ? text_at(state, -1) : "";
  if (equals_ignoring_case(name, "Content-Length")) {
    set_length(run, last);
  } else if (equals_ignoring_case(name, "Connection")) {
    if (equals_ignoring_case(last, "close")) exchange.request.keep_alive = false;
  } else if (!equals_ignoring_case(name, "Transfer-Encoding")) {
    const bool is_type = equals_ignoring_case(name, "Content-Type");
    run.context.has_set_content_type |= is_type;
    if (lua_toboolean(state, 2) != 0) exchange.response.headers.remove(name);
    const std::string_view kept_name = is_type ? "Content-Type" : run.context.keep(name);
    for (int i = 3; i <= lua_gettop(state); ++i) {
      if (lua_objlen(state, i) > 0) exchange.response.headers.add(kept_name, run.context.keep(text_at(state, i)));
    }
  }
  return 0;
}

int list_fields(lua_State* state) {
  const Exchange& exchange = *require_request(state).context.exchange;
  Headers all = exchange.response.headers;
  const std::string length = std::to_string(exchange.response.content_length.value_or(0));
  if (exchange.response.content_length) all.add("Content-Length", length);
  all.add("Connection", exchange.request.keep_alive ? "keep-alive" : "close");
  return push_headers(state, all);
}

}  // namespace

void open_response(lua_State* state) {
  register_functions(state,
                     {{"head_is_sent", [](lua_State* s) { return push_all(s, head_is_sent(require_request(s))); }},
                      {"get_status", get_status},
                      {"set_status", set_status},
                      {"get_reply_field", get_field},
                      {"set_reply_field", set_header},
                      {"reply_fields", list_fields}});
}

}  // namespace sluice::features::lua
