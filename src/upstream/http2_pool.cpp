#include "upstream/http2_pool.hpp"

namespace sluice::upstream {
namespace {

// The waiters must not run inside a destructor.
Task<> wake_later(Loop& loop, std::vector<Completion<std::optional<Failure>>> waiters, std::optional<Failure> failure) {
  co_await sleep_for(loop, Duration{0});
  for (Completion<std::optional<Failure>>& waiter : waiters) waiter.complete(failure);
}

}  // namespace

Http2Pool::Opening::Opening(Http2Pool& pool, std::size_t server, std::string_view tls_identity)
    : pool_(pool), server_(server), tls_identity_(tls_identity) {
  pool_.openings_.push_back(this);
}

Http2Pool::Opening::~Opening() {
  std::erase(pool_.openings_, this);
  if (!waiters_.empty()) pool_.loop_.detach(wake_later(pool_.loop_, std::move(waiters_), std::move(failure)));
}

bool Http2Pool::wait_for_opening(std::size_t server, std::string_view tls_identity,
                                 Pending<std::optional<Failure>>& result) {
  for (Opening* opening : openings_) {
    if (opening->server_ != server || opening->tls_identity_ != tls_identity) continue;
    opening->waiters_.emplace_back(result);
    return true;
  }
  return false;
}

}  // namespace sluice::upstream
