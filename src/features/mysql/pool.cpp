#include "features/mysql/pool.hpp"

#include <sys/eventfd.h>

#include <future>
#include <thread>

#include "sluice/base/descriptor.hpp"
#include "sluice/net/readiness.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t most_waiters = 4096;
constexpr Duration pause_after_failure{250};
constexpr Error database_busy{503, "database_busy", "too many queries are waiting for the database", Fault::upstream};

// The failure crosses threads as text, because an exception would be shared by both.
struct Opened {
  std::unique_ptr<Connection> connection;
  std::string failure;
};

Opened try_to_connect(const Settings& settings) {
  try {
    return {std::make_unique<Connection>(settings)};
  } catch (const std::exception& error) {
    return {nullptr, error.what()};
  }
}

Task<Opened> connect_on_a_thread(Loop& loop, std::shared_ptr<const Settings> settings) {
  const auto signal = std::make_shared<Descriptor>(eventfd(0, EFD_CLOEXEC));
  if (!*signal) throw_errno("eventfd");
  std::packaged_task connect{[settings] { return try_to_connect(*settings); }};
  std::future<Opened> opened = connect.get_future();
  // Nothing can interrupt a name's lookup, so the thread is never waited for. It holds all that it uses.
  std::thread{[job = std::move(connect), signal]() mutable {
    job();
    eventfd_write(signal->get(), 1);
  }}.detach();
  const Instant never = Clock::now() + forever;
  co_await wait_until_ready(loop, signal->get(), false, never);
  co_return opened.get();
}

}  // namespace

// A query's place in the queue, and then its connection.
class Pool::Loan {
 public:
  Loan(Pool& pool, Instant deadline) : pool_(pool), timer_(pool.loop_, [this] { time_out(); }) {
    place_ = pool.waiters_.emplace(pool.waiters_.end(), this);
    timer_.set(deadline);
    pool.serving_.schedule();
  }
  ~Loan() {
    if (turn_.awaited()) pool_.waiters_.erase(place_);
    if (!connection) return;
    --pool_.lent_;
    if (connection->is_in_step()) pool_.idle_.push_back(std::move(connection));
    pool_.serving_.schedule();
  }

  void grant(std::unique_ptr<Connection> given) {
    connection = std::move(given);
    ++pool_.lent_;
    answer(std::nullopt);
  }
  void answer(std::optional<Failure> failure) {
    timer_.cancel();
    pool_.waiters_.erase(place_);
    turn_.complete(std::move(failure));
  }

  Pending<std::optional<Failure>> refusal;
  std::unique_ptr<Connection> connection;

 private:
  void time_out() { answer(Failure{database_timeout, "no connection came free in time"}); }

  Pool& pool_;
  Completion<std::optional<Failure>> turn_{refusal};
  std::list<Loan*>::iterator place_;
  Timer timer_;
};

Task<Result> Pool::run(const Query& query) {
  if (waiters_.size() >= most_waiters) co_return Result{.failure = Failure{database_busy, "4096 queries are waiting"}};
  Loan loan{*this, query.deadline};
  Result result;
  result.failure = co_await loan.refusal;
  if (!result.failure) result = co_await loan.connection->run(query, loop_);
  co_return result;
}

void Pool::serve_waiters() {
  while (!waiters_.empty() && !idle_.empty()) {
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->can_be_reused()) waiters_.front()->grant(std::move(connection));
  }
  openings_.remove_if([](const Task<>& opening) { return !opening.running(); });
  if (Clock::now() < quiet_until_) {
    while (!waiters_.empty() && lent_ == 0) waiters_.front()->answer(Failure{database_unavailable, last_failure_});
    return;
  }
  while (openings_.size() < waiters_.size() && openings_.size() + lent_ < settings_->connections)
    openings_.push_back(open());
}

Task<> Pool::open() {
  Opened opened;
  try {
    opened = co_await connect_on_a_thread(loop_, settings_);
  } catch (const std::exception& error) {
    opened.failure = error.what();
  }
  if (opened.connection) {
    idle_.push_back(std::move(opened.connection));
  } else {
    last_failure_ = opened.failure;
    quiet_until_ = Clock::now() + pause_after_failure;
  }
  serving_.schedule();
}

}  // namespace sluice::features::mysql
