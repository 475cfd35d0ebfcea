#pragma once

#include "features/lua/bound_script.hpp"
#include "sluice/pipeline/rewrite_steps.hpp"
#include "sluice/upstream/balancer.hpp"

namespace sluice::features::lua {

// Makes the handler of a rewrite, access or content script.
std::shared_ptr<const Handler> make_handler(BoundScript bound);
std::shared_ptr<const upstream::Balancer> make_balancer(BoundScript bound);
std::shared_ptr<const LogHandler> make_log_handler(BoundScript bound);
RewriteStep make_assignment(BoundScript bound, const Variable& variable, std::vector<Template> arguments);

}  // namespace sluice::features::lua
