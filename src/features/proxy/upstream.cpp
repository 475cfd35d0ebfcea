#include "features/proxy/upstream.hpp"

#include <fmt/core.h>

namespace sluice::features::proxy {
namespace {

constexpr std::size_t most_kept_bytes = 16 * 1024;
constexpr std::size_t most_dynamic_pools = 256;
constexpr std::size_t most_idle_in_dynamic_pool = 16;

constexpr Metric upstream_requests{"sluice_upstream_requests_total", "upstream_requests",
                                   "Attempts to send a request to an upstream."};
constexpr Metric upstream_failures{"sluice_upstream_failures_total", "upstream_failures",
                                   "Attempts that ended in an error or a timeout."};

}  // namespace

std::string UpstreamSettings::identity() const {
  std::string text = fmt::format("{} {} {} {}", name, most_idle, requests_per_connection, idle_timeout.count());
  for (const Server& server : servers) text += fmt::format(" {} {}", server.address.text(), server.shown);
  return text;
}

Upstream::Upstream(UpstreamSettings given, Metrics& metrics)
    : settings(std::move(given)),
      requests(metrics.series(upstream_requests, {{"upstream", settings.name}})),
      failures(metrics.series(upstream_failures, {{"upstream", settings.name}})),
      failing(settings.servers.size()) {}

UpstreamConnection::UpstreamConnection(UpstreamPool& pool, std::size_t server_index, Stream connected,
                                       std::string address_text)
    : server(server_index),
      address(std::move(address_text)),
      stream(std::move(connected)),
      idle_timer(pool.loop(), [this, &pool] { pool.drop_idle(*this); }) {}

UpstreamPool::UpstreamPool(Loop& loop, std::shared_ptr<Upstream> upstream)
    : loop_(loop), upstream_(std::move(upstream)) {
  for (const auto& server : upstream_->settings.servers) servers_.emplace_back(loop, server.address);
}

UpstreamPool::Connection UpstreamPool::take_idle(std::size_t server) {
  std::vector<Connection>& idle = servers_[server].idle;
  if (idle.empty()) return nullptr;
  Connection connection = std::move(idle.back());
  idle.pop_back();
  --idle_count_;
  connection->stream.stop_watching();
  connection->idle_timer.cancel();
  return connection;
}

void UpstreamPool::keep(Connection connection) {
  const UpstreamSettings& settings = upstream_->settings;
  if (idle_count_ >= settings.most_idle || connection->requests >= settings.requests_per_connection) return;
  connection->input.reset(most_kept_bytes);
  if (connection->output.capacity() > most_kept_bytes) std::string{}.swap(connection->output);
  // Whatever arrives now is the server closing, or something that answers no request.
  connection->stream.watch([this, kept = connection.get()] { drop_idle(*kept); });
  connection->idle_timer.set(settings.idle_timeout);
  ++idle_count_;
  servers_[connection->server].idle.push_back(std::move(connection));
}

void UpstreamPool::drop_idle(const UpstreamConnection& connection) {
  std::vector<Connection>& idle = servers_[connection.server].idle;
  idle_count_ -= std::erase_if(idle, [dropped = &connection](const Connection& kept) { return kept.get() == dropped; });
}

std::shared_ptr<UpstreamPool> DynamicPools::for_server(const HostPort& address) {
  const std::string name = address.text();
  if (const auto known = pools_.find(name); known != pools_.end()) return known->second;
  if (pools_.size() >= most_dynamic_pools) pools_.erase(pools_.begin());
  // They share one name, since clients may choose the address and labels must stay bounded.
  UpstreamSettings settings{"(variable)", {{address, name}}, most_idle_in_dynamic_pool};
  return pools_[name] =
             std::make_shared<UpstreamPool>(loop_, std::make_shared<Upstream>(std::move(settings), metrics_));
}

}  // namespace sluice::features::proxy
