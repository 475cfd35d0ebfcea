#pragma once

#include <list>
#include <map>

#include "sluice/base/text.hpp"
#include "sluice/net/dialer.hpp"

namespace sluice::features::lua {

class Vm;
struct Link;

// The connections that go by one name.
struct Pool {
  explicit Pool(Vm& its_vm) : vm(its_vm) {}
  ~Pool();

  // The newest idle link, or null.
  std::shared_ptr<Link> take();
  // A timeout of 0 has no end.
  void keep(std::shared_ptr<Link> link, Duration timeout);
  bool is_full() const { return backlog && idle.empty() && open >= *size; }
  void wake_waiter();

  Vm& vm;
  std::optional<std::size_t> size;     // of `idle`; whoever first names one decides
  std::optional<std::size_t> backlog;  // if present, `size` bounds all links, and this many threads may wait for one
  std::size_t open = 0;
  std::list<std::uint64_t> waiters;
  std::list<std::shared_ptr<Link>> idle;
};

// One connection. Whatever waits on it shares it, so a script may close its socket at any time.
struct Link {
  explicit Link(Pool& its_pool);
  Link(const Link&) = delete;
  ~Link();

  Pool& pool;
  Stream stream;
  Buffer input;
  std::int64_t reuses = 0;
  bool can_read = true;
  bool can_write = true;
  std::optional<Timer> idle_timer;
};

// One state's pools. It must outlast their links.
class SocketPools {
 public:
  explicit SocketPools(Vm& vm) : vm_(vm) {}

  // Valid while it has a link or a waiter, or else until the next call.
  Pool& named(std::string_view name);
  std::shared_ptr<Dialer> dialer(const HostPort& server, const Resolver& resolver);

 private:
  Vm& vm_;
  StringMap<Pool> pools_;
  std::size_t sweep_at_ = 0;
  std::map<std::pair<HostPort, Resolver>, std::shared_ptr<Dialer>> dialers_;
};

}  // namespace sluice::features::lua
