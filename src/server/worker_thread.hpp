#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "net/listener.hpp"
#include "pipeline/configuration.hpp"
#include "sluice/pipeline/server_metrics.hpp"

namespace sluice {

using Listeners = std::vector<std::shared_ptr<Listener>>;

// A thread that serves connections on a loop of its own. Its methods are for the main thread, and return once the
// worker has acted on them.
class WorkerThread {
 public:
  // `on_finished` runs on the worker's thread, as the last thing that it does.
  WorkerThread(const ServerMetrics& metrics, std::function<void(WorkerThread&)> on_finished);
  // Closes whatever is still open, and joins the thread.
  ~WorkerThread();

  void use(const std::shared_ptr<const Configuration>& configuration);
  // Each new connection goes to the worker in `targets` that has the fewest connections.
  void accept_from(const Listeners& listeners, const std::vector<WorkerThread*>& targets);
  // Ends the worker when its last connection has closed, or after the timeout. The worker must no longer be in any
  // worker's `targets`. `health` reports draining only if the whole gateway is shutting down.
  void drain(Duration timeout, bool is_shutting_down);
  // Whether the worker's loop has run since the previous call. This does not wait.
  bool is_responsive();
  bool has_connections() const { return load_ > 0; }

 private:
  class State;

  void run_and_wait(const std::function<void()>& work);
  void run(const ServerMetrics& metrics);

  Loop loop_;
  State* state_ = nullptr;  // The state lives on the worker's stack, so that its own thread builds and destroys it.
  std::atomic<std::size_t> load_{0};
  std::atomic<bool> advanced_{true};
  std::function<void(WorkerThread&)> on_finished_;
  std::thread thread_;
};

}  // namespace sluice
