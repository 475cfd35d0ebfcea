#include "features/proxy/pool.hpp"

#include <algorithm>

namespace sluice::features::proxy {
namespace {

constexpr std::size_t most_kept_bytes = 16 * 1024;
constexpr std::size_t most_dynamic_pools = 256;
constexpr std::size_t most_idle_in_dynamic_pool = 16;

std::string shown_address(const UpstreamSettings::Server& server, const Endpoint& endpoint) {
  return server.secret ? server.shown : endpoint.text();
}

}  // namespace

UpstreamConnection::UpstreamConnection(UpstreamPool& pool, std::size_t server_index, Dialed dialed,
                                       std::string_view tls)
    : server(server_index),
      endpoint(std::move(dialed.endpoint)),
      address(shown_address(pool.upstream().settings.servers[server], endpoint)),
      tls_identity(tls),
      stream(std::move(dialed.stream)),
      idle_timer(pool.loop(), [this, &pool] { pool.drop_idle(*this); }) {}

UpstreamPool::UpstreamPool(Loop& loop, std::shared_ptr<Upstream> upstream)
    : loop_(loop), upstream_(std::move(upstream)), balancer_(*upstream_) {
  for (const auto& server : upstream_->settings.servers) servers_.emplace_back(loop, server.address);
}

UpstreamPool::Connection UpstreamPool::take_idle(std::size_t server, std::string_view tls_identity) {
  std::vector<Connection>& idle = servers_[server].idle;
  for (auto place = idle.end(); place != idle.begin();) {
    if ((*--place)->tls_identity != tls_identity) continue;
    Connection connection = std::move(*place);
    place = idle.erase(place);
    --idle_count_;
    if (!servers_[server].dialer.leads_to(connection->endpoint)) continue;
    connection->stream.stop_watching();
    connection->idle_timer.cancel();
    return connection;
  }
  return nullptr;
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

std::shared_ptr<UpstreamPool> DynamicPools::for_server(const HostPort& address, std::string_view stand_in) {
  const std::string name = address.text().append(stand_in);
  if (const auto known = pools_.find(name); known != pools_.end()) return known->second;
  if (pools_.size() >= most_dynamic_pools) pools_.erase(pools_.begin());
  // They share one name, since clients may choose the address and labels must stay bounded.
  UpstreamSettings settings{"(variable)",
                            {{address, stand_in.empty() ? name : std::string{stand_in}, !stand_in.empty()}},
                            most_idle_in_dynamic_pool};
  return pools_[name] =
             std::make_shared<UpstreamPool>(loop_, std::make_shared<Upstream>(std::move(settings), metrics_));
}

}  // namespace sluice::features::proxy
