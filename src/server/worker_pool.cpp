#include "server/worker_pool.hpp"

namespace sluice {
namespace {

// Every worker that watches a listener wakes for each connection, so only a few accept, and dispatch to the rest.
constexpr std::size_t most_accepting_workers = 4;
constexpr Duration time_between_looks{500};

}  // namespace

WorkerPool::~WorkerPool() { stop_accepting(); }

void WorkerPool::serve(const std::shared_ptr<const Configuration>& configuration, const Listeners& listeners) {
  const std::size_t wanted = configuration->process.workers;
  const auto on_finished = [this, &loop = main_loop_](WorkerThread& worker) {
    loop.post([this, finished = &worker] { forget(finished); });
  };
  while (serving_.size() < wanted) serving_.push_back(std::make_unique<WorkerThread>(metrics_, on_finished));

  std::vector<WorkerThread*> targets;
  for (const auto& worker : serving_) {
    worker->use(configuration);
    if (targets.size() < wanted) targets.push_back(worker.get());
  }
  for (std::size_t i = 0; i < serving_.size(); ++i) {
    serving_[i]->accept_from(i < std::min(wanted, most_accepting_workers) ? listeners : Listeners{}, targets);
  }
  wanted_ = wanted;
  retire_spare_workers();
}

void WorkerPool::drain(Duration timeout, bool is_shutting_down, std::function<void()> on_drained) {
  on_drained_ = std::move(on_drained);
  stop_accepting();
  next_look_.cancel();
  for (auto& worker : std::exchange(serving_, {}))
    draining_.emplace_back(std::move(worker))->drain(timeout, is_shutting_down);
}

bool WorkerPool::is_responsive() {
  bool all = true;
  for (const auto& worker : serving_) all = worker->is_responsive() && all;
  return all;
}

void WorkerPool::stop_accepting() {
  for (const auto& worker : serving_) worker->accept_from({}, {});
}

void WorkerPool::retire_spare_workers() {
  for (std::size_t i = serving_.size(); i-- > wanted_;) {
    if (serving_[i]->has_connections()) continue;
    draining_.emplace_back(std::move(serving_[i]))->drain(forever, false);
    serving_.erase(serving_.begin() + static_cast<std::ptrdiff_t>(i));
  }
  if (serving_.size() > wanted_) next_look_.set(time_between_looks);
}

void WorkerPool::forget(const WorkerThread* finished) {
  std::erase_if(draining_, [finished](const auto& worker) { return worker.get() == finished; });
  if (draining_.empty() && on_drained_) on_drained_();
}

}  // namespace sluice
