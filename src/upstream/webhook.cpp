#include "sluice/upstream/webhook.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice {

std::optional<std::string> signing_key(std::string_view secret) {
  constexpr std::string_view mark = "whsec_";
  return secret.starts_with(mark) ? from_base64(secret.substr(mark.size())) : std::string{secret};
}

Webhook::Webhook(Loop& loop, HttpUrl url, std::string_view secret, std::optional<TlsContext> tls)
    : url_(std::move(url)), key_(signing_key(secret).value_or("")), tls_(std::move(tls)), dialer_(loop, url_.server) {}

Task<Fetched> Webhook::post(const nlohmann::json& message) {
  constexpr Duration timeout{15'000};
  const std::string id = message.at("id");
  const std::string body = json_text(message);
  const std::string time = std::to_string(unix_time());
  const std::string signature = "v1," + to_base64(hmac_sha256(key_, id + '.' + time + '.' + body));
  Fetch request{.host = url_.authority,
                .target = url_.target,
                .tls = url_.secure ? &*tls_ : nullptr,
                .tls_name = url_.server.host,
                .timeout = timeout,
                .body = body};
  request.fields = {{"Content-Type", "application/json"},
                    {"Webhook-Id", id},
                    {"Webhook-Timestamp", time},
                    {"Webhook-Signature", signature},
                    {"Idempotency-Key", id}};
  Fetched reply = co_await fetch(dialer_, request);
  co_return reply;
}

}  // namespace sluice
