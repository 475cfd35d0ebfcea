#include "upstream/pool.hpp"

namespace sluice::upstream {
namespace {

constexpr std::size_t most_kept_bytes = 16 * 1024;

}  // namespace

Pool::Pool(Loop& loop, std::shared_ptr<Group> group)
    : group_(std::move(group)), selector_(make_selector(*group_)), idle_(loop), http2_(loop) {
  for (const auto& server : group_->settings.servers) dialers_.emplace_back(loop, server.address, server.resolver);
}

std::unique_ptr<Connection> Pool::take_idle(std::size_t server, CodecFactory codec, std::string_view tls_identity) {
  const auto is_wanted = [&](const Connection& idle) {
    return idle.peer.server == server && idle.codec_factory == codec && idle.peer.tls_identity == tls_identity;
  };
  while (std::unique_ptr<Connection> connection = idle_.take(is_wanted)) {
    if (!dialers_[server].resolves_to(connection->peer.endpoint)) continue;
    connection->stream.stop_watching();
    return connection;
  }
  return nullptr;
}

std::shared_ptr<Http2Connection> Pool::find_shared(std::size_t server, std::string_view tls_identity) {
  return http2_.find(server, tls_identity,
                     [&](const Peer& peer) { return dialers_[server].resolves_to(peer.endpoint); });
}

void Pool::keep(std::unique_ptr<Connection> connection, Instant now) {
  const GroupSettings& settings = group_->settings;
  if (connection->requests >= settings.requests_per_connection || now - connection->opened >= settings.longest_use)
    return;
  connection->input.reset(most_kept_bytes);
  if (connection->output.capacity() > most_kept_bytes) std::string{}.swap(connection->output);
  // Any input on an idle connection is either the server closing it or data that answers no request.
  connection->stream.watch([this, kept = connection.get()] { idle_.close(*kept); });
  idle_.put(std::move(connection), settings.idle_timeout, settings.most_idle);
}

std::shared_ptr<Pool> DynamicPools::for_server(const HostPort& address, std::string_view shown_name) {
  const std::string name = address.text().append(shown_name);
  if (const auto known = pools_.find(name); known != pools_.end()) return known->second;
  if (pools_.size() >= most_pools_) pools_.erase(pools_.begin());
  GroupSettings settings = pattern_;
  settings.servers = {{address, shown_name.empty() ? name : std::string{shown_name}, !shown_name.empty(),
                       pattern_.servers[0].resolver}};
  return pools_[name] = std::make_shared<Pool>(loop_, std::make_shared<Group>(std::move(settings), metrics_));
}

}  // namespace sluice::upstream
