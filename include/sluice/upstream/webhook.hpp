#pragma once

#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/net/dialer.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice {

// The key that signs a webhook's messages. A secret that starts with "whsec_" is decoded from Base64, and any other
// secret is used as it is.
std::optional<std::string> signing_key(std::string_view secret);

// Posts messages that are signed as the Standard Webhooks specification says, so that a library can verify them.
class Webhook {
 public:
  Webhook(Loop& loop, HttpUrl url, std::string_view secret, std::optional<TlsContext> tls);

  // The message's `id` identifies it in every attempt.
  Task<Fetched> post(const nlohmann::json& message);

 private:
  HttpUrl url_;
  std::string key_;
  std::optional<TlsContext> tls_;
  Dialer dialer_;
};

}  // namespace sluice
