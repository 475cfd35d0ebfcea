#include "redis/connection.hpp"

#include <algorithm>

namespace sluice::redis {
namespace {

constexpr Duration ping_when_idle_for{2000};
constexpr Duration first_pause{20};
constexpr Duration longest_pause{500};
constexpr Duration pause_when_busy{100};
// If a connection lasted this long, its closing does not mark the server as down.
constexpr Duration stable_after{1000};
constexpr std::size_t read_size = 32 * 1024;

bool is_busy_error(const RedisResult& result) {
  return !result.ok() && (result.is_error("LOADING") || result.is_error("CLUSTERDOWN") ||
                          result.is_error("MASTERDOWN") || result.is_error("BUSY"));
}

}  // namespace

Connection::Connection(Loop& loop, Duration timeout, Connector connector, OutageLog::Reporter reporter)
    : loop_(loop),
      timeout_(timeout),
      connector_(std::move(connector)),
      reporter_(std::move(reporter)),
      flush_(loop,
             [this] {
               if (!writer_.running()) writer_ = write_calls();
             }),
      connect_timer_(loop, [this] { mark_down("no connection was made in time"); }),
      connect_task_(keep_connected()) {}

bool Connection::available() const { return state_ != State::down && (!busy_until_ || Clock::now() >= *busy_until_); }

Task<RedisResult> Connection::call(const RedisWords& command, bool asking) {
  if (!available()) co_return RedisResult{RedisResult::Outcome::not_sent, failure_};
  if (queue_.full()) co_return RedisResult{RedisResult::Outcome::not_sent, "too many calls are waiting"};
  busy_until_.reset();
  if (asking) enqueue({"ASKING"}, {});
  Pending<RedisResult> reply;
  enqueue(command, Completion<RedisResult>{reply});
  RedisResult result = co_await reply;
  if (is_busy_error(result)) {
    busy_until_ = Clock::now() + pause_when_busy;
    failure_ = result.failure();
  }
  co_return result;
}

void Connection::enqueue(const RedisWords& command, Completion<RedisResult> caller) {
  const bool is_first = queue_.empty();
  queue_.add(command, std::move(caller), Clock::now() + timeout_);
  if (state_ != State::up) return connect_timer_.set(queue_.first_deadline());
  if (is_first && !reconnect_requested_) stream_.restart_read_timeout(timeout_);
  flush_.schedule();
}

void Connection::reconnect() {
  if (state_ != State::up || std::exchange(reconnect_requested_, true)) return;
  if (!queue_.has_sent()) stream_.restart_read_timeout(Duration{0});
}

void Connection::mark_down(std::string cause) {
  state_ = State::down;
  failure_ = std::move(cause);
  connect_timer_.cancel();
  reporter_.report_failure(failure_);
  queue_.fail_all(failure_);
}

Task<> Connection::keep_connected() {
  Duration pause = first_pause;
  while (true) {
    ConnectResult opened = co_await connector_();
    std::string cause = std::move(opened.failure);
    if (opened.stream) {
      const Instant since = Clock::now();
      stream_ = std::move(opened.stream);
      state_ = State::up;
      connect_timer_.cancel();
      reporter_.report_success();
      flush_.schedule();
      cause = co_await read_replies();
      ++generation_;
      writer_ = {};
      stream_.close();
      write_failure_.reset();
      const bool was_stable = std::exchange(reconnect_requested_, false) || Clock::now() - since >= stable_after;
      if (was_stable) pause = first_pause;
      if (!std::exchange(timed_out_, false) && was_stable) {
        state_ = State::connecting;
        queue_.fail_sent(cause);
        if (!queue_.empty()) connect_timer_.set(queue_.first_deadline());
        continue;
      }
    }
    mark_down(std::move(cause));
    co_await sleep_for(loop_, std::exchange(pause, std::min(2 * pause, longest_pause)));
  }
}

// Reads replies until the connection ends, and returns the cause.
Task<std::string> Connection::read_replies() {
  Buffer input;
  std::optional<std::string> end;
  while (!end) {
    const Duration read_timeout = queue_.empty() ? ping_when_idle_for : time_until(queue_.first_deadline());
    Io result = co_await stream_.readable(read_timeout);
    // If this process was held up, the timer can win against a reply that came in time.
    if (result == Io::timed_out && queue_.has_sent() && stream_.peek() == Io::ok) {
      result = co_await stream_.readable(timeout_);
    }
    if (result == Io::ok) result = stream_.try_read(input, read_size);
    if (result == Io::ok) {
      end = queue_.receive(input.text());
      input.consume(input.text().size());
    } else if (result == Io::timed_out) {
      end = on_read_timeout();
    } else if (result != Io::would_block) {
      end = stream_.describe(result);
    }
    if (!end && reconnect_requested_ && !queue_.has_sent()) end = "the connection was replaced";
    if (!end) end = write_failure_;
  }
  co_return *end;
}

std::optional<std::string> Connection::on_read_timeout() {
  if (queue_.empty()) {
    if (!reconnect_requested_) enqueue({"PING"}, {});
    return std::nullopt;
  }
  timed_out_ = Clock::now() >= queue_.first_deadline();
  if (timed_out_) return "a call timed out";
  return std::nullopt;
}

Task<> Connection::write_calls() {
  std::string bytes;
  while (state_ == State::up && !reconnect_requested_ && !write_failure_ && queue_.has_unsent()) {
    queue_.take_unsent(bytes);
    const Io result = co_await stream_.write(bytes, {}, forever);
    if (result == Io::ok) continue;
    write_failure_ = stream_.describe(result);
    stream_.restart_read_timeout(Duration{0});
  }
}

}  // namespace sluice::redis
