#include "redis/monitor.hpp"

namespace sluice::redis {
namespace {

constexpr Duration usual_interval{1000};
constexpr Duration interval_in_doubt{200};

}  // namespace

Monitor::Monitor(Loop& loop, const Deployment& deployment, Link& link, Open open, AskStanding ask_standing)
    : loop_(loop),
      deployment_(deployment),
      link_(link),
      open_(std::move(open)),
      ask_standing_(std::move(ask_standing)),
      // Not from the probing task, since a waiter may go on to start the next one.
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
  const RedisWords question{"INFO", "server", "replication", "memory", "persistence"};
  const RedisResult answer = co_await link_.call(question);
  const std::uint64_t connection = link_.connection();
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
    probed_connection_ = connection;
    raise_alerts();
    deployment_.alerts.clear_lapsed();
  }
  next_probe_.set(info_.replicas < replicas_ || (seen && !is_trusted_) ? interval_in_doubt : usual_interval);
  wake_waiters_.schedule();
}

// For a user who may not call INFO. WAIT counts the replicas too, but it holds up its connection.
Task<std::optional<ServerInfo>> Monitor::ask_without_info() {
  if (!deployment_.holds_records) co_return ServerInfo{};
  if (!spare_link_) {
    spare_link_.emplace(loop_, time_to_open(deployment_.settings), open_,
                        OutageLog::Witness{deployment_.outages, deployment_.subject()});
  }
  deployment_.alerts.raise(Level::warn, "does not allow INFO, so its eviction and persistence cannot be checked");
  const RedisWords question{"WAIT", "1000", "100"};
  const RedisResult answer = co_await spare_link_->call(question);
  if (answer.outcome() != RedisResult::Outcome::replied) co_return std::nullopt;
  co_return ServerInfo{.replicas = answer.value().integer()};
}

Task<> Monitor::count_replicas() {
  const Duration timeout = deployment_.settings.replica_timeout;
  if (info_.replicas >= replicas_) {
    replicas_ = info_.replicas;
    last_saw_them_all_ = Clock::now();
  }
  const auto absence = Clock::now() - last_saw_them_all_;
  const bool is_overdue = info_.replicas < replicas_ && absence >= timeout;
  is_short_ = is_short_ && is_overdue;
  if (is_trusted_ && !is_overdue) co_return;
  Standing standing;
  if (ask_standing_ && timeout > Duration{0}) standing = co_await ask_standing_();
  // A replica may have lost its link before this process first looked.
  if (!is_trusted_) replicas_ = std::max(replicas_, standing.promotable_replicas);
  is_trusted_ = is_trusted_ || standing.verdict != Standing::Verdict::denied;
  if (!is_overdue) co_return;
  is_short_ = standing.verdict != Standing::Verdict::confirmed ||
              (standing.promotable_replicas > info_.replicas && absence < 10 * timeout);
  if (!is_short_) replicas_ = info_.replicas;
  if (!deployment_.holds_records) co_return;
  if (is_short_) deployment_.note_too_few_replicas();
  if (!is_short_) deployment_.alerts.raise(Level::warn, "has lost a replica, which is no longer awaited");
}

void Monitor::raise_alerts() const {
  Alerts& alerts = deployment_.alerts;
  if (info_.is_full) deployment_.note_full();
  if (info_.cannot_write) deployment_.note_failing_disk();
  if (info_.is_replica) return;
  if (deployment_.holds_records && info_.lacks_append_only_file) {
    alerts.raise(Level::warn, "has no append-only file, so a restart can lose sales and links; set appendonly yes");
  }
  if (deployment_.settings.allows_eviction || !deployment_.holds_more_than_pages) return;
  const auto policy = [this](std::string_view effect) {
    return fmt::format("has maxmemory-policy {}, so {}; set noeviction there, or allow_eviction here",
                       info_.eviction_policy, effect);
  };
  if (deployment_.holds_records && info_.may_evict_anything()) {
    alerts.raise(Level::error, policy("new sales, claims and links are refused"));
  } else if (info_.may_evict_anything() || info_.may_evict_what_expires()) {
    alerts.raise(Level::warn, policy("it may forget counts"));
  }
}

}  // namespace sluice::redis
