#pragma once

#include "sluice/http/message.hpp"

namespace sluice::features::compression {

// How much a request's Accept-Encoding wants a coding, from 0 to 1000. As in nginx, "*" does not count.
int quality_of(const Headers& request, std::string_view coding);

}  // namespace sluice::features::compression
