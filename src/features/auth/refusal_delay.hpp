#pragma once

#include <memory>

#include "sluice/base/clock.hpp"
#include "sluice/pipeline/reply_filter.hpp"

namespace sluice::features::auth {

// `auth_delay`: holds back the reply to a request that the gateway has refused with 401.
std::shared_ptr<const ReplyFilter> make_refusal_delay(Duration delay);

}  // namespace sluice::features::auth
