#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/worker_thread.hpp"

namespace sluice {

// The worker threads, as many as the configuration asks for. Only the main thread may use the pool.
class WorkerPool {
 public:
  WorkerPool(Loop& main_loop, const ServerMetrics& metrics)
      : main_loop_(main_loop), metrics_(metrics), next_look_(main_loop, [this] { retire_spare_workers(); }) {}
  ~WorkerPool();

  // Once this returns, every new request uses this configuration. A surplus worker gets no new connections, and ends
  // when its connections have closed.
  void serve(const std::shared_ptr<const Configuration>& configuration, const Listeners& listeners);
  void drain(Duration timeout, bool is_shutting_down, std::function<void()> on_drained);
  // Whether every worker's loop has run since the previous call.
  bool is_responsive();

 private:
  void stop_accepting();
  void retire_spare_workers();
  void forget(const WorkerThread* finished);

  Loop& main_loop_;
  const ServerMetrics& metrics_;
  std::vector<std::unique_ptr<WorkerThread>> serving_;
  std::vector<std::unique_ptr<WorkerThread>> draining_;
  std::size_t wanted_ = 0;
  Timer next_look_;
  std::function<void()> on_drained_;
};

}  // namespace sluice
