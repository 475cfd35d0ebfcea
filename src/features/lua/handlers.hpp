#pragma once

#include "features/lua/program.hpp"
#include "sluice/pipeline/rewrite_steps.hpp"

namespace sluice::features::lua {

class Vm;

// Keeps a worker's state for as long as the worker uses the configuration.
struct Tenancy {
  ~Tenancy();
  std::shared_ptr<Vm> vm;
};

// A script in one route.
struct Placement {
  std::shared_ptr<const Program> program;
  const Script& script;
  std::shared_ptr<const Site> site;
  PerWorker<Tenancy> tenancy;
};

// For rewrite, access and content.
std::shared_ptr<const Handler> make_handler(Placement placement);
std::shared_ptr<const ReplyFilter> make_header_filter(Placement placement);
std::shared_ptr<const LogHandler> make_log_handler(Placement placement);
RewriteStep make_assignment(Placement placement, const Variable& variable, std::vector<Template> arguments);

}  // namespace sluice::features::lua
