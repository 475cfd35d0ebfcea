#pragma once

#include <list>
#include <map>

#include "sluice/base/text.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/net/idle_pool.hpp"

namespace sluice::features::lua {

class Vm;
struct CosocketConnection;

// The cosocket connections that share one pool name.
struct CosocketPool {
  explicit CosocketPool(Vm& its_vm);
  ~CosocketPool();

  // Returns the newest idle connection, or null.
  std::shared_ptr<CosocketConnection> take();
  // Keeps a connection for reuse. A timeout of 0 never expires.
  void keep(std::shared_ptr<CosocketConnection> connection, Duration timeout);
  bool is_full() const { return backlog && idle.empty() && open >= *size; }
  void wake_waiter();

  Vm& vm;
  // This limits the idle connections. The first call that gives a size sets it.
  std::optional<std::size_t> size;
  // With a backlog, `size` limits all connections, and this many threads may wait for one.
  std::optional<std::size_t> backlog;
  std::size_t open = 0;
  std::list<std::uint64_t> waiters;
  IdlePool<std::shared_ptr<CosocketConnection>> idle;
};

// The connection behind a cosocket. Pending operations share ownership of it, so a script may close the cosocket at any
// time.
struct CosocketConnection {
  explicit CosocketConnection(CosocketPool& its_pool);
  CosocketConnection(const CosocketConnection&) = delete;
  ~CosocketConnection();

  CosocketPool& pool;
  Stream stream;
  Buffer input;
  std::int64_t reuses = 0;
  bool can_read = true;
  bool can_write = true;
};

// The cosocket pools of one VM. This object must outlive their connections.
class CosocketPools {
 public:
  explicit CosocketPools(Vm& vm) : vm_(vm) {}

  // The pool stays valid while it has a connection or a waiter, and otherwise until the next call.
  CosocketPool& named(std::string_view name);
  std::shared_ptr<Dialer> dialer(const HostPort& server, const Resolver& resolver);

 private:
  Vm& vm_;
  StringMap<CosocketPool> pools_;
  std::size_t sweep_at_ = 0;
  std::map<std::pair<HostPort, Resolver>, std::shared_ptr<Dialer>> dialers_;
};

}  // namespace sluice::features::lua
