#include "server/tls_handshake.hpp"

#include "sluice/net/deadline.hpp"

namespace sluice {
namespace {

class Handshake {
 public:
  Handshake(ClientConnection& connection, Duration timeout)
      : generation_(*connection.generation),
        hosts_(*connection.hosts),
        deadline_(Clock::now() + timeout),
        state_{connection.stream, connection.info, *generation_} {}

  Stream::TlsChoice choose(const std::string& name) {
    // A client that has to repeat its hello may not name another server in it.
    if (server_ && name != state_.server_name) return {};
    server_ = &hosts_.find_for_tls(state_.server_name = name);
    state_.connection.client_check = server_->tls.client_check;
    const bool has_hello_hooks = !hooks_of(TlsStep::client_hello).empty();
    // This is called again after the hello hooks, one of which may answer an ACME challenge for any name.
    const bool may_be_answered = has_hello_hooks && (!have_hooks_run_ || state_.closes_afterwards);
    return {server_->tls.rejects_handshake && !may_be_answered ? nullptr : server_->tls.context.get(),
            hosts_.speaks_http2(*server_), has_hello_hooks || !hooks_of(TlsStep::certificate).empty()};
  }

  Task<bool> run_hooks(TlsStep step) {
    have_hooks_run_ = true;
    for (const auto& hook : hooks_of(step)) {
      if (state_.closes_afterwards) break;
      const Task<bool> running = hook->run(state_);
      const bool is_in_time = co_await with_deadline(state_.worker.loop(), running, deadline_);
      if (!is_in_time || !running.result()) co_return false;
    }
    co_return true;
  }

  bool closes_afterwards() const { return state_.closes_afterwards; }

 private:
  const Route::TlsHooks& hooks_of(TlsStep step) const {
    return step == TlsStep::client_hello ? hosts_.default_server().route.hello_hooks : server_->route.certificate_hooks;
  }

  Generation::Pin generation_;
  const VirtualHosts& hosts_;
  const VirtualServer* server_ = nullptr;
  bool have_hooks_run_ = false;
  Instant deadline_;
  TlsHandshake state_;
};

}  // namespace

Task<Io> accept_tls(ClientConnection& connection, Duration timeout) {
  Handshake handshake{connection, timeout};
  const Task<Io> accepting = connection.stream.accept_tls(
      *connection.hosts->default_server().tls.context,
      [&handshake](const std::string& name) { return handshake.choose(name); },
      [&handshake](TlsStep step) { return handshake.run_hooks(step); }, timeout);
  const Io result = co_await accepting;
  if (result != Io::ok || !handshake.closes_afterwards()) co_return result;
  connection.stream.shutdown_output();
  co_return Io::closed;
}

}  // namespace sluice
