#include "features/lua/request_context.hpp"

#include "features/lua/binding.hpp"
#include "features/lua/cosocket.hpp"

namespace sluice::features::lua {

RequestContext::~RequestContext() {
  if (!vm) return;
  if (limit_exchange && vm->worker()) limit_exchange->end();
  while (!sockets.empty()) sockets.back()->close();
  luaL_unref(vm->state(), LUA_REGISTRYINDEX, ctx_ref);
  // A background request may still be using the request's own VM.
  if (own_vm.use_count() == 1) Vm::retire(std::move(own_vm));
}

void RequestContext::copy_to(Exchange& background) const {
  if (!vm) return;
  RequestContext& copy = background.state<RequestContext>();
  copy.vm = vm;
  copy.own_vm = own_vm;
  copy.exchange = &background;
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
