#pragma once

#include "features/lua/script_run.hpp"
#include "features/lua/worker_vm.hpp"

namespace sluice::features::lua {

inline constexpr Error script_failed{500, "lua_error", "Internal Server Error", Fault::gateway};
inline constexpr int ngx_error = -1;

// A *_by_lua script, with everything that it needs to run in one route.
struct BoundScript {
  // The state that the request's scripts share, which is made on first use.
  RequestContext& context_of(Exchange& exchange) const;
  // Runs the script until it ends or waits.
  void start(ScriptRun& run) const;

  std::shared_ptr<const MainConfig> config;
  const Script& script;
  std::shared_ptr<const LocationConfig> location;
  PerWorker<WorkerVm> worker_vm;
};

// A run of a script in a phase that cannot wait.
class ImmediateRun : private Vm::MemoryLimitSuspension, public ScriptRun {
 public:
  ImmediateRun(const BoundScript& bound, RequestContext& its_context)
      : MemoryLimitSuspension(*its_context.vm),
        ScriptRun(its_context, *bound.location, bound.script.phase, bound.script.label) {}
};

// Returns the error that the request must fail with, if any.
std::optional<Error> error_of(const ScriptRun& run);

}  // namespace sluice::features::lua
