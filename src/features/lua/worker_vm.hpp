#pragma once

#include "features/lua/main_config.hpp"

namespace sluice::features::lua {

class Vm;

// Holds a worker's Lua VM for as long as the worker uses the configuration.
struct WorkerVm {
  ~WorkerVm();
  std::shared_ptr<Vm> vm;
};

// The VMs that were initialized when the configuration started, and that no worker has taken yet.
struct PreparedVms {
  std::mutex mutex;
  std::deque<std::shared_ptr<Vm>> ready;
  int taken = 0;
};

// A worker's newest VM, which is tracked across reloads.
using NewestVm = std::weak_ptr<Vm>;

// Gives the worker a prepared VM, expires the timers of its previous VM, and runs init_worker_by_lua.
std::shared_ptr<WorkerVm> attach_worker_vm(Worker& worker, PreparedVms& prepared,
                                           const std::shared_ptr<const MainConfig>& config, NewestVm& newest);

}  // namespace sluice::features::lua
