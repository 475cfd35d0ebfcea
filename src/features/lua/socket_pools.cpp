#include "features/lua/socket_pools.hpp"

#include "features/lua/vm.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_unused_pools = 1024;
constexpr std::size_t most_dialers = 1024;
constexpr std::size_t largest_idle_buffer = 16 * 1024;

void drop(const Link& link) {
  link.pool.idle.remove_if([&link](const std::shared_ptr<Link>& other) { return other.get() == &link; });
}

// An idle link has something to read only if the server is closing it, or is out of step.
void watch(Link& link) {
  link.stream.watch([&link] { link.stream.peek() == Io::would_block ? watch(link) : drop(link); });
}

}  // namespace

Link::Link(Pool& its_pool) : pool(its_pool) { ++pool.open; }

Link::~Link() {
  --pool.open;
  pool.wake_waiter();
}

Pool::~Pool() { idle.clear(); }

std::shared_ptr<Link> Pool::take() {
  if (idle.empty()) return nullptr;
  std::shared_ptr<Link> link = std::move(idle.back());
  idle.pop_back();
  link->stream.stop_watching();
  link->idle_timer->cancel();
  ++link->reuses;
  return link;
}

void Pool::keep(std::shared_ptr<Link> link, Duration timeout) {
  link->input.reset(largest_idle_buffer);
  if (!link->idle_timer) link->idle_timer.emplace(vm.loop(), [&kept = *link] { drop(kept); });
  if (timeout.count() > 0) link->idle_timer->set(timeout);
  watch(*link);
  idle.push_back(std::move(link));
  if (idle.size() > size) idle.pop_front();
  wake_waiter();
}

void Pool::wake_waiter() {
  if (!waiters.empty() && !is_full()) vm.wake(waiters.front());
}

Pool& SocketPools::named(std::string_view name) {
  if (const auto known = pools_.find(name); known != pools_.end()) return known->second;
  if (pools_.size() >= sweep_at_) {
    std::erase_if(pools_, [](const auto& entry) { return entry.second.open == 0 && entry.second.waiters.empty(); });
    sweep_at_ = 2 * pools_.size() + most_unused_pools;
  }
  return pools_.try_emplace(std::string{name}, vm_).first->second;
}

std::shared_ptr<Dialer> SocketPools::dialer(const HostPort& server, const Resolver& resolver) {
  if (dialers_.size() == most_dialers) dialers_.clear();
  std::shared_ptr<Dialer>& dialer = dialers_[{server, resolver}];
  if (!dialer) dialer = std::make_shared<Dialer>(vm_.loop(), server, resolver);
  return dialer;
}

}  // namespace sluice::features::lua
