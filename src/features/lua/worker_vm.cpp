#include "features/lua/worker_vm.hpp"

#include "features/lua/timers.hpp"
#include "features/lua/vm.hpp"

namespace sluice::features::lua {

WorkerVm::~WorkerVm() {
  if (!vm) return;
  vm->timers().expire_prematurely();
  Vm::retire(std::move(vm));
}

std::shared_ptr<WorkerVm> attach_worker_vm(Worker& worker, PreparedVms& prepared,
                                           const std::shared_ptr<const MainConfig>& config, NewestVm& newest) {
  const std::lock_guard lock{prepared.mutex};
  auto worker_vm = std::make_shared<WorkerVm>();
  if (prepared.ready.empty()) {
    // A reload that reduces the number of workers prepares no VM for the surplus ones, which still have connections.
    prepared.ready.push_back(std::make_shared<Vm>(config, false));
    if (const auto failure = prepared.ready.back()->run_init_script(config->init)) log_message(Level::error, *failure);
  }
  prepared.ready.front()->attach(worker, prepared.taken++);
  worker_vm->vm = std::move(prepared.ready.front());
  prepared.ready.pop_front();
  if (const std::shared_ptr<Vm> previous = std::exchange(newest, worker_vm->vm).lock())
    previous->timers().expire_prematurely();
  worker_vm->vm->run_init_script(config->init_worker);
  return worker_vm;
}

}  // namespace sluice::features::lua
