#pragma once

#include <optional>
#include <span>

#include "sluice/base/address.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

bool is_in(std::span<const Network> networks, const IpAddress& address);

// The client that a header such as X-Forwarded-For names. Each proxy appends an address, so this is the last one, or
// with `recursive` the last that is not a trusted proxy's. Repeated headers form one list.
std::optional<Endpoint> forwarded_client(const Headers& headers, std::string_view name,
                                         std::span<const Network> trusted, bool recursive);

}  // namespace sluice
