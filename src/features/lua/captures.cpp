#include "features/lua/native.hpp"
#include "sluice/pipeline/subrequest.hpp"

namespace sluice::features::lua {
namespace {

struct Wanted {
  std::string uri;
  std::string args;
  std::string method;
  std::optional<std::string> body;
  std::vector<std::pair<Variable, std::string>> variables;
};

void prepare(Exchange& inner, const Wanted& wanted) {
  inner.request.uri = wanted.uri;
  inner.request.args = wanted.args;
  inner.request.method = wanted.method;
  inner.request.headers.remove("Content-Length");
  if (wanted.body) inner.body.replace(*wanted.body);
  for (const auto& [variable, value] : wanted.variables) variable.write(inner, value);
}

// `table` is the subrequest's ngx.ctx, or nil.
Task<int> run_capture(Thread& thread, Wanted wanted, int table) {
  Context& outer = thread.run.context;
  const std::function<void(Exchange&)> preparation = [&](Exchange& inner) {
    prepare(inner, wanted);
    Context& context = inner.state<Context>();
    context.vm = outer.vm;
    context.exchange = &inner;
    if (lua_isnil(thread.results, table)) return;
    lua_pushvalue(thread.results, table);
    context.table = luaL_ref(thread.results, LUA_REGISTRYINDEX);
  };
  const std::optional<CapturedReply> captured = co_await capture_subrequest(*outer.exchange, "/", preparation);
  if (!captured) co_return 0;
  Headers fields;
  for (const auto& [name, value] : captured->fields) fields.add(name, value);
  give(thread.results, captured->status, captured->body, captured->is_truncated);
  co_return 3 + give_fields(thread.results, fields);
}

// Takes the path, the query, the method, the body, ngx.ctx, and then variables' names and values. Gives the status, the
// body, whether it is truncated and the fields; or nothing if subrequests nest too deeply.
int capture(lua_State* state) {
  Run& run = run_in(state, answering_phases);
  Wanted wanted{std::string{text_at(state, 1)}, std::string{text_at(state, 2)}, std::string{text_at(state, 3)}};
  if (!lua_isnil(state, 4)) wanted.body = text_at(state, 4);
  for (int i = 6; i < lua_gettop(state); i += 2) {
    wanted.variables.emplace_back(assignable_variable(run, text_at(state, i)), text_at(state, i + 1));
  }
  return wait_on(state, run, [&wanted](Thread& thread) { return run_capture(thread, std::move(wanted), 5); });
}

}  // namespace

void open_captures(lua_State* state) { offer(state, {{"capture", capture}}); }

}  // namespace sluice::features::lua
