#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "sluice/net/loop.hpp"

namespace sluice {

// Names an object of which each worker has its own. See Loader::per_worker().
template <class T>
struct PerWorker {
  std::size_t slot = 0;
};

// One worker thread, as seen from one configuration.
class Worker {
 public:
  virtual ~Worker() = default;

  virtual Loop& loop() = 0;
  virtual bool draining() const = 0;
  // Keeps the task, and with it this configuration, until it ends. Shutdown cancels it.
  virtual void spawn(Task<> task) = 0;
  virtual std::size_t spawned_tasks() const = 0;

  // A request counts itself while it only relays bytes, as a proxied WebSocket does.
  virtual void count_tunnel(int /*change*/) {}
  // After a reload has replaced this configuration, `release` runs whenever nothing but tunnels still uses it.
  virtual void when_only_tunnels_remain(const std::function<void()>& /*release*/) {}

  template <class T>
  T& get(PerWorker<T> handle) {
    return *static_cast<T*>(object(handle.slot).get());
  }
  // Returns shared ownership, so that one per-worker object can keep another. Either may outlive the configuration.
  template <class T>
  std::shared_ptr<T> share(PerWorker<T> handle) {
    return std::static_pointer_cast<T>(object(handle.slot));
  }

 private:
  virtual const std::shared_ptr<void>& object(std::size_t slot) = 0;
};

}  // namespace sluice
