#pragma once

#include "features/lua/bound_script.hpp"
#include "sluice/pipeline/reply_filter.hpp"

namespace sluice::features::lua {

std::shared_ptr<const ReplyFilter> make_header_filter(BoundScript bound);
std::shared_ptr<const ReplyFilter> make_body_filter(BoundScript bound);

}  // namespace sluice::features::lua
