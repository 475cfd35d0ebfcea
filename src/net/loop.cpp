#include <algorithm>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/post.hpp>

#include "net/loop_impl.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/when_any.hpp"

namespace sluice {

Loop::Loop() : impl_(std::make_unique<Impl>()) { impl_->mailbox = std::make_shared<Mailbox>(*this); }

Loop::~Loop() {
  impl_->detached.cancel();
  const std::lock_guard lock{impl_->mailbox->mutex};
  impl_->mailbox->loop = nullptr;
}

void Loop::run() { impl_->context.run(); }
void Loop::stop() { impl_->context.stop(); }
void Loop::post(std::function<void()> work) { asio::post(impl_->context, std::move(work)); }

namespace {

// A task may own the object that resumes it, such as a Redis client, so it is freed only on a later turn.
Task<> run_and_free_later(Loop& loop, Task<> task) {
  when_any end{task};
  co_await end;
  co_await sleep_for(loop, Duration{0});
}

}  // namespace

void Loop::detach(Task<> task) {
  if (task.running()) impl_->detached.spawn(run_and_free_later(*this, std::move(task)));
}

void Loop::poll() {
  impl_->context.restart();
  impl_->context.poll();
}

void Loop::finish(Duration timeout) {
  for (const Instant deadline = Clock::now() + timeout; !impl_->detached.empty() && Clock::now() < deadline;) {
    impl_->context.restart();
    impl_->context.run_one_until(deadline);
  }
  impl_->detached.cancel();
}

void Loop::Impl::defer(Deferred& work) {
  // The poller runs the work at the end of its turn, which spares the system call that Asio makes for posted work.
  if (deferred.empty() && !poller.is_in_turn()) asio::post(context, [this] { run_deferred(); });
  deferred.push_back(&work);
}

// Work that is deferred during this pass runs in the same pass, so a batch and the write that carries it share a turn.
void Loop::Impl::run_deferred() {
  for (std::size_t i = 0; i < deferred.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows meanwhile
    Deferred* work = std::exchange(deferred[i], nullptr);
    if (!work) continue;
    work->scheduled_ = false;
    try {
      work->work_();
    } catch (const std::exception& exception) {
      // The rest must still run, and the list must empty, or no later work would be posted.
      log(Level::alert, "deferred work failed: {}", exception.what());
    }
  }
  deferred.clear();
}

Deferred::~Deferred() {
  if (scheduled_) std::ranges::replace(loop_.impl().deferred, this, nullptr);
}

void Deferred::schedule() {
  if (!std::exchange(scheduled_, true)) loop_.impl().defer(*this);
}

struct Timer::Impl : std::enable_shared_from_this<Impl> {
  Impl(Loop& loop, std::function<void()> callback)
      : timer(loop.impl().context.get_executor()), on_expiry(std::move(callback)) {}

  void arm() {
    armed_for = deadline;
    timer.expires_at(deadline);
    timer.async_wait([self = shared_from_this(), turn = ++latest_turn](const boost::system::error_code& cancelled) {
      if (!cancelled && turn == self->latest_turn) self->wake();
    });
  }

  void wake() {
    armed_for = Instant::max();
    if (deadline == Instant::max()) return;
    if (deadline > Clock::now()) return arm();
    deadline = Instant::max();
    on_expiry();
  }

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  std::function<void()> on_expiry;
  Instant deadline = Instant::max();
  Instant armed_for = Instant::max();
  std::uint64_t latest_turn = 0;
};

Timer::Timer(Loop& loop, std::function<void()> on_expiry) : impl_(std::make_shared<Impl>(loop, std::move(on_expiry))) {}

Timer::~Timer() {
  cancel();
  impl_->timer.cancel();
}

void Timer::set(Instant deadline) {
  impl_->deadline = deadline;
  if (deadline < impl_->armed_for) impl_->arm();
}

void Timer::cancel() { impl_->deadline = Instant::max(); }

Task<> sleep_until(Loop& loop, Instant deadline) {
  Pending<bool> expired;
  Completion<bool> completion{expired};
  Timer timer{loop, [&completion] { completion.complete(true); }};
  timer.set(deadline);
  co_await expired;
}

}  // namespace sluice
