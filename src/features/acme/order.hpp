// The steps of an order, as in RFC 8555. The tasks throw AcmeError.
#pragma once

#include "features/acme/client.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::acme {

// Places an order, and gives its URL.
Task<std::string> place_order(Client& client, const Issuer& issuer, const std::vector<std::string>& identifiers);

// Takes an order on from whatever step it has reached, and gives the certificate's chain as PEM.
Task<std::string> complete_order(Client& client, const Issuer& issuer, Redis& redis, std::string url,
                                 std::string certificate_request);

}  // namespace sluice::features::acme
