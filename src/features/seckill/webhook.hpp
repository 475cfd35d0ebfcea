#pragma once

#include "features/seckill/order.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::seckill {

// Returns the key that signs a sale's orders. A secret that starts with "whsec_" is decoded from Base64, and any other
// secret is used as it is.
std::optional<std::string> signing_key(std::string_view secret);

// The HTTP client for a sale's notify_url.
class Webhook {
 public:
  Webhook(Loop& loop, HttpUrl url, std::string_view secret, std::optional<TlsContext> tls);

  // Posts an order, signed as the Standard Webhooks specification says, so that a backend can verify it with a library.
  Task<Fetched> post(const std::string& sale, const Order& order);

 private:
  HttpUrl url_;
  std::string key_;
  std::optional<TlsContext> tls_;
  Dialer dialer_;
};

}  // namespace sluice::features::seckill
