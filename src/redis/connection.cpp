#include "redis/link.hpp"

#include <algorithm>

namespace sluice::redis {
namespace {

constexpr Duration ping_when_idle_for{2000};
constexpr Duration first_pause{20};
constexpr Duration longest_pause{500};
constexpr Duration pause_when_busy{100};
// A connection that lasted this long and then closed says nothing against the server.
constexpr Duration proven_after{1000};
constexpr std::size_t read_room = 32 * 1024;

bool asks_for_a_pause(const RedisResult& result) {
  return !result.ok() && (result.is_error("LOADING") || result.is_error("CLUSTERDOWN") ||
                          result.is_error("MASTERDOWN") || result.is_error("BUSY"));
}

}  // namespace

Link::Link(Loop& loop, Duration timeout, Open open, OutageLog::Witness witness)
    : loop_(loop),
      timeout_(timeout),
      open_(std::move(open)),
      witness_(std::move(witness)),
      flush_(loop,
             [this] {
               if (!writer_.running()) writer_ = write_calls();
             }),
      waited_too_long_(loop, [this] { go_down("no connection was made in time"); }),
      keeper_(keep_connected()) {}

bool Link::available() const { return state_ != State::down && (!busy_until_ || Clock::now() >= *busy_until_); }

Task<RedisResult> Link::call(const RedisWords& command, bool asking) {
  if (!available()) co_return RedisResult{RedisResult::Outcome::not_sent, failure_};
  if (queue_.full()) co_return RedisResult{RedisResult::Outcome::not_sent, "too many calls are waiting"};
  busy_until_.reset();
  if (asking) enqueue({"ASKING"}, {});
  Pending<RedisResult> reply;
  enqueue(command, Completion<RedisResult>{reply});
  RedisResult result = co_await reply;
  if (asks_for_a_pause(result)) {
    busy_until_ = Clock::now() + pause_when_busy;
    failure_ = result.failure();
  }
  co_return result;
}

void Link::enqueue(const RedisWords& command, Completion<RedisResult> caller) {
  const bool is_first = queue_.empty();
  queue_.add(command, std::move(caller), Clock::now() + timeout_);
  if (state_ != State::up) return waited_too_long_.set(queue_.first_deadline());
  if (is_first && !retiring_) stream_.restart_read_timeout(timeout_);
  flush_.schedule();
}

void Link::reconnect() {
  if (state_ != State::up || std::exchange(retiring_, true)) return;
  if (!queue_.has_sent()) stream_.restart_read_timeout(Duration{0});
}

void Link::go_down(std::string cause) {
  state_ = State::down;
  failure_ = std::move(cause);
  waited_too_long_.cancel();
  witness_.saw_failure(failure_);
  queue_.fail_all(failure_);
}

Task<> Link::keep_connected() {
  Duration pause = first_pause;
  while (true) {
    Opened opened = co_await open_();
    std::string cause = std::move(opened.failure);
    if (opened.stream) {
      const Instant since = Clock::now();
      stream_ = std::move(opened.stream);
      state_ = State::up;
      waited_too_long_.cancel();
      witness_.saw_success();
      flush_.schedule();
      cause = co_await read_replies();
      ++connection_;
      writer_ = {};
      stream_.close();
      write_failure_.reset();
      const bool proven = std::exchange(retiring_, false) || Clock::now() - since >= proven_after;
      if (proven) pause = first_pause;
      if (!std::exchange(timed_out_, false) && proven) {
        state_ = State::connecting;
        queue_.fail_sent(cause);
        if (!queue_.empty()) waited_too_long_.set(queue_.first_deadline());
        continue;
      }
    }
    go_down(std::move(cause));
    co_await sleep_for(loop_, std::exchange(pause, std::min(2 * pause, longest_pause)));
  }
}

// Returns why it stopped.
Task<std::string> Link::read_replies() {
  Buffer input;
  std::optional<std::string> end;
  while (!end) {
    const Duration patience =
        queue_.empty() ? ping_when_idle_for : std::chrono::ceil<Duration>(queue_.first_deadline() - Clock::now());
    Io result = co_await stream_.readable(patience);
    // If this process was held up, the timer can win against a reply that came in time.
    if (result == Io::timed_out && queue_.has_sent() && stream_.peek() == Io::ok) {
      result = co_await stream_.readable(timeout_);
    }
    if (result == Io::ok) result = stream_.try_read(input, read_room);
    if (result == Io::ok) {
      end = queue_.receive(input.text());
      input.consume(input.text().size());
    } else if (result == Io::timed_out) {
      end = on_silence();
    } else if (result != Io::would_block) {
      end = stream_.describe(result);
    }
    if (!end && retiring_ && !queue_.has_sent()) end = "the connection was replaced";
    if (!end) end = write_failure_;
  }
  co_return *end;
}

std::optional<std::string> Link::on_silence() {
  if (queue_.empty()) {
    if (!retiring_) enqueue({"PING"}, {});
    return std::nullopt;
  }
  timed_out_ = Clock::now() >= queue_.first_deadline();
  if (timed_out_) return "a call timed out";
  return std::nullopt;
}

Task<> Link::write_calls() {
  std::string bytes;
  while (state_ == State::up && !retiring_ && !write_failure_ && queue_.has_unsent()) {
    queue_.take_unsent(bytes);
    const Io result = co_await stream_.write(bytes, {}, forever);
    if (result == Io::ok) continue;
    write_failure_ = stream_.describe(result);
    stream_.restart_read_timeout(Duration{0});
  }
}

}  // namespace sluice::redis
