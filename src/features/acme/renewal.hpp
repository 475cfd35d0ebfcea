#pragma once

#include "features/acme/managed_certificate.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::acme {

// Takes up whatever certificate the fleet has. If that is due and no other gateway is at it, this one orders the next.
// Gives the time until the certificate should be looked at again.
Task<Duration> renew_if_due(Loop& loop, Redis& redis, ManagedCertificate& certificate);

}  // namespace sluice::features::acme
