#include "features/lua/handshake_hook.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

// A connection outlives reloads, so its requests get a serialized copy of ngx.ctx, and not the table itself.
void save_context(const RequestContext& context, ConnectionInfo& connection) {
  if (context.ctx_ref == LUA_NOREF) return;
  lua_State* state = context.vm->state();
  lua_rawgeti(state, LUA_REGISTRYINDEX, context.ctx_ref);
  if (context.vm->call_helper("serialize_context"))
    connection.script_context = std::make_shared<const std::string>(text_at(state, -1));
  lua_pop(state, 1);
}

class HandshakeScript final : public TlsHook {
 public:
  explicit HandshakeScript(BoundScript bound) : bound_(std::move(bound)) {}

  Task<bool> run(TlsHandshake& handshake) const override {
    if (!handshake.script_state.has_value()) handshake.script_state = std::make_shared<RequestContext>();
    RequestContext& context = *std::any_cast<std::shared_ptr<RequestContext>&>(handshake.script_state);
    context.vm = handshake.worker.get(bound_.worker_vm).usable_vm();
    context.handshake = &handshake;

    ScriptRun run{context, *bound_.location, bound_.script.phase, bound_.script.label};
    bound_.start(run);
    if (!run.is_over()) co_await run.finish();
    save_context(context, handshake.connection);
    co_return !error_of(run) && run.exit_status != ngx_error && run.exit_status < 300;
  }

 private:
  BoundScript bound_;
};

}  // namespace

std::shared_ptr<const TlsHook> make_handshake_hook(BoundScript bound) {
  return std::make_shared<HandshakeScript>(std::move(bound));
}

}  // namespace sluice::features::lua
