#include "sluice/dialer.hpp"

#include <algorithm>

#include <boost/asio/ip/tcp.hpp>

#include "net/loop_impl.hpp"
#include "net/socket_address.hpp"

namespace sluice {
namespace {

constexpr Duration answer_lifetime{10'000};
constexpr Duration failure_lifetime{1000};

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

  // False if the deadline passes first.
  Task<bool> look_up(Instant deadline) {
    if (!looking_ && Clock::now() >= refresh_at_) start();
    if (!known_.empty() || !looking_) co_return true;
    Pending<bool> answered;
    const auto completion = std::make_shared<Completion<bool>>(answered);
    waiters_.push_back(completion);
    Timer timer{loop_, [waiter = completion.get()] { waiter->complete(false); }};
    timer.set(deadline);
    const bool in_time = co_await answered;
    co_return in_time;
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
    refresh_at_ = Clock::now() + (error ? failure_lifetime : answer_lifetime);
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
    dialed.failure = dialed.stream.describe(result);
    dialed.stream.close();
  }
  co_return std::move(dialed);
}

}  // namespace sluice
