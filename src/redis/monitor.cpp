#include "redis/monitor.hpp"

namespace sluice::redis {
namespace {

constexpr Duration usual_interval{1000};
constexpr Duration interval_when_unhealthy{200};

}  // namespace

Monitor::Monitor(Loop& loop, const Deployment& deployment, Connection& connection, Connector connector,
                 QueryPrimaryStatus query_primary_status)
    : loop_(loop),
      deployment_(deployment),
      connection_(connection),
      connector_(std::move(connector)),
      query_primary_status_(std::move(query_primary_status)),
      // Waiters are resumed outside the probe task, because a waiter may start the next probe and so destroy that task.
      wake_waiters_(loop,
                    [this] {
                      for (Completion<bool>& waiter : std::exchange(waiters_, {})) waiter.complete(true);
                    }),
      next_probe_(loop, [this] { start_probe(); }) {
  next_probe_.set(Duration{0});
}

void Monitor::start_probe() {
  if (!probe_.running()) probe_ = probe();
}

Task<> Monitor::refresh() {
  Pending<bool> probed;
  waiters_.emplace_back(probed);
  start_probe();
  co_await probed;
}

Task<> Monitor::probe() {
  const RedisWords command{"INFO", "server", "replication", "memory", "persistence"};
  const RedisResult answer = co_await connection_.call(command);
  const std::uint64_t generation = connection_.generation();
  std::optional<ServerInfo> seen;
  if (answer.ok()) seen = ServerInfo::parse(answer.value().text());
  if (answer.is_error("NOPERM") || answer.is_error("ERR")) seen = co_await ask_without_info();
  if (seen) {
    if (seen->run_id != info_.run_id || seen->is_replica != info_.is_replica) {
      ++epoch_;
      replicas_ = 0;
      is_trusted_ = false;
    }
    info_ = std::move(*seen);
    co_await count_replicas();
    probed_generation_ = generation;
    raise_alerts();
    deployment_.alerts.clear_expired();
  }
  next_probe_.set(info_.replicas < replicas_ || (seen && !is_trusted_) ? interval_when_unhealthy : usual_interval);
  wake_waiters_.schedule();
}

// Counts the replicas with WAIT if the Redis user may not call INFO. WAIT blocks, so it gets a separate connection.
Task<std::optional<ServerInfo>> Monitor::ask_without_info() {
  if (!deployment_.holds_durable_data) co_return ServerInfo{};
  if (!wait_connection_) {
    wait_connection_.emplace(loop_, connect_timeout(deployment_.settings), connector_,
                             OutageLog::Reporter{deployment_.outages, deployment_.subject()});
  }
  deployment_.alerts.raise(Level::warn, "does not allow INFO, so its eviction and persistence cannot be checked");
  const RedisWords command{"WAIT", "1000", "100"};
  const RedisResult answer = co_await wait_connection_->call(command);
  if (answer.outcome() != RedisResult::Outcome::replied) co_return std::nullopt;
  co_return ServerInfo{.replicas = answer.value().integer()};
}

Task<> Monitor::count_replicas() {
  const Duration timeout = deployment_.settings.replica_timeout;
  if (info_.replicas >= replicas_) {
    replicas_ = info_.replicas;
    all_replicas_seen_at_ = Clock::now();
  }
  const auto absence = Clock::now() - all_replicas_seen_at_;
  const bool is_overdue = info_.replicas < replicas_ && absence >= timeout;
  lacks_replicas_ = lacks_replicas_ && is_overdue;
  if (is_trusted_ && !is_overdue) co_return;
  PrimaryStatus status;
  if (query_primary_status_ && timeout > Duration{0}) status = co_await query_primary_status_();
  // A replica may have lost its link before this process first looked.
  if (!is_trusted_) replicas_ = std::max(replicas_, status.promotable_replicas);
  is_trusted_ = is_trusted_ || status.verdict != PrimaryStatus::Verdict::denied;
  if (!is_overdue) co_return;
  lacks_replicas_ = status.verdict != PrimaryStatus::Verdict::confirmed ||
                    (status.promotable_replicas > info_.replicas && absence < 10 * timeout);
  if (!lacks_replicas_) replicas_ = info_.replicas;
  if (!deployment_.holds_durable_data) co_return;
  if (lacks_replicas_) deployment_.alert_too_few_replicas();
  if (!lacks_replicas_) deployment_.alerts.raise(Level::warn, "has lost a replica, which is no longer awaited");
}

void Monitor::raise_alerts() const {
  Alerts& alerts = deployment_.alerts;
  if (info_.is_full) deployment_.alert_full();
  if (info_.cannot_write) deployment_.alert_failing_disk();
  if (info_.is_replica) return;
  if (deployment_.holds_durable_data && info_.lacks_append_only_file) {
    alerts.raise(Level::warn, "has no append-only file, so a restart can lose sales and links; set appendonly yes");
  }
  if (deployment_.settings.allows_eviction || !deployment_.holds_more_than_pages) return;
  const auto policy = [this](std::string_view effect) {
    return fmt::format("has maxmemory-policy {}, so {}; set noeviction there, or allow_eviction here",
                       info_.eviction_policy, effect);
  };
  if (deployment_.holds_durable_data && info_.may_evict_anything()) {
    alerts.raise(Level::error, policy("new sales, claims and links are refused"));
  } else if (info_.may_evict_anything() || info_.may_evict_what_expires()) {
    alerts.raise(Level::warn, policy("it may forget counts"));
  }
}

}  // namespace sluice::redis
