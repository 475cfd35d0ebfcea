#include "features/lua/worker_vm.hpp"

#include <unistd.h>

#include "features/lua/timers.hpp"
#include "features/lua/vm.hpp"

namespace sluice::features::lua {

void WorkerVm::release() {
  if (!vm_) return;
  vm_->timers().expire_prematurely();
  vm_->runs_exit_script = true;
  Vm::retire(std::move(vm_));
}

void WorkerVm::release_if_unneeded() {
  if (!vm_ || (vm_->config().has_log_script &&
               std::any_of(users_.begin(), users_.end(), std::mem_fn(&RequestContext::has_values_in_ctx))))
    return;
  while (!users_.empty()) users_.front().leave_vm();
  release();
}

std::shared_ptr<WorkerVm> attach_worker_vm(Worker& worker, PreparedVms& prepared,
                                           const std::shared_ptr<const MainConfig>& config,
                                           const std::shared_ptr<NewestVm>& newest) {
  const std::lock_guard lock{prepared.mutex};

  if (prepared.ready.empty()) {
    // A reload that reduces the number of workers prepares no VM for the surplus ones, which still have connections.
    prepared.ready.push_back(std::make_shared<Vm>(config, false));
    if (const auto failure = prepared.ready.back()->run_init_script(config->init)) log_message(Level::error, *failure);
  }
  const std::shared_ptr<Vm> vm = std::move(prepared.ready.front());
  prepared.ready.pop_front();
  if (prepared.taken < std::ssize(config->worker_pids)) config->worker_pids[prepared.taken] = ::gettid();
  vm->attach(worker, prepared.taken++);
  if (const std::shared_ptr<Vm> previous = std::exchange(*newest, vm).lock()) previous->timers().expire_prematurely();
  vm->run_init_script(config->init_worker);

  auto worker_vm = std::make_shared<WorkerVm>(vm, newest);
  worker.when_only_tunnels_remain([&held = *worker_vm] { held.release_if_unneeded(); });
  return worker_vm;
}

}  // namespace sluice::features::lua
