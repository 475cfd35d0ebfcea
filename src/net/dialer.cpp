#include "sluice/net/dialer.hpp"

#include <algorithm>

#include <boost/asio/ip/tcp.hpp>

#include "net/loop_impl.hpp"
#include "net/socket_address.hpp"

namespace sluice {
namespace {

constexpr Duration answer_lifetime{5000};
constexpr Duration failure_lifetime{1000};
constexpr Duration longest_wait_with_old_answer{100};

}  // namespace

// A name's addresses. The old ones stay in use while a lookup runs, and after one fails.
class Dialer::Addresses : public std::enable_shared_from_this<Addresses> {
 public:
  Addresses(Loop& loop, HostPort server) : loop_(loop), server_(std::move(server)) {
    if (const std::optional<Endpoint> literal = server_.endpoint()) {
      known_.push_back(*literal);
      refresh_at_ = Instant::max();
    }
  }

  const std::vector<Endpoint>& known() const { return known_; }
  const std::string& failure() const { return failure_; }

  bool is_literal() const { return refresh_at_ == Instant::max(); }

  void refresh_if_due() {
    if (!looking_ && Clock::now() >= refresh_at_) start();
  }

  // None of them answers, so the name may have moved.
  void doubt() {
    if (!is_literal()) refresh_at_ = std::min(refresh_at_, answered_at_ + failure_lifetime);
  }

  // False if the deadline passes first.
  Task<bool> look_up(Instant deadline) {
    // After a quiet spell, what is remembered is too old to use while the answer is on its way.
    const bool outdated = !is_literal() && Clock::now() >= answered_at_ + 2 * answer_lifetime;
    refresh_if_due();
    if ((!known_.empty() && !outdated) || !looking_) co_return true;
    if (!known_.empty()) deadline = std::min(deadline, Clock::now() + longest_wait_with_old_answer);
    Pending<bool> answered;
    const auto completion = std::make_shared<Completion<bool>>(answered);
    waiters_.push_back(completion);
    Timer timer{loop_, [waiter = completion.get()] { waiter->complete(false); }};
    timer.set(deadline);
    const bool in_time = co_await answered;
    co_return in_time || !known_.empty();
  }

 private:
  using Resolver = asio::ip::basic_resolver<asio::ip::tcp, Executor>;

  void start() {
    looking_ = true;
    auto resolver = std::make_shared<Resolver>(loop_.impl().context.get_executor());
    resolver->async_resolve(
        server_.host, std::to_string(server_.port), Resolver::numeric_service,
        [self = shared_from_this(), resolver](const boost::system::error_code& error,
                                              const Resolver::results_type& results) { self->finish(error, results); });
  }

  void finish(const boost::system::error_code& error, const Resolver::results_type& results) {
    looking_ = false;
    answered_at_ = Clock::now();
    refresh_at_ = answered_at_ + (error ? failure_lifetime : answer_lifetime);
    if (error) {
      failure_ = "the name could not be resolved: " + error.message();
    } else {
      known_.clear();
      for (const auto& result : results) known_.push_back(endpoint_of(result.endpoint().data()));
    }
    for (const auto& waiter : std::exchange(waiters_, {})) waiter->complete(true);
  }

  Loop& loop_;
  HostPort server_;
  std::vector<Endpoint> known_;
  std::string failure_;
  std::vector<std::shared_ptr<Completion<bool>>> waiters_;
  Instant answered_at_;
  Instant refresh_at_;
  bool looking_ = false;
};

Dialer::Dialer(Loop& loop, HostPort server)
    : loop_(loop), server_(std::move(server)), addresses_(std::make_shared<Addresses>(loop, server_)) {}

Dialer::~Dialer() = default;

Task<Dialed> Dialer::dial(Duration timeout) {
  const Instant deadline = Clock::now() + timeout;
  const bool in_time = co_await addresses_->look_up(deadline);
  const std::vector<Endpoint> endpoints = addresses_->known();
  Dialed dialed;
  dialed.timed_out = !in_time;
  dialed.failure = in_time ? addresses_->failure() : "the name was not resolved in time";
  const std::size_t first = turn_++;
  for (std::size_t tried = 0; tried < endpoints.size(); ++tried) {
    dialed.endpoint = endpoints[(first + tried) % endpoints.size()];
    // Each address gets its share of what is left, so a silent one does not use it all.
    const auto untried = static_cast<int>(endpoints.size() - tried);
    const Duration share = std::chrono::ceil<Duration>(deadline - Clock::now()) / untried;
    const Io result = co_await dialed.stream.connect(loop_, dialed.endpoint, share);
    dialed.timed_out = result == Io::timed_out;
    if (result == Io::ok) break;
    dialed.is_own_fault = !dialed.stream && is_out_of_sockets(errno);
    dialed.failure = dialed.stream.describe(result);
    dialed.stream.close();
  }
  if (!dialed.stream) addresses_->doubt();
  co_return std::move(dialed);
}

bool Dialer::leads_to(const Endpoint& endpoint) {
  if (addresses_->is_literal()) return true;
  addresses_->refresh_if_due();
  return std::ranges::count(addresses_->known(), endpoint) > 0;
}

}  // namespace sluice
