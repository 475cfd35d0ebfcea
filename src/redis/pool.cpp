#include "redis/pool.hpp"

namespace sluice::redis {

Pool::DurableLink::DurableLink(Pool& pool, Duration timeout)
    : link(pool.loop_, timeout, pool.open_, {pool.deployment_.outages, pool.subject_}),
      commit(pool.loop_, pool.deployment_, link, pool.monitor_),
      epoch(pool.monitor_.epoch()) {}

Pool::Pool(Loop& loop, const Deployment& deployment, Open open, std::string subject, AskStanding ask_standing)
    : loop_(loop),
      deployment_(deployment),
      open_(std::move(open)),
      subject_(std::move(subject)),
      links_(make_links()),
      monitor_(loop, deployment, links_.front(), open_, std::move(ask_standing)) {}

std::deque<Link> Pool::make_links() const {
  std::deque<Link> links;
  while (links.size() < deployment_.settings.connections) {
    links.emplace_back(loop_, deployment_.settings.timeout, open_, OutageLog::Witness{deployment_.outages, subject_});
  }
  return links;
}

Task<RedisResult> Pool::call(const RedisWords& command, Durability* durability, bool asking) {
  if (durability && available()) return call_durably(command, *durability, asking);
  for (std::size_t tried = 0; tried < links_.size(); ++tried) {
    turn_ = (turn_ + 1) % links_.size();
    if (links_[turn_].available()) break;
  }
  return links_[turn_].call(command, asking);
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
  // Where there have been replicas, a sale may ask for one that is about to come back.
  if (!must_wait && !durable_) {
    RedisResult result = co_await call(command, nullptr, asking);
    durability.is_met = !result.ok() || durability.least_replicas(result.value()).value_or(0) == 0;
    co_return result;
  }
  const std::uint64_t epoch = monitor_.epoch();
  if (!durable_) durable_.emplace(*this, settings.timeout + GroupCommit::longest_block);
  if (std::exchange(durable_->epoch, epoch) != epoch) durable_->link.reconnect();
  RedisResult result = co_await durable_->link.call(command, asking);
  const std::optional<std::int64_t> least = result.ok() ? durability.least_replicas(result.value()) : std::nullopt;
  if (least && (must_wait || *least > 0)) durability.is_met = co_await durable_->commit.wait(epoch, *least);
  co_return result;
}

Task<std::uint64_t> Pool::memory_limit() {
  if (!monitor_.is_current() && available()) co_await monitor_.refresh();
  co_return monitor_.info().memory_limit;
}

void Pool::reconnect() {
  for (Link& link : links_) link.reconnect();
  if (durable_) durable_->link.reconnect();
}

}  // namespace sluice::redis
