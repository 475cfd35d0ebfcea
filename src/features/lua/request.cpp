#include "features/lua/native.hpp"

namespace sluice::features::lua {
namespace {

// What a variable holds after it is set to nil. Its address tells it from any other empty text.
constexpr std::string_view unset = std::string_view{"unset"}.substr(5);

Exchange& exchange_of(lua_State* state) { return *request_run(state).context.exchange; }

int get_variable(lua_State* state) {
  const Run& run = request_run(state);
  Exchange& exchange = *run.context.exchange;
  if (lua_type(state, 2) == LUA_TNUMBER) {
    const std::int64_t number = integer_at(state, 2);
    const bool is_captured = number >= 1 && number <= 9 && exchange.variables.captures[number].data();
    return is_captured ? give(state, exchange.variables.captures[number]) : give(state, nil);
  }
  if (lua_type(state, 2) != LUA_TSTRING) throw std::runtime_error{"bad variable name"};
  const std::string_view name = text_at(state, 2);
  const Variable* variable = run.vm().variable(name);
  if (!variable) return give(state, nil);
  const Value value = variable->read(exchange);
  // As in nginx, one that `set` names is empty until it is set.
  if (!value) return variable->write && name != "args" ? give(state, "") : give(state, nil);
  return value->data() == unset.data() ? give(state, nil) : give(state, *value);
}

int set_variable(lua_State* state) {
  const Run& run = request_run(state);
  assignable_variable(run, text_at(state, 1))
      .write(*run.context.exchange, lua_isnil(state, 2) ? unset : run.context.keep(text_at(state, 2)));
  return 0;
}

int get_argument(lua_State* state) {
  const Run& run = run_in(state, {Phase::set});
  const std::int64_t number = integer_at(state, 2);
  if (number < 1 || number > std::ssize(run.arguments)) return give(state, nil);
  return give(state, run.arguments[number - 1].render(*run.context.exchange));
}

int set_method(lua_State* state) {
  const Run& run = request_run(state);
  run.context.exchange->request.method = run.context.keep(text_at(state, 1));
  return 0;
}

int set_args(lua_State* state) {
  const Run& run = request_run(state);
  Request& request = run.context.exchange->request;
  request.args = run.context.keep(text_at(state, 1));
  request.rewritten = true;
  return 0;
}

int set_uri(lua_State* state) {
  const bool jumps = lua_toboolean(state, 2) != 0;
  Run& run = jumps ? run_in(state, {Phase::rewrite}) : request_run(state);
  if (jumps && run.reply.has_begun()) throw std::runtime_error{"attempt to jump after sending out response headers"};
  Exchange& exchange = *run.context.exchange;
  exchange.request.uri = run.context.keep(text_at(state, 1));
  exchange.request.rewritten = exchange.routing.may_enter_internal_locations = true;
  exchange.request.rewritten_in_place = !jumps;
  if (!jumps) return 0;
  run.cut_short(Run::Ending::rerouted);
  return suspend(state);
}

int redirect_internally(lua_State* state) {
  Run& run = run_in(state, answering_phases);
  Exchange& exchange = *run.context.exchange;
  const std::string_view uri = run.context.keep(text_at(state, 1));
  if (uri.starts_with('@')) {
    exchange.redirect_internally(uri);
  } else {
    exchange.redirect_internally(uri, run.context.keep(text_at(state, 2)));
  }
  run.cut_short(Run::Ending::rerouted);
  return suspend(state);
}

// A client must not be able to have a script's field dropped on the way to a backend, by naming it in Connection.
void disown_connection_option(std::string_view name, const Run& run) {
  Headers& headers = run.context.exchange->request.headers;
  std::string others;
  bool is_named = false;
  for_each_item(headers, "Connection", [&](std::string_view option) {
    is_named |= equals_ignoring_case(option, name);
    if (!equals_ignoring_case(option, name)) others.append(others.empty() ? "" : ", ").append(option);
  });
  if (is_named) headers.set("Connection", run.context.keep(others));
}

// Takes the name, whether to replace the field, and its values.
int set_field(lua_State* state) {
  const Run& run = request_run(state);
  Request& request = run.context.exchange->request;
  const std::string_view name = run.context.keep(text_at(state, 1));
  if (!equals_ignoring_case(name, "Upgrade")) disown_connection_option(name, run);
  int next = 3;
  if (lua_toboolean(state, 2) != 0) {
    // The first value takes the place of the old one, so the order of fields is kept.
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

Task<int> read_whole_body(Thread& thread) {
  Run& run = thread.run;
  run.context.is_reading_body = true;
  run.refusal = co_await run.context.exchange->body.load();
  run.context.is_reading_body = false;
  if (run.refusal) run.cut_short(Run::Ending::refused);
  co_return 0;
}

int read_body(lua_State* state) {
  Run& run = run_in(state, answering_phases);
  if (run.context.is_reading_body) throw std::runtime_error{"the request body is being read already"};
  return wait_on(state, run, read_whole_body);
}

int discard_body(lua_State* state) {
  Exchange& exchange = exchange_of(state);
  if (!exchange.body.text()) exchange.request.body_dropped = true;
  return 0;
}

int set_body(lua_State* state) {
  const Run& run = request_run(state);
  Exchange& exchange = *run.context.exchange;
  if (exchange.request.body_dropped) throw std::runtime_error{"request body already discarded asynchronously"};
  if (!exchange.body.text()) throw std::runtime_error{"request body not read yet"};
  exchange.body.replace(std::string{text_at(state, 1)});
  return 0;
}

int start_time(lua_State* state) {
  using namespace std::chrono;
  const auto started = system_clock::now() - (Clock::now() - exchange_of(state).started);
  return give(state, static_cast<double>(floor<milliseconds>(started.time_since_epoch()).count()) / 1000);
}

}  // namespace

const Variable& assignable_variable(const Run& run, std::string_view name) {
  const Variable* variable = run.vm().variable(name);
  if (!variable) {
    throw std::runtime_error{fmt::format(R"(variable "{}" not found for writing; define it with "set ${} '';")",
                                         lower_case(name), lower_case(name))};
  }
  if (!variable->write) throw std::runtime_error{fmt::format("variable \"{}\" not changeable", lower_case(name))};
  return *variable;
}

void open_request(lua_State* state) {
  offer(state,
        {{"get_variable", get_variable},
         {"set_variable", set_variable},
         {"get_argument", get_argument},
         {"method", [](lua_State* s) { return give(s, exchange_of(s).request.method); }},
         {"args", [](lua_State* s) { return give(s, exchange_of(s).request.args); }},
         {"request_line", [](lua_State* s) { return give(s, exchange_of(s).request.line); }},
         {"version", [](lua_State* s) { return give(s, exchange_of(s).request.version / 10.0); }},
         {"request_fields", [](lua_State* s) { return give_fields(s, exchange_of(s).request.headers); }},
         {"body", [](lua_State* s) { return give(s, exchange_of(s).body.text()); }},
         {"body_is_dropped", [](lua_State* s) { return give(s, exchange_of(s).request.body_dropped); }},
         {"is_internal", [](lua_State* s) { return give(s, exchange_of(s).routing.may_enter_internal_locations); }},
         {"is_subrequest", [](lua_State* s) { return give(s, exchange_of(s).parent != nullptr); }},
         {"start_time", start_time},
         {"set_method", set_method},
         {"set_args", set_args},
         {"set_uri", set_uri},
         {"exec", redirect_internally},
         {"set_request_field", set_field},
         {"read_body", read_body},
         {"discard_body", discard_body},
         {"set_body", set_body}});
}

}  // namespace sluice::features::lua
