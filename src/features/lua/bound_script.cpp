#include "features/lua/bound_script.hpp"

namespace sluice::features::lua {

RequestContext& BoundScript::context_of(Exchange& exchange) const {
  RequestContext& context = exchange.state<RequestContext>();
  if (context.vm) return context;
  WorkerVm& shared = exchange.local(worker_vm);
  context.exchange = &exchange;
  context.config = config.get();
  context.vm = shared.usable_vm();
  shared.add_user(context);
  if (location->caches_code) return context;

  context.own_vm = std::make_shared<Vm>(config, false);
  const std::optional<std::string> failure = context.own_vm->run_init_script(config->init);
  if (failure) exchange.log(Level::error, *failure);
  context.own_vm->attach(*exchange.worker, context.vm->worker_number());
  context.vm = context.own_vm.get();
  return context;
}

void BoundScript::start(ScriptRun& run) const {
  if (const std::optional<int> status = run.vm().push(script, run.context.exchange, run.stack())) {
    run.refusal = *status == 404 ? errors::not_found : script_failed;
    return run.terminate(ScriptRun::ExitReason::refused);
  }
  run.start(0);
}

std::optional<Error> error_of(const ScriptRun& run) {
  if (run.exit_reason == ScriptRun::ExitReason::failed) return script_failed;
  return run.exit_reason == ScriptRun::ExitReason::refused ? run.refusal : std::nullopt;
}

}  // namespace sluice::features::lua
