#pragma once

#include <list>
#include <map>

#include "features/lua/channel.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/net/idle_pool.hpp"
#include "sluice/pipeline/sql_client.hpp"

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

// A connection that a pool can keep. It is a TCP connection, or else a MySQL session.
struct CosocketConnection final : StreamChannel {
  explicit CosocketConnection(CosocketPool& its_pool);
  CosocketConnection(const CosocketConnection&) = delete;
  ~CosocketConnection() override;

  Stream& stream() const override {
    if (!tcp) throw std::runtime_error{"this is not a TCP socket"};
    return tcp;
  }

  CosocketPool& pool;
  mutable Stream tcp;
  std::unique_ptr<SqlSession> sql;
  std::int64_t reuses = 0;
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
