#include "upstream/group.hpp"

#include <fmt/core.h>

#include "upstream/selectors.hpp"

namespace sluice::upstream {
namespace {

constexpr Metric upstream_requests{"sluice_upstream_requests_total", "upstream_requests",
                                   "Attempts to send a request to an upstream."};
constexpr Metric upstream_failures{"sluice_upstream_failures_total", "upstream_failures",
                                   "Attempts that ended in an error or a timeout."};
constexpr Metric upstream_times{"sluice_upstream_duration_seconds", "",
                                "Time from the start of an attempt to the reply's head, or to its failure."};

}  // namespace

std::string GroupSettings::identity() const {
  std::string text = fmt::format("{} {} {} {} {} {}", name, longest_use.count(), most_idle, requests_per_connection,
                                 idle_timeout.count(), static_cast<int>(method));
  for (const Server& server : servers) {
    text += fmt::format(" {} {} {} {} {} {} {} {}", server.address.text(), server.shown, server.weight,
                        server.max_fails, server.fail_timeout.count(), server.max_conns, server.backup, server.down);
    text += server.resolver.text();
  }
  return text;
}

bool ServerState::usable() const {
  if (is_down.load(std::memory_order_relaxed) || failing_checks->load(std::memory_order_relaxed) > 0) return false;
  if (settings_.max_conns > 0 && active() >= settings_.max_conns) return false;
  return !has_failed_enough() || Clock::now() >= aside_until_.load();
}

void ServerState::begin_request() {
  active_.fetch_add(1, std::memory_order_relaxed);
  if (has_failed_enough()) aside_until_ = Clock::now() + settings_.fail_timeout;
}

void ServerState::note_success() {
  if (latest_failed_.load(std::memory_order_relaxed)) latest_failed_ = false;
  if (has_failed_enough()) failures_ = 0;
}

bool ServerState::note_failure() {
  latest_failed_ = true;
  if (!counts_failures_) return false;
  const Instant now = Clock::now();
  aside_until_ = now + settings_.fail_timeout;
  if (has_failed_enough()) return false;
  if (failures_ == 0 || now - counted_since_.load() > settings_.fail_timeout) {
    counted_since_ = now;
    failures_ = 0;
  }
  return ++failures_ == settings_.max_fails;
}

Group::Group(GroupSettings given, Metrics& metrics)
    : settings(std::move(given)),
      requests(metrics.series(upstream_requests, {{"upstream", settings.name}})),
      failures(metrics.series(upstream_failures, {{"upstream", settings.name}})),
      times(metrics.histogram(upstream_times, {{"upstream", settings.name}})) {
  for (const GroupSettings::Server& server : settings.servers)
    servers.emplace_back(server, settings.servers.size() == 1);
  if (settings.method == GroupSettings::Method::consistent_hash) ring = make_ring(settings);
}

std::vector<ServerList::Server> Group::list() const {
  std::vector<Server> all;
  for (std::size_t i = 0; i < servers.size(); ++i) {
    const GroupSettings::Server& given = settings.servers[i];
    all.push_back({given.address.text(), given.weight, given.max_fails, given.fail_timeout, given.backup,
                   servers[i].is_down, servers[i].failures(), servers[i].active()});
  }
  return all;
}

}  // namespace sluice::upstream
