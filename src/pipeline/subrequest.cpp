#include "sluice/pipeline/subrequest.hpp"

#include "pipeline/driver.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr int deepest_subrequest = 50;

class Subrequest final : public ClientStream {
 public:
  // Returns false if subrequests nest too deeply.
  bool init(Exchange& parent, std::string_view uri) {
    int depth = 0;
    for (const Exchange* outer = parent.parent; outer; outer = outer->parent) ++depth;
    if (depth >= deepest_subrequest) return false;

    std::string_view rest = exchange.arena.keep(uri);
    Request& request = exchange.request = parent.request;
    request.method = "GET";
    request.uri = take_until(rest, '?');
    request.args = rest;
    request.content_length.reset();
    request.chunked = request.expects_continue = false;
    request.rewritten = true;
    exchange.routing = {parent.routing.server, &parent.routing.server->route};
    exchange.routing.may_enter_internal_locations = true;
    exchange.backend.is_order = parent.backend.is_order;
    exchange.client = {parent.client.address, parent.client.port, parent.client.text};
    exchange.started = Clock::now();
    exchange.worker = parent.worker;
    exchange.connection = parent.connection;
    exchange.parent = &parent;
    return true;
  }

  Task<bool> write(Piece piece) override {
    if (exchange.is_captured && !exchange.request.is_head()) {
      if (body.size() + piece.data.size() > RequestBody::largest_in_memory) co_return false;
      body += piece.data;
    }
    is_complete = piece.last;
    co_return true;
  }

  Task<bool> write_file(FileRange range, bool last) override {
    return exchange.is_captured ? ClientStream::write_file(std::move(range), last) : write({.last = last});
  }

  Task<> run() {
    co_await drive_request(exchange);
    exchange.bytes.is_reply_complete = is_complete;
    if (exchange.routing.route->settings.logs_subrequests) run_log_phase(exchange);
    exchange.end();
  }

  std::string body;
  bool is_complete = false;
  Exchange exchange{*this};
};

}  // namespace

Task<Exchange*> run_subrequest(Exchange& parent, std::string_view uri) {
  Subrequest& subrequest = *parent.make<std::unique_ptr<Subrequest>>(std::make_unique<Subrequest>());
  if (!subrequest.init(parent, uri)) co_return nullptr;
  subrequest.exchange.variables.share_with(parent.variables, parent.arena);
  co_await subrequest.run();
  co_return subrequest.is_complete ? &subrequest.exchange : nullptr;
}

Task<> run_mirror(Exchange& parent, std::string_view path, bool with_body) {
  Subrequest subrequest;
  if (!subrequest.init(parent, path)) co_return;
  Request& request = subrequest.exchange.request;
  request.method = parent.request.method;
  request.args = parent.request.args;
  if (with_body && parent.request.has_body()) {
    request.content_length = parent.body.size();
    subrequest.exchange.body.copy_from(parent.body);
  }
  subrequest.exchange.variables.share_with(parent.variables, parent.arena);
  co_await subrequest.run();
}

Task<std::optional<CapturedReply>> capture_subrequest(Exchange& parent, std::string_view uri,
                                                      std::function<void(Exchange&)> prepare) {
  Subrequest subrequest;
  if (!subrequest.init(parent, uri)) co_return std::nullopt;
  Exchange& inner = subrequest.exchange;
  inner.is_captured = true;
  prepare(inner);
  const bool may_write = !inner.request.is_get_or_head();
  co_await subrequest.run();
  const bool was_sent = inner.backend.was_reached || inner.backend.earlier_outcome;
  if (inner.backend.subrequest_wrote || (may_write && was_sent))
    parent.backend.was_reached = parent.backend.subrequest_wrote = true;
  CapturedReply captured{inner.response.status, {}, std::move(subrequest.body), !subrequest.is_complete};
  for (const Field& field : inner.response.headers) captured.fields.emplace_back(field.name, field.value);
  if (inner.response.content_length)
    captured.fields.emplace_back("Content-Length", std::to_string(*inner.response.content_length));
  co_return captured;
}

}  // namespace sluice
