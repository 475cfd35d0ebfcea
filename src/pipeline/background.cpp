#include <openssl/ssl.h>

#include "sluice/pipeline/subrequest.hpp"

namespace sluice {

// A copy of a request that refers to nothing in the original. A subrequest's parents are copied too.
class BackgroundCopy final : public ClientStream {
 public:
  explicit BackgroundCopy(const Exchange& original) : connection_(*original.connection) {
    if (connection_.tls && SSL_up_ref(connection_.tls) == 1) tls_.reset(connection_.tls);
    if (original.parent) parent_ = std::make_unique<BackgroundCopy>(*original.parent);
    Arena& arena = exchange.arena;
    Request& request = exchange.request = original.request;
    for (std::string_view* text :
         {&request.line, &request.method, &request.target, &request.host, &request.port, &request.uri, &request.args})
      *text = arena.keep(*text);
    request.headers.clear();
    for (const Field& field : original.request.headers)
      request.headers.add(arena.keep(field.name), arena.keep(field.value));
    for (const Field& field : original.response.headers)
      exchange.response.headers.add(arena.keep(field.name), arena.keep(field.value));
    exchange.body.copy_from(original.body);
    request.body_dropped = original.request.body_dropped;
    exchange.variables.copy_from(original.variables, arena);
    exchange.routing = original.routing;
    exchange.client = original.client;
    exchange.client.text = arena.keep(original.client.text);
    exchange.started = Clock::now();
    exchange.worker = original.worker;
    exchange.connection = &connection_;
    exchange.parent = parent_ ? &parent_->exchange : nullptr;
    exchange.is_captured = original.is_captured;
    exchange.is_background = true;
    exchange.id_ = arena.keep(original.id());
    original.copy_state_to(exchange);
  }

  Task<bool> write(Piece /*piece*/) override { co_return true; }

 private:
  ConnectionInfo connection_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, SSL_free};
  std::unique_ptr<BackgroundCopy> parent_;

 public:
  Exchange exchange{*this};  // The exchange is declared last, because its destructor may use the members above.
};

namespace {

constexpr std::size_t most_background_requests = 1024;

Task<> run(std::unique_ptr<BackgroundCopy> copy, std::function<Task<>(Exchange&)> work) {
  // The original request runs first, so that its client does not wait for the background request's first steps.
  co_await sleep_for(copy->exchange.worker->loop(), Duration{0});
  try {
    co_await work(copy->exchange);
    copy->exchange.end();
  } catch (const std::exception& exception) {
    copy->exchange.log(Level::error, exception.what());
  }
}

}  // namespace

bool spawn_background(const Exchange& original, std::function<Task<>(Exchange&)> work) {
  if (original.worker->spawned_tasks() >= most_background_requests) return false;
  original.worker->spawn(run(std::make_unique<BackgroundCopy>(original), std::move(work)));
  return true;
}

}  // namespace sluice
