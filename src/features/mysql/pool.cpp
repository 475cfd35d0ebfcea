#include "features/mysql/pool.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t max_waiters = 4096;
constexpr Duration reconnect_delay{250};
constexpr Error database_busy{503, "database_busy", "too many queries are waiting for the database", Fault::upstream};

// The failure is passed between threads as text, because both threads would share an exception object.
struct ConnectResult {
  std::unique_ptr<Connection> connection;
  std::string failure;
};

ConnectResult try_to_connect(const Settings& settings) {
  try {
    return {std::make_unique<Connection>(settings)};
  } catch (const std::exception& error) {
    return {nullptr, error.what()};
  }
}

}  // namespace

// A query's place in the wait queue, and then the connection that the query has borrowed.
class Pool::Lease {
 public:
  Lease(Pool& pool, Instant deadline) : pool_(pool), timer_(pool.loop_, [this] { time_out(); }) {
    position_ = pool.waiters_.emplace(pool.waiters_.end(), this);
    timer_.set(deadline);
    pool.dispatch_.schedule();
  }
  ~Lease() {
    if (completion_.awaited()) pool_.waiters_.erase(position_);
    if (!connection) return;
    --pool_.leased_;
    if (connection->is_in_sync()) pool_.keep(std::move(connection));
    pool_.dispatch_.schedule();
  }

  void grant(std::unique_ptr<Connection> given) {
    connection = std::move(given);
    ++pool_.leased_;
    complete(std::nullopt);
  }
  void complete(std::optional<Failure> failure) {
    timer_.cancel();
    pool_.waiters_.erase(position_);
    completion_.complete(std::move(failure));
  }

  Pending<std::optional<Failure>> acquisition;
  std::unique_ptr<Connection> connection;

 private:
  void time_out() { complete(Failure{database_timeout, "no connection came free in time"}); }

  Pool& pool_;
  Completion<std::optional<Failure>> completion_{acquisition};
  std::list<Lease*>::iterator position_;
  Timer timer_;
};

Task<Result> Pool::run(const Query& query) {
  if (waiters_.size() >= max_waiters) co_return Result{.failure = Failure{database_busy, "4096 queries are waiting"}};
  Lease lease{*this, query.deadline};
  Result result;
  result.failure = co_await lease.acquisition;
  if (!result.failure) result = co_await lease.connection->run(query, loop_);
  co_return result;
}

void Pool::serve_waiters() {
  while (!waiters_.empty() && !idle_.empty()) {
    std::unique_ptr<Connection> connection = idle_.take();
    if (connection->can_be_reused()) waiters_.front()->grant(std::move(connection));
  }
  if (Clock::now() < next_attempt_at_) {
    while (!waiters_.empty() && leased_ == 0) waiters_.front()->complete(Failure{database_unavailable, last_failure_});
    return;
  }
  // Attempts are counted here, because an attempt that fails at once never joins the group.
  for (std::size_t attempts = connecting_.size();
       attempts < waiters_.size() && attempts + leased_ < settings_->connections; ++attempts) {
    connecting_.spawn(open());
  }
}

Task<> Pool::open() {
  ConnectResult opened;
  try {
    const Task<ConnectResult> opening =
        run_on_own_thread(loop_, [settings = settings_] { return try_to_connect(*settings); });
    opened = co_await opening;
  } catch (const std::exception& error) {
    opened.failure = error.what();
  }
  if (opened.connection) {
    keep(std::move(opened.connection));
  } else {
    last_failure_ = opened.failure;
    next_attempt_at_ = Clock::now() + reconnect_delay;
  }
  dispatch_.schedule();
}

}  // namespace sluice::features::mysql
