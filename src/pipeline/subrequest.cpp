#include "pipeline/phases.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/route_probe.hpp"

namespace sluice {
namespace {

constexpr int deepest_subrequest = 50;

class Subrequest final : public Transport {
 public:
  Task<BodyPiece> read_body() override { co_return BodyPiece{.last = true}; }
  Task<bool> write(std::string_view piece, bool last) override {
    if (!exchange.is_captured) co_return true;
    if (body.size() + piece.size() > Exchange::largest_whole_body) co_return false;
    if (!exchange.request.is_head()) body += piece;
    is_whole = last;
    co_return true;
  }
  void cancel_if_client_leaves(bool /*cancels*/) override {}

  std::string body;
  bool is_whole = false;
  Exchange exchange{*this};
};

using Subrequests = std::vector<std::unique_ptr<Subrequest>>;

}  // namespace

bool Exchange::beget(Exchange& inner, std::string_view uri) {
  int depth = 0;
  for (const Exchange* outer = parent; outer; outer = outer->parent) ++depth;
  if (depth >= deepest_subrequest) return false;

  std::string_view rest = inner.arena.keep(uri);
  inner.request = request;
  inner.request.method = "GET";
  inner.request.uri = take_until(rest, '?');
  inner.request.args = rest;
  inner.request.content_length.reset();
  inner.request.chunked = inner.request.expects_continue = false;
  inner.request.rewritten = inner.may_enter_internal_locations = true;
  inner.is_order = is_order;
  inner.client = client;
  inner.started = Clock::now();
  inner.worker = worker;
  inner.connection = connection;
  inner.server = server;
  inner.route = &server->route;
  inner.parent = this;
  return true;
}

Task<Exchange*> Exchange::subrequest(std::string_view uri) {
  Exchange& inner = state<Subrequests>().emplace_back(std::make_unique<Subrequest>())->exchange;
  if (!beget(inner, uri)) co_return nullptr;
  co_await run_phases(inner);
  co_return &inner;
}

Task<std::optional<Captured>> Exchange::capture(std::string_view uri, std::function<void(Exchange&)> prepare) {
  Subrequest subrequest;
  Exchange& inner = subrequest.exchange;
  if (!beget(inner, uri)) co_return std::nullopt;
  inner.is_captured = true;
  prepare(inner);
  const bool may_write = !inner.request.is_get_or_head();
  const Verdict verdict = co_await run_phases(inner);
  if (verdict == Verdict::respond && !inner.head_sent()) co_await inner.stream(inner.response.body, true);
  const bool was_sent = inner.was_forwarded || inner.detours.earlier_outcome;
  if (inner.detours.subrequest_wrote || (may_write && was_sent)) was_forwarded = detours.subrequest_wrote = true;
  Captured captured{inner.response.status, {}, std::move(subrequest.body), !subrequest.is_whole};
  for (const Field& field : inner.response.headers) captured.fields.emplace_back(field.name, field.value);
  co_return captured;
}

bool RouteProbe::reaches(std::string_view host, std::string_view target, Exchange& asker,
                         const std::function<bool(Exchange&)>& judge) const {
  thread_local Subrequest scratch;
  Exchange& probe = scratch.exchange;
  probe.reset();
  probe.request.method = "GET";
  probe.request.host = host;
  probe.request.target = target;
  probe.request.uri = take_until(target, '?');
  probe.request.args = target;
  probe.client = asker.client;
  probe.worker = asker.worker;
  probe.connection = asker.connection;
  probe.server = server_;
  probe.route = &server_->route;
  probe.detours.is_probe = true;
  const Task<Verdict> run = run_phases(probe);
  return !run.running() && run.result() == Verdict::next && judge(probe);
}

}  // namespace sluice
