#pragma once

#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/tls_hook.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::acme {

// Stores the answer to a challenge where every gateway finds it. Gives false if Redis fails.
Task<bool> publish_challenge(Redis& redis, bool is_tls_alpn, std::string identifier, std::string token,
                             std::string answer);

// Answers HTTP-01 challenges. A request for a token that is not known goes on to the server's own locations.
std::shared_ptr<const Handler> make_http_responder(PerWorker<Redis> redis);
// Answers TLS-ALPN-01 challenges, at the client's hello.
std::shared_ptr<const TlsHook> make_tls_responder(PerWorker<Redis> redis);

}  // namespace sluice::features::acme
