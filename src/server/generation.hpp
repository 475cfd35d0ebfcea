#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "pipeline/configuration.hpp"
#include "sluice/base/task_group.hpp"

namespace sluice {

// One configuration on one worker, with that worker's own objects for it.
class Generation final : public Worker {
 public:
  // Keeps a generation in use. It never leaves the worker's thread, so counting needs no atomic operation.
  class Pin {
   public:
    Pin() = default;
    explicit Pin(Generation& generation) : generation_(&generation) { ++generation_->pins_; }
    Pin(Pin&& other) noexcept : generation_(std::exchange(other.generation_, nullptr)) {}
    Pin& operator=(Pin&& other) noexcept {
      std::swap(generation_, other.generation_);
      return *this;
    }
    ~Pin() {
      if (generation_ && --generation_->pins_ <= generation_->tunnels_) generation_->on_unpinned_.schedule();
    }

    Generation& operator*() const { return *generation_; }

   private:
    Generation* generation_ = nullptr;
  };

  // The worker's objects by key, so that a reload finds those that it can carry over.
  using KnownObjects = StringMap<std::weak_ptr<void>>;

  Generation(std::shared_ptr<const Configuration> configuration, Loop& loop, const bool& draining, KnownObjects& known,
             Deferred& on_unpinned);
  ~Generation() override;

  const Configuration& configuration() const { return *configuration_; }
  bool pinned() const { return pins_ > 0; }
  // Frees what the requests that are left have no use for. Call it only after a reload has replaced this generation.
  void shrink();

  Loop& loop() override { return loop_; }
  bool draining() const override { return draining_; }
  void spawn(Task<> task) override;
  std::size_t spawned_tasks() const override { return spawned_.size(); }
  void count_tunnel(int change) override;
  void when_only_tunnels_remain(const std::function<void()>& release) override { releases_.push_back(release); }

 private:
  const std::shared_ptr<void>& object(std::size_t slot) override;

  std::shared_ptr<const Configuration> configuration_;
  Loop& loop_;
  const bool& draining_;
  KnownObjects& known_;
  Deferred& on_unpinned_;
  std::vector<std::function<void()>> releases_;
  std::vector<std::shared_ptr<void>> objects_;
  int pins_ = 0;
  int tunnels_ = 0;
  TaskGroup spawned_;
};

}  // namespace sluice
