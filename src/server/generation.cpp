#include "server/generation.hpp"

namespace sluice {
namespace {

Task<> run_pinned(Generation& generation, Task<> task) {
  const Generation::Pin pin{generation};
  // The task is moved to a local, so that it is destroyed while the generation is still pinned.
  const Task<> pinned = std::move(task);
  co_await pinned;
}

}  // namespace

Generation::Generation(std::shared_ptr<const Configuration> configuration, Loop& loop, const bool& draining,
                       KnownObjects& known, Deferred& on_unpinned)
    : configuration_(std::move(configuration)),
      loop_(loop),
      draining_(draining),
      known_(known),
      on_unpinned_(on_unpinned),
      objects_(configuration_->per_worker.size()) {
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  for (std::size_t slot = 0; slot < objects_.size(); ++slot) Generation::object(slot);
}

// Later objects may use earlier ones.
Generation::~Generation() {
  spawned_.cancel();
  while (!objects_.empty()) objects_.pop_back();
}

void Generation::spawn(Task<> task) { spawned_.spawn(run_pinned(*this, std::move(task))); }

void Generation::count_tunnel(int change) {
  if ((tunnels_ += change) == pins_) on_unpinned_.schedule();
}

void Generation::shrink() {
  if (pins_ > tunnels_) return;
  for (const std::function<void()>& release : releases_) release();
}

const std::shared_ptr<void>& Generation::object(std::size_t slot) {
  std::shared_ptr<void>& object = objects_[slot];
  if (object) return object;
  const Configuration::PerWorkerSlot& recipe = configuration_->per_worker[slot];
  object = known_[recipe.key].lock();
  if (!object) known_[recipe.key] = object = recipe.make(*this);
  return object;
}

}  // namespace sluice
