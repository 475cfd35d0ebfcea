#include "features/lua/request_context.hpp"

#include "features/lua/binding.hpp"
#include "features/lua/cosocket.hpp"

namespace sluice::features::lua {

bool RequestContext::has_values_in_ctx() const {
  if (ctx_ref == LUA_NOREF) return false;
  lua_State* state = vm->state();
  lua_rawgeti(state, LUA_REGISTRYINDEX, ctx_ref);
  lua_pushnil(state);
  const bool has_values = lua_next(state, -2) != 0;
  lua_pop(state, has_values ? 3 : 1);
  return has_values;
}

void RequestContext::leave_vm() {
  if (!vm) return;
  if (limit_exchange && vm->worker()) limit_exchange->end();
  while (!sockets.empty()) sockets.back()->close();
  luaL_unref(vm->state(), LUA_REGISTRYINDEX, std::exchange(ctx_ref, LUA_NOREF));
  vm = nullptr;
  users_hook.unlink();
  // A background request may still be using the request's own VM.
  if (own_vm.use_count() == 1) Vm::retire(std::move(own_vm));
  own_vm.reset();
}

void RequestContext::copy_to(Exchange& background) const {
  if (!vm) return;
  RequestContext& copy = background.state<RequestContext>();
  copy.vm = vm;
  copy.own_vm = own_vm;
  copy.exchange = &background;
  copy.config = config;
  copy.ctx_redirects = ctx_redirects;
  copy.has_set_content_type = has_set_content_type;
  if (ctx_ref == LUA_NOREF) return;
  const Vm::MemoryLimitSuspension no_memory_limit{*vm};
  lua_rawgeti(vm->state(), LUA_REGISTRYINDEX, ctx_ref);
  copy.ctx_ref = luaL_ref(vm->state(), LUA_REGISTRYINDEX);
}

void RequestContext::charge(std::size_t bytes) {
  charged_bytes += bytes;
  if (charged_bytes > max_buffered_bytes)
    throw std::runtime_error{"the scripts have added more than 64 MiB to this request"};
}

std::string_view RequestContext::keep(std::string_view text) {
  charge(text.size() + sizeof(Field));
  return exchange->arena.keep(text);
}

}  // namespace sluice::features::lua
