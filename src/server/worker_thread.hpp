#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "net/listener.hpp"
#include "pipeline/configuration.hpp"
#include "server/server_metrics.hpp"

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
  // Each new connection goes to the one of `team` that has the fewest.
  void accept_from(const Listeners& listeners, const std::vector<WorkerThread*>& team);
  // Finishes when the last connection has closed, or after the timeout. No team may name this worker any longer.
  // Unless the gateway itself is going, `health` does not say that it is draining.
  void drain(Duration timeout, bool gateway_is_going);
  // Whether it has turned its loop since this was last asked. It does not wait.
  bool advances();
  bool has_connections() const { return load_ > 0; }

 private:
  class State;

  void run_and_wait(const std::function<void()>& work);
  void run(const ServerMetrics& metrics);

  Loop loop_;
  State* state_ = nullptr;  // on the worker's stack, so that it is built and destroyed there
  std::atomic<std::size_t> load_{0};
  std::atomic<bool> advanced_{true};
  std::function<void(WorkerThread&)> on_finished_;
  std::thread thread_;
};

}  // namespace sluice
