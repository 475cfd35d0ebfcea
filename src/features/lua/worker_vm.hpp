#pragma once

#include "features/lua/request_context.hpp"

namespace sluice::features::lua {

// A worker's newest VM, which is tracked across reloads.
using NewestVm = std::weak_ptr<Vm>;

// Holds a worker's Lua VM for as long as the configuration's requests need it.
class WorkerVm {
 public:
  WorkerVm(std::shared_ptr<Vm> vm, std::shared_ptr<NewestVm> newest) : vm_(std::move(vm)), newest_(std::move(newest)) {}
  ~WorkerVm() { release(); }

  // A tunnel that has outlived the VM gets the newest one for its log script, or null if no Lua is configured any more.
  Vm* usable_vm() const { return vm_ ? vm_.get() : newest_->lock().get(); }
  void add_user(RequestContext& context) { users_.push_back(context); }
  // Call this when all users are tunnels. The VM stays if a log script is still to read one's ngx.ctx.
  void release_if_unneeded();

 private:
  using Hook =
      boost::intrusive::member_hook<RequestContext, decltype(RequestContext::users_hook), &RequestContext::users_hook>;

  void release();

  std::shared_ptr<Vm> vm_;
  std::shared_ptr<NewestVm> newest_;
  boost::intrusive::list<RequestContext, Hook, boost::intrusive::constant_time_size<false>> users_;
};

// The VMs that were initialized when the configuration started, and that no worker has taken yet.
struct PreparedVms {
  std::mutex mutex;
  std::deque<std::shared_ptr<Vm>> ready;
  int taken = 0;
};

// Gives the worker a prepared VM, expires the timers of its previous VM, and runs init_worker_by_lua.
std::shared_ptr<WorkerVm> attach_worker_vm(Worker& worker, PreparedVms& prepared,
                                           const std::shared_ptr<const MainConfig>& config,
                                           const std::shared_ptr<NewestVm>& newest);

}  // namespace sluice::features::lua
