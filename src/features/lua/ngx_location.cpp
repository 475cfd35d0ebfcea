#include "features/lua/binding.hpp"
#include "sluice/pipeline/subrequest.hpp"

// The binding of ngx.location.capture.
namespace sluice::features::lua {
namespace {

struct CaptureRequest {
  std::string uri;
  std::string args;
  std::string method;
  std::optional<std::string> body;
  bool forwards_body = false;
  enum class Variables { own, copied, shared } inherited = Variables::own;
  std::vector<std::pair<Variable, std::string>> variables;
};

void init_subrequest(Exchange& inner, const CaptureRequest& request) {
  Exchange& outer = *inner.parent;
  inner.request.uri = request.uri;
  inner.request.args = request.args;
  inner.request.method = request.method;
  inner.request.headers.remove("Content-Length");
  if (request.body) inner.body.replace(*request.body);
  if (request.forwards_body && outer.body.size()) {
    inner.body.copy_from(outer.body);
    inner.request.content_length = outer.body.size();
    inner.request.headers.set("Content-Length", inner.arena.keep(std::to_string(*outer.body.size())));
  }
  inner.request.body_dropped = false;
  if (request.inherited == CaptureRequest::Variables::copied) inner.variables.copy_from(outer.variables, inner.arena);
  if (request.inherited == CaptureRequest::Variables::shared) inner.variables.share_with(outer.variables, outer.arena);
  for (const auto& [variable, value] : request.variables) variable.write(inner, value);
}

// `table` is the stack index of the subrequest's ngx.ctx, or of nil.
Task<int> run_capture(LightThread& thread, CaptureRequest request, int table) {
  RequestContext& outer = thread.run.context;
  const std::function<void(Exchange&)> preparation = [&](Exchange& inner) {
    init_subrequest(inner, request);
    RequestContext& context = inner.state<RequestContext>();
    context.vm = outer.vm;
    context.config = outer.config;
    context.exchange = &inner;
    if (lua_isnil(thread.results, table)) return;
    lua_pushvalue(thread.results, table);
    context.ctx_ref = luaL_ref(thread.results, LUA_REGISTRYINDEX);
  };
  const std::optional<CapturedReply> captured = co_await capture_subrequest(*outer.exchange, "/", preparation);
  if (!captured) co_return 0;
  Headers fields;
  for (const auto& [name, value] : captured->fields) fields.add(name, value);
  push_all(thread.results, captured->status, captured->body, captured->is_truncated);
  co_return 3 + push_headers(thread.results, fields);
}

// Takes the path, the query, the method, the body or whether to forward the request's own, ngx.ctx, the number of a
// CaptureRequest::Variables, and then the names and values of variables. Returns the status, the body, whether the body
// is truncated, and the headers. Returns nothing if subrequests nest too deeply.
int capture(lua_State* state) {
  ScriptRun& run = require_phase(state, output_phases);
  CaptureRequest request{std::string{text_at(state, 1)}, std::string{text_at(state, 2)},
                         std::string{text_at(state, 3)}};
  if (lua_isboolean(state, 4)) {
    request.forwards_body = lua_toboolean(state, 4) != 0;
  } else {
    request.body = text_at(state, 4);
  }
  request.inherited = static_cast<CaptureRequest::Variables>(integer_at(state, 6));
  for (int i = 7; i < lua_gettop(state); i += 2) {
    request.variables.emplace_back(assignable_variable(run, text_at(state, i)), text_at(state, i + 1));
  }
  return await_task(state, run, [&request](LightThread& thread) { return run_capture(thread, std::move(request), 5); });
}

}  // namespace

void open_location(lua_State* state) { register_functions(state, {{"capture", capture}}); }

}  // namespace sluice::features::lua
