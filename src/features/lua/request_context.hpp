#pragma once

#include "features/lua/vm.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::lua {

class Cosocket;

// The state that all scripts of one request share. Each timer callback also has one.
struct RequestContext {
  ~RequestContext();

  // Copies text into the request's arena. Throws if the scripts have added too much to the request.
  std::string_view keep(std::string_view text);
  void charge(std::size_t bytes);
  // Makes a background request share this request's ngx.ctx.
  void copy_to(Exchange& background) const;

  Vm* vm = nullptr;
  std::shared_ptr<Vm> own_vm;  // Under `lua_code_cache off`, each request has its own VM.
  Exchange* exchange = nullptr;
  // A timer charges its limits to this, which stands in for a request.
  std::shared_ptr<Exchange> limit_exchange;
  int ctx_ref = LUA_NOREF;  // This is the registry reference of ngx.ctx.
  // ngx.ctx is replaced when the request's number of internal redirects differs from this.
  int ctx_redirects = 0;
  std::vector<Cosocket*> sockets;
  std::size_t charged_bytes = 0;
  bool has_set_content_type = false;
  bool is_reading_body = false;
};

}  // namespace sluice::features::lua
