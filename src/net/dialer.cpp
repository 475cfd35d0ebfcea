#include "sluice/net/dialer.hpp"

#include <algorithm>

#include "net/socket_address.hpp"
#include "sluice/net/deadline.hpp"

namespace sluice {
namespace {

constexpr Duration failure_lifetime{1000};
constexpr Duration longest_wait_with_old_answer{100};

}  // namespace

// A name's addresses. The old addresses stay in use during a lookup, and after a lookup that gets no answer.
class Dialer::Addresses {
 public:
  Addresses(Loop& loop, const HostPort& server, Resolver resolver)
      : loop_(loop), server_(server), resolver_(std::move(resolver)), wake_(loop, [this] {
          for (Completion<bool>& waiter : std::exchange(waiters_, {})) waiter.complete(true);
        }) {
    if (const std::optional<Endpoint> literal = server_.endpoint()) {
      known_.push_back(*literal);
      expires_at_ = Instant::max();
    }
  }

  const std::vector<Endpoint>& known() const { return known_; }
  const std::string& failure() const { return failure_; }
  bool is_literal() const { return expires_at_ == Instant::max(); }

  // After a long idle time the old answer is outdated, so a caller waits briefly for the new answer.
  bool is_outdated() const { return !is_literal() && Clock::now() - expires_at_ >= expires_at_ - answered_at_; }

  void refresh_if_expired() {
    if (!lookup_.running() && Clock::now() >= expires_at_) lookup_ = refresh();
  }

  // Call this when none of the addresses answers, which may mean that the name has moved.
  void expire_soon() {
    if (!is_literal()) expires_at_ = std::min(expires_at_, answered_at_ + failure_lifetime);
  }

  // Returns false if the deadline passes first.
  Task<bool> look_up(Instant deadline) {
    refresh_if_expired();
    if ((!known_.empty() && !is_outdated()) || !lookup_.running()) co_return true;
    if (!known_.empty()) deadline = std::min(deadline, Clock::now() + longest_wait_with_old_answer);
    Pending<bool> answered;
    waiters_.emplace_back(answered);
    const std::optional<bool> is_in_time = co_await with_deadline(loop_, answered, deadline);
    co_return is_in_time || !known_.empty();
  }

 private:
  Task<> refresh() {
    const Task<Resolved> lookup = resolve(loop_, server_.host, resolver_);
    const Resolved resolved = co_await lookup;
    answered_at_ = Clock::now();
    expires_at_ = answered_at_ + (resolved.addresses.empty() ? failure_lifetime : resolved.time_to_live);
    if (resolved.addresses.empty()) {
      failure_ = "the name could not be resolved: " + resolved.failure;
      if (resolved.is_denied) known_.clear();
    } else {
      known_.clear();
      for (const IpAddress& address : resolved.addresses) known_.push_back({address, server_.port});
    }
    // A timer wakes the waiters, because one of them may destroy this task.
    wake_.set(Duration{0});
  }

  Loop& loop_;
  const HostPort& server_;
  Resolver resolver_;
  std::vector<Endpoint> known_;
  std::string failure_;
  std::vector<Completion<bool>> waiters_;
  Instant answered_at_;
  Instant expires_at_;
  Timer wake_;
  Task<> lookup_;
};

Dialer::Dialer(Loop& loop, HostPort server, Resolver resolver)
    : loop_(loop),
      server_(std::move(server)),
      addresses_(std::make_unique<Addresses>(loop, server_, std::move(resolver))) {}

Dialer::~Dialer() = default;

Task<Dialed> Dialer::dial(Duration timeout, const LocalAddress* from) {
  const Instant deadline = Clock::now() + timeout;
  const bool in_time = co_await addresses_->look_up(deadline);
  const std::vector<Endpoint> endpoints = addresses_->known();
  Dialed dialed;
  dialed.timed_out = !in_time;
  dialed.failure = in_time ? addresses_->failure() : "the name was not resolved in time";
  const std::size_t first = turn_++;
  for (std::size_t tried = 0; tried < endpoints.size(); ++tried) {
    if (std::exchange(dialed.has_endpoint, true)) dialed.failed_before.push_back(dialed.endpoint);
    dialed.endpoint = endpoints[(first + tried) % endpoints.size()];
    // Each address gets a share of the remaining time, so that an unresponsive address cannot use all of it.
    const Duration share = time_until(deadline) / static_cast<int>(endpoints.size() - tried);
    const Io result = co_await dialed.stream.connect(loop_, dialed.endpoint, share, from);
    dialed.timed_out = result == Io::timed_out;
    if (result == Io::ok) break;
    dialed.is_local_failure = !dialed.stream && is_out_of_sockets(errno);
    dialed.failure = dialed.stream.describe(result);
    dialed.stream.close();
  }
  if (!dialed.stream) addresses_->expire_soon();
  co_return std::move(dialed);
}

bool Dialer::resolves_to(const Endpoint& endpoint) {
  if (addresses_->is_literal()) return true;
  addresses_->refresh_if_expired();
  return !addresses_->is_outdated() && std::ranges::count(addresses_->known(), endpoint) > 0;
}

}  // namespace sluice
