#include "features/lua/cosocket_pool.hpp"

#include "features/lua/vm.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t max_unused_pools = 1024;
constexpr std::size_t max_dialers = 1024;
constexpr std::size_t largest_idle_buffer = 16 * 1024;

// An idle connection becomes readable only if the server closes it or sends unexpected data, so it is then dropped.
void watch(CosocketConnection& connection) {
  connection.tcp.watch([&connection] {
    connection.tcp.peek() == Io::would_block ? watch(connection) : connection.pool.idle.close(connection);
  });
}

}  // namespace

CosocketConnection::CosocketConnection(CosocketPool& its_pool) : pool(its_pool) { ++pool.open; }

CosocketConnection::~CosocketConnection() {
  --pool.open;
  pool.wake_waiter();
}

CosocketPool::CosocketPool(Vm& its_vm) : vm(its_vm), idle(its_vm.loop()) {}

// Connections use the pool in their destructors, so they are closed while all its members are alive.
CosocketPool::~CosocketPool() { idle.clear(); }

std::shared_ptr<CosocketConnection> CosocketPool::take() {
  std::shared_ptr<CosocketConnection> connection = idle.take();
  while (connection && connection->sql && !connection->sql->is_alive()) connection = idle.take();
  if (!connection) return nullptr;
  if (connection->tcp) connection->tcp.stop_watching();
  ++connection->reuses;
  return connection;
}

void CosocketPool::keep(std::shared_ptr<CosocketConnection> connection, Duration timeout) {
  connection->input().reset(largest_idle_buffer);
  if (connection->tcp) watch(*connection);
  idle.put(std::move(connection), timeout.count() > 0 ? timeout : forever, *size);
  wake_waiter();
}

void CosocketPool::wake_waiter() {
  if (!waiters.empty() && !is_full()) vm.wake(waiters.front());
}

CosocketPool& CosocketPools::named(std::string_view name) {
  if (const auto known = pools_.find(name); known != pools_.end()) return known->second;
  if (pools_.size() >= sweep_at_) {
    std::erase_if(pools_, [](const auto& entry) { return entry.second.open == 0 && entry.second.waiters.empty(); });
    sweep_at_ = 2 * pools_.size() + max_unused_pools;
  }
  return pools_.try_emplace(std::string{name}, vm_).first->second;
}

std::shared_ptr<Dialer> CosocketPools::dialer(const HostPort& server, const Resolver& resolver) {
  if (dialers_.size() == max_dialers) dialers_.clear();
  std::shared_ptr<Dialer>& dialer = dialers_[{server, resolver}];
  if (!dialer) dialer = std::make_shared<Dialer>(vm_.loop(), server, resolver);
  return dialer;
}

}  // namespace sluice::features::lua
