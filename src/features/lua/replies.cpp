#include "features/lua/native.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_held_back = 32 * 1024;
constexpr std::string_view client_gone = "nginx output filter error";

bool head_is_sent(const Run& run) {
  return run.phase != Phase::header_filter && (run.phase == Phase::log || run.reply.has_begun());
}

// Why nothing more can be printed; empty if it can.
std::string_view obstacle(const Run& run) {
  if (run.reply.has_begun() && has_no_body(*run.context.exchange)) return "header only";
  if (run.reply.has_ended()) return "seen eof";
  return run.reply.has_failed() ? client_gone : "";
}

int outcome(lua_State* state, const Reply& reply) {
  return reply.has_failed() ? give(state, nil, client_gone) : give(state, 1);
}

Task<int> wait_until_sent(Thread& thread) {
  Reply& reply = thread.run.reply;
  while (reply.is_sending()) {
    reply.tell_when_sent(thread.id);
    co_await thread.run.vm().park(thread.id, forever);  // send_timeout bounds it
  }
  co_return outcome(thread.results, reply);
}

int print(lua_State* state, std::string_view ending) {
  Run& run = run_in(state, answering_phases);
  if (const std::string_view why = obstacle(run); !why.empty()) return give(state, nil, why);
  std::string& unsent = run.reply.unsent();
  const std::size_t size_before = unsent.size();
  for (int i = 1, count = lua_gettop(state); i <= count; ++i) {
    try {
      append_value(unsent, state, i, false);
    } catch (const std::exception& error) {
      unsent.resize(size_before);
      throw std::runtime_error{
          fmt::format("bad argument #{} to '{}' ({})", i, ending.empty() ? "print" : "say", error.what())};
    }
  }
  unsent += ending;
  run.reply.begin();
  if (unsent.size() < most_held_back) return give(state, 1);
  run.reply.flush();
  return lua_isyieldable(state) != 0 ? wait_on(state, run, wait_until_sent) : outcome(state, run.reply);
}

int flush(lua_State* state) {
  if (const int count = lua_gettop(state); count > 1) {
    throw std::runtime_error{fmt::format("attempt to pass {} arguments, but accepted 0 or 1", count)};
  }
  if (lua_gettop(state) == 1) luaL_checktype(state, 1, LUA_TBOOLEAN);
  Run& run = run_in(state, answering_phases);
  if (const std::string_view why = obstacle(run); !why.empty()) return give(state, nil, why);
  run.reply.flush();
  return lua_toboolean(state, 1) != 0 ? wait_on(state, run, wait_until_sent) : outcome(state, run.reply);
}

int end_reply(lua_State* state) {
  if (lua_gettop(state) != 0) throw std::runtime_error{"no argument is expected"};
  Run& run = run_in(state, answering_phases);
  if (run.reply.has_ended()) return give(state, nil, "seen eof");
  run.context.exchange->ignore_client_abort = true;  // what follows is work that the client does not wait for
  run.reply.end();
  return outcome(state, run.reply);
}

int exit_script(lua_State* state) {
  Run& run = run_in(state, {Phase::rewrite, Phase::access, Phase::content, Phase::header_filter, Phase::timer});
  run.exit_status = static_cast<int>(std::clamp<std::int64_t>(integer_at(state, 1), -1000, 1000));
  if (run.phase == Phase::header_filter) return 0;
  run.cut_short(Run::Ending::exited);
  return suspend(state);
}

int get_status(lua_State* state) {
  const Run& run = request_run(state);
  const Exchange& exchange = *run.context.exchange;
  const bool is_overridden = exchange.routing.status_override != 0 && run.phase < Phase::header_filter;
  return give(state, is_overridden ? exchange.routing.status_override : exchange.response.status);
}

int set_status(lua_State* state) {
  const Run& run = request_run(state);
  const std::int64_t status = integer_at(state, 1);
  if (head_is_sent(run)) {
    run.log(Level::error, "attempt to set ngx.status after sending out response headers");
    return 0;
  }
  if (status < 200 || status > 999) throw std::runtime_error{"ngx.status must be from 200 to 999"};
  Exchange& exchange = *run.context.exchange;
  exchange.response.status = static_cast<int>(status);
  exchange.response.reason = {};
  exchange.routing.status_override = 0;
  return 0;
}

std::string field_name(lua_State* state, const Run& run) {
  std::string name{text_at(state, 1)};
  if (run.site.transforms_underscores) std::ranges::replace(name, '_', '-');
  return name;
}

int get_field(lua_State* state) {
  const Run& run = request_run(state);
  const Response& response = run.context.exchange->response;
  const std::string name = field_name(state, run);
  lua_settop(state, 0);
  if (equals_ignoring_case(name, "Content-Length") && response.content_length) {
    return give(state, std::to_string(*response.content_length));
  }
  for (const Field& field : response.headers) {
    if (!equals_ignoring_case(field.name, name)) continue;
    luaL_checkstack(state, 1, "too many headers");
    push(state, field.value);
  }
  return lua_gettop(state);
}

void set_length(const Run& run, std::string_view value) {
  std::optional<std::uint64_t>& length = run.context.exchange->response.content_length;
  const std::optional<std::int64_t> given = parse_integer(value);
  if (!value.empty() && given.value_or(-1) < 0) throw std::runtime_error{"failed to set header"};
  // A filter cannot change the body, so a length of its own could only break the framing.
  if (run.phase != Phase::header_filter || !given) length = given;
}

// Takes the name, whether to replace the field, and its values.
int set_field(lua_State* state) {
  const Run& run = request_run(state);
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
    run.context.chose_type |= is_type;
    if (lua_toboolean(state, 2) != 0) exchange.response.headers.remove(name);
    const std::string_view kept_name = is_type ? "Content-Type" : run.context.keep(name);
    for (int i = 3; i <= lua_gettop(state); ++i) {
      if (lua_objlen(state, i) > 0) exchange.response.headers.add(kept_name, run.context.keep(text_at(state, i)));
    }
  }
  return 0;
}

int list_fields(lua_State* state) {
  const Exchange& exchange = *request_run(state).context.exchange;
  Headers all = exchange.response.headers;
  const std::string length = std::to_string(exchange.response.content_length.value_or(0));
  if (exchange.response.content_length) all.add("Content-Length", length);
  all.add("Connection", exchange.request.keep_alive ? "keep-alive" : "close");
  return give_fields(state, all);
}

}  // namespace

void open_replies(lua_State* state) {
  offer(state, {{"print", [](lua_State* s) { return print(s, ""); }},
                {"say", [](lua_State* s) { return print(s, "\n"); }},
                {"flush", flush},
                {"eof", end_reply},
                {"send_headers",
                 [](lua_State* s) {
                   run_in(s, answering_phases).reply.begin();
                   return give(s, 1);
                 }},
                {"is_answering", [](lua_State* s) { return give(s, run_in(s, answering_phases).reply.has_begun()); }},
                {"head_is_sent", [](lua_State* s) { return give(s, head_is_sent(request_run(s))); }},
                {"exit", exit_script},
                {"get_status", get_status},
                {"set_status", set_status},
                {"get_reply_field", get_field},
                {"set_reply_field", set_field},
                {"reply_fields", list_fields}});
}

}  // namespace sluice::features::lua
