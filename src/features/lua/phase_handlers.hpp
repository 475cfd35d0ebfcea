#pragma once

#include "features/lua/worker_vm.hpp"
#include "sluice/pipeline/rewrite_steps.hpp"

namespace sluice::features::lua {

// A *_by_lua script, with everything that it needs to run in one route.
struct BoundScript {
  std::shared_ptr<const MainConfig> config;
  const Script& script;
  std::shared_ptr<const LocationConfig> location;
  PerWorker<WorkerVm> worker_vm;
};

// Makes the handler of a rewrite, access or content script.
std::shared_ptr<const Handler> make_handler(BoundScript bound);
std::shared_ptr<const ReplyFilter> make_header_filter(BoundScript bound);
std::shared_ptr<const LogHandler> make_log_handler(BoundScript bound);
RewriteStep make_assignment(BoundScript bound, const Variable& variable, std::vector<Template> arguments);

}  // namespace sluice::features::lua
