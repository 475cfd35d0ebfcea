#include "redis/pool.hpp"

namespace sluice::redis {

Pool::DurableConnection::DurableConnection(Pool& pool, Duration timeout)
    : connection(pool.loop_, timeout, pool.connector_, {pool.deployment_.outages, pool.subject_}),
      commit(pool.loop_, pool.deployment_, connection, pool.monitor_),
      epoch(pool.monitor_.epoch()) {}

Pool::Pool(Loop& loop, const Deployment& deployment, Connector connector, std::string subject,
           QueryPrimaryStatus query_primary_status)
    : loop_(loop),
      deployment_(deployment),
      connector_(std::move(connector)),
      subject_(std::move(subject)),
      connections_(make_connections()),
      monitor_(loop, deployment, connections_.front(), connector_, std::move(query_primary_status)) {}

std::deque<Connection> Pool::make_connections() const {
  std::deque<Connection> connections;
  while (connections.size() < deployment_.settings.connections) {
    connections.emplace_back(loop_, deployment_.settings.timeout, connector_,
                             OutageLog::Reporter{deployment_.outages, subject_});
  }
  return connections;
}

Task<RedisResult> Pool::call(const RedisWords& command, Durability* durability, bool asking) {
  if (durability && available()) return call_durably(command, *durability, asking);
  for (std::size_t tried = 0; tried < connections_.size(); ++tried) {
    turn_ = (turn_ + 1) % connections_.size();
    if (connections_[turn_].available()) break;
  }
  return connections_[turn_].call(command, asking);
}

Task<RedisResult> Pool::call_durably(const RedisWords& command, Durability& durability, bool asking) {
  using Outcome = RedisResult::Outcome;
  const Settings& settings = deployment_.settings;
  if (!monitor_.is_current()) co_await monitor_.refresh();
  if (!monitor_.is_current()) co_return RedisResult{Outcome::not_sent, "it has not said what replicas it has"};
  if (!monitor_.is_trusted())
    co_return RedisResult{Outcome::not_sent, "a failover is under way, or a replica is missing"};
  if (durability.adds_data && monitor_.info().may_evict_anything() && !settings.allows_eviction) {
    co_return RedisResult{Outcome::not_sent, std::string{may_evict_failure}};
  }
  const bool must_wait = deployment_.disk || monitor_.replicas_to_await() > 0;
  // Once there have been replicas, the durable connection stays in use: a sale may need a replica that is about to
  // return.
  if (!must_wait && !durable_) {
    RedisResult result = co_await call(command, nullptr, asking);
    durability.is_met = !result.ok() || durability.min_replicas(result.value()).value_or(0) == 0;
    co_return result;
  }
  const std::uint64_t epoch = monitor_.epoch();
  if (!durable_) durable_.emplace(*this, settings.timeout + GroupCommit::longest_block);
  if (std::exchange(durable_->epoch, epoch) != epoch) durable_->connection.reconnect();
  RedisResult result = co_await durable_->connection.call(command, asking);
  const std::optional<std::int64_t> least = result.ok() ? durability.min_replicas(result.value()) : std::nullopt;
  if (least && (must_wait || *least > 0)) durability.is_met = co_await durable_->commit.wait(epoch, *least);
  co_return result;
}

Task<std::uint64_t> Pool::memory_limit() {
  if (!monitor_.is_current() && available()) co_await monitor_.refresh();
  co_return monitor_.info().memory_limit;
}

void Pool::reconnect() {
  for (Connection& connection : connections_) connection.reconnect();
  if (durable_) durable_->connection.reconnect();
}

}  // namespace sluice::redis
