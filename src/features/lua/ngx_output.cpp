#include "features/lua/binding.hpp"

// The bindings that send output or end a script: ngx.print, ngx.say, ngx.flush, ngx.eof and ngx.exit.
namespace sluice::features::lua {
namespace {

constexpr std::size_t output_buffer_size = 32 * 1024;
constexpr std::string_view client_gone = "nginx output filter error";

// Returns the reason why nothing more can be printed, or an empty string if printing is possible.
std::string_view output_error(const ScriptRun& run) {
  const Exchange& exchange = *run.context.exchange;
  if (run.output.has_begun() && has_no_body(exchange) && exchange.response.status != 101) return "header only";
  if (run.output.has_ended()) return "seen eof";
  return run.output.has_failed() ? client_gone : "";
}

int push_output_result(lua_State* state, const ScriptOutput& output) {
  return output.has_failed() ? push_all(state, nil, client_gone) : push_all(state, 1);
}

Task<int> wait_until_sent(LightThread& thread) {
  ScriptOutput& output = thread.run.output;
  while (output.is_sending()) {
    output.wake_when_sent(thread.id);
    co_await thread.run.vm().sleep_thread(thread.id, forever);  // send_timeout limits this wait.
  }
  co_return push_output_result(thread.results, output);
}

int print(lua_State* state, std::string_view suffix) {
  ScriptRun& run = require_phase(state, output_phases);
  if (const std::string_view why = output_error(run); !why.empty()) return push_all(state, nil, why);
  std::string& unsent = run.output.unsent();
  const std::size_t size_before = unsent.size();
  for (int i = 1, count = lua_gettop(state); i <= count; ++i) {
    try {
      append_value(unsent, state, i, false);
    } catch (const std::exception& error) {
      unsent.resize(size_before);
      throw std::runtime_error{
          fmt::format("bad argument #{} to '{}' ({})", i, suffix.empty() ? "print" : "say", error.what())};
    }
  }
  unsent += suffix;
  run.output.begin();
  // A body filter sees each print apart, as in nginx.
  if (unsent.size() < output_buffer_size && !run.location.has_body_filter && !run.request_socket)
    return push_all(state, 1);
  run.output.flush();
  return lua_isyieldable(state) != 0 ? await_task(state, run, wait_until_sent) : push_output_result(state, run.output);
}

int flush(lua_State* state) {
  if (const int count = lua_gettop(state); count > 1) {
    throw std::runtime_error{fmt::format("attempt to pass {} arguments, but accepted 0 or 1", count)};
  }
  if (lua_gettop(state) == 1) luaL_checktype(state, 1, LUA_TBOOLEAN);
  ScriptRun& run = require_phase(state, output_phases);
  if (const std::string_view why = output_error(run); !why.empty()) return push_all(state, nil, why);
  run.output.flush();
  return lua_toboolean(state, 1) != 0 ? await_task(state, run, wait_until_sent) : push_output_result(state, run.output);
}

int end_reply(lua_State* state) {
  if (lua_gettop(state) != 0) throw std::runtime_error{"no argument is expected"};
  ScriptRun& run = require_phase(state, output_phases);
  if (run.output.has_ended()) return push_all(state, nil, "seen eof");
  // The client does not wait for work that follows ngx.eof().
  run.context.exchange->ignore_client_abort = true;
  run.output.end();
  return push_output_result(state, run.output);
}

int exit_script(lua_State* state) {
  constexpr int ngx_again = -2;
  constexpr int ngx_done = -4;
  ScriptRun& run = require_phase(state, yieldable_phases | Phases{Phase::balancer, Phase::header_filter});
  const auto status = static_cast<int>(std::clamp<std::int64_t>(integer_at(state, 1), -1000, 1000));
  if (status == ngx_again || status == ngx_done)
    throw std::runtime_error{"bad argument to 'ngx.exit': does not accept NGX_AGAIN or NGX_DONE"};
  run.exit_status = status;
  if (!run.can_yield()) return 0;
  run.terminate(ScriptRun::ExitReason::exited);
  return yield_to_loop(state);
}

int send_headers(lua_State* state) {
  ScriptRun& run = require_phase(state, output_phases);
  // What a header filter does is visible to the rest of the script, as in nginx.
  run.location.has_header_filter ? run.output.flush() : run.output.begin();
  return push_all(state, 1);
}

}  // namespace

void open_output(lua_State* state) {
  register_functions(
      state,
      {{"print", [](lua_State* s) { return print(s, ""); }},
       {"say", [](lua_State* s) { return print(s, "\n"); }},
       {"flush", flush},
       {"eof", end_reply},
       {"send_headers", send_headers},
       {"is_answering", [](lua_State* s) { return push_all(s, require_phase(s, output_phases).output.has_begun()); }},
       {"exit", exit_script}});
}

}  // namespace sluice::features::lua
