#include "pipeline/phases.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/route_probe.hpp"
#include "sluice/text.hpp"

namespace sluice {
namespace {

constexpr int deepest_subrequest = 8;

class Subrequest final : public Transport {
 public:
  Task<BodyPiece> read_body() override { co_return BodyPiece{.last = true}; }
  Task<bool> write(std::string_view /*piece*/, bool /*last*/) override { co_return true; }
  void cancel_if_client_leaves() override {}

  Exchange exchange{*this};
};

using Subrequests = std::vector<std::unique_ptr<Subrequest>>;

}  // namespace

Task<Exchange*> Exchange::subrequest(std::string_view uri) {
  int depth = 0;
  for (const Exchange* outer = parent; outer; outer = outer->parent) ++depth;
  if (depth >= deepest_subrequest) co_return nullptr;

  Exchange& inner = state<Subrequests>().emplace_back(std::make_unique<Subrequest>())->exchange;
  std::string_view rest = inner.arena.keep(uri);
  inner.request = request;
  inner.request.method = "GET";
  inner.request.uri = take_until(rest, '?');
  inner.request.args = rest;
  inner.request.content_length.reset();
  inner.request.chunked = inner.request.expects_continue = false;
  inner.request.rewritten = inner.may_enter_internal_locations = true;
  inner.client = client;
  inner.started = Clock::now();
  inner.worker = worker;
  inner.connection = connection;
  inner.server = server;
  inner.route = &server->route;
  inner.parent = this;
  co_await run_phases(inner);
  co_return &inner;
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
