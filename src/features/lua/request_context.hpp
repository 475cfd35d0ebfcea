#pragma once

#include <boost/intrusive/list.hpp>

#include "features/lua/vm.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
struct TlsHandshake;
}

namespace sluice::features::lua {

class Cosocket;

// The state that all scripts of one request share. Each timer callback and TLS handshake also has one.
struct RequestContext {
  ~RequestContext() { leave_vm(); }

  // Gives up all that the context has in its VM.
  void leave_vm();
  bool has_values_in_ctx() const;

  // Copies text into the request's arena. Throws if the scripts have added too much to the request.
  std::string_view keep(std::string_view text);
  void charge(std::size_t bytes);
  // Makes a background request share this request's ngx.ctx.
  void copy_to(Exchange& background) const;

  Vm* vm = nullptr;
  std::shared_ptr<Vm> own_vm;  // Under `lua_code_cache off`, each request has its own VM.
  Exchange* exchange = nullptr;
  const MainConfig* config = nullptr;  // This is the request's configuration.
  TlsHandshake* handshake = nullptr;
  // A timer charges its limits to this, which stands in for a request.
  std::shared_ptr<Exchange> limit_exchange;
  int ctx_ref = LUA_NOREF;  // This is the registry reference of ngx.ctx.
  // ngx.ctx is replaced when the request's number of internal redirects differs from this.
  int ctx_redirects = 0;
  std::vector<Cosocket*> sockets;
  std::size_t charged_bytes = 0;
  bool has_set_content_type = false;
  bool is_reading_body = false;
  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> users_hook;
};

}  // namespace sluice::features::lua
