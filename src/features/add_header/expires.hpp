#pragma once

#include <memory>

#include "sluice/http/message.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::add_header {

// Whether `expires` and `add_header` apply to a reply of this status.
bool is_success(int status);

// A lifetime that the gateway gives a reply starts now, however long the reply has been in its cache.
void restart_age(Response& response);

std::shared_ptr<const ReplyFilter> make_expires_filter(const Directive& directive, Loader& loader);

}  // namespace sluice::features::add_header
