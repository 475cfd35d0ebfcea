#pragma once

#include "features/seckill/books.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::seckill {

// The key that signs a sale's orders: what follows "whsec_" in Base64, or else the text itself.
std::optional<std::string> signing_key(std::string_view secret);

// A sale's notify_url.
class Webhook {
 public:
  Webhook(Loop& loop, HttpUrl url, std::string_view secret, std::optional<TlsContext> tls);

  // Signed as the Standard Webhooks specification says, so that a backend can check it with a library.
  Task<Fetched> post(const std::string& sale, const Order& order);

 private:
  HttpUrl url_;
  std::string key_;
  std::optional<TlsContext> tls_;
  Dialer dialer_;
};

}  // namespace sluice::features::seckill
