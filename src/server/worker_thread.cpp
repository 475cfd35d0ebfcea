#include "server/worker_thread.hpp"

#include <pthread.h>

#include <algorithm>
#include <future>
#include <list>
#include <map>

#include "server/client_connections.hpp"

namespace sluice {
namespace {

constexpr Duration time_for_detached_tasks{3000};

}  // namespace

class WorkerThread::State {
 public:
  State(WorkerThread& thread, const ServerMetrics& metrics)
      : thread_(thread),
        retire_(thread.loop_, [this] { retire_unused_generations(); }),
        drain_deadline_(thread.loop_, [this] { thread_.loop_.stop(); }),
        connections_(thread.loop_, metrics, [this](std::size_t count) { on_closed(count); }) {}

  void use(const std::shared_ptr<const Configuration>& configuration) {
    connections_.move_to(
        generations_.emplace_back(configuration, thread_.loop_, is_shutting_down_, known_objects_, retire_));
    retire_.schedule();
  }

  void accept_from(const Listeners& listeners, const std::vector<WorkerThread*>& targets) {
    // Closing a listener resets the connections in its backlog, so they are taken first.
    for (auto& [listener, acceptor] : acceptors_) {
      if (std::ranges::count(listeners, listener) == 0) acceptor.accept_waiting();
    }
    std::erase_if(acceptors_, [&](const auto& entry) { return std::ranges::count(listeners, entry.first) == 0; });
    targets_ = targets;
    for (const auto& listener : listeners) {
      const auto on_connection = [this, local = listener->endpoint()](Descriptor socket, const Endpoint& remote) {
        dispatch(std::move(socket), remote, local);
      };
      acceptors_.try_emplace(listener, thread_.loop_, listener, on_connection);
    }
  }

  void drain(Duration timeout, bool is_shutting_down) {
    draining_ = true;
    is_shutting_down_ = is_shutting_down;
    drain_deadline_.set(timeout);
    connections_.drain();
    on_closed(0);
  }

 private:
  void dispatch(Descriptor socket, const Endpoint& remote, const Endpoint& local) {
    WorkerThread* chosen = &thread_;
    for (WorkerThread* other : targets_) {
      if (other->load_ < chosen->load_) chosen = other;
    }
    ++chosen->load_;
    if (chosen == &thread_) return connections_.add(std::move(socket), remote, local, generations_.back());
    chosen->loop_.post([chosen, remote, local, passed = std::make_shared<Descriptor>(std::move(socket))] {
      if (!chosen->state_) return;
      State& state = *chosen->state_;
      state.connections_.add(std::move(*passed), remote, local, state.generations_.back());
    });
  }

  void on_closed(std::size_t count) {
    thread_.load_ -= count;
    if (draining_ && connections_.empty()) thread_.loop_.stop();
  }

  void retire_unused_generations() {
    const Generation* current = &generations_.back();
    generations_.remove_if([current](const Generation& old) { return &old != current && !old.pinned(); });
    for (Generation& old : generations_) {
      if (&old != current) old.shrink();
    }
  }

  WorkerThread& thread_;
  bool draining_ = false;
  bool is_shutting_down_ = false;
  Deferred retire_;
  Timer drain_deadline_;
  Generation::KnownObjects known_objects_;
  std::list<Generation> generations_;  // The current generation is last.
  ClientConnections connections_;
  std::vector<WorkerThread*> targets_;
  std::map<std::shared_ptr<Listener>, Acceptor> acceptors_;
};

WorkerThread::WorkerThread(const ServerMetrics& metrics, std::function<void(WorkerThread&)> on_finished)
    : on_finished_(std::move(on_finished)), thread_([this, &metrics] { run(metrics); }) {}

WorkerThread::~WorkerThread() {
  loop_.stop();
  thread_.join();
}

void WorkerThread::run(const ServerMetrics& metrics) {
  ::pthread_setname_np(::pthread_self(), "sluice-worker");
  {
    State state{*this, metrics};
    state_ = &state;
    for (bool stopped = false; !stopped;) {
      try {
        loop_.run();
        stopped = true;
      } catch (const std::exception& exception) {
        log(Level::alert, "a worker caught an exception: {}", exception.what());
      }
    }
    state_ = nullptr;
  }
  loop_.finish(time_for_detached_tasks);
  on_finished_(*this);
}

void WorkerThread::run_and_wait(const std::function<void()>& work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(work);
  std::future<void> done = task->get_future();
  loop_.post([task] { (*task)(); });
  done.get();
}

void WorkerThread::use(const std::shared_ptr<const Configuration>& configuration) {
  run_and_wait([&] { state_->use(configuration); });
}

void WorkerThread::accept_from(const Listeners& listeners, const std::vector<WorkerThread*>& targets) {
  run_and_wait([&] { state_->accept_from(listeners, targets); });
}

void WorkerThread::drain(Duration timeout, bool is_shutting_down) {
  run_and_wait([&] { state_->drain(timeout, is_shutting_down); });
}

bool WorkerThread::is_responsive() {
  if (!advanced_.exchange(false)) return false;
  loop_.post([this] { advanced_ = true; });
  return true;
}

}  // namespace sluice
