#include "features/admin/guess_limit.hpp"

#include <algorithm>

namespace sluice::features::admin {
namespace {

constexpr int most_wrong = 20;
constexpr Duration window_length{60'000};

// One subscriber has a whole IPv6 /64.
std::string name_of(const IpAddress& address) {
  return (address.family == IpAddress::Family::v6 ? address.masked(64) : address).text();
}

}  // namespace

Duration GuessLimit::wait_for(const IpAddress& address) {
  const std::lock_guard lock{mutex_};
  const Window* window = windows_.find(name_of(address));
  return window && window->wrong >= most_wrong ? std::max(Duration{0}, time_until(window->ends)) : Duration{0};
}

void GuessLimit::count_wrong(const IpAddress& address) {
  const std::string name = name_of(address);
  const std::lock_guard lock{mutex_};
  if (Window* window = windows_.find(name); window && Clock::now() < window->ends) {
    ++window->wrong;
  } else {
    windows_.store(name, {Clock::now() + window_length, 1}, 0);
  }
}

}  // namespace sluice::features::admin
