#include "features/acme/challenges.hpp"

#include <openssl/ssl.h>

#include "features/acme/keys.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::acme {
namespace {

constexpr std::string_view challenge_path = "/.well-known/acme-challenge/";
constexpr std::string_view protocol = "acme-tls/1";
constexpr std::size_t longest_name = 255;
constexpr std::int64_t challenge_seconds = 3600;

std::string key_of(const Redis& redis, bool is_tls_alpn, std::string_view name) {
  return fmt::format("{}acme:1:{}:{}", redis.prefix(), is_tls_alpn ? "tls" : "http", name);
}

// An authority names an IP address in SNI by its name for reverse lookups, as RFC 8738 says.
std::string server_name_for(const std::string& identifier) {
  const std::optional<IpAddress> address = IpAddress::parse(identifier);
  if (!address) return identifier;
  const auto& bytes = address->bytes;
  if (address->family == IpAddress::Family::v4)
    return fmt::format("{}.{}.{}.{}.in-addr.arpa", bytes[3], bytes[2], bytes[1], bytes[0]);
  std::string name;
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
    name += fmt::format("{:x}.{:x}.", *byte & 15, *byte >> 4);
  return name + "ip6.arpa";
}

// What is stored is the identifier, a blank, and the answer.
Task<std::string> find_challenge(Redis& redis, bool is_tls_alpn, std::string_view name) {
  const RedisWords command{"GET", key_of(redis, is_tls_alpn, name)};
  const RedisResult stored = co_await redis.call(command, command[1]);
  co_return std::string{stored.ok() ? stored.value().text() : ""};
}

class HttpResponder final : public Handler {
 public:
  explicit HttpResponder(PerWorker<Redis> redis) : redis_(redis) {}

  Step run(Exchange& exchange) const override {
    const Request& request = exchange.request;
    if (!request.uri.starts_with(challenge_path) || request.uri.size() > longest_name || !request.is_get_or_head())
      return Verdict::next;
    return answer(exchange);
  }

 private:
  Task<Verdict> answer(Exchange& exchange) const {
    const std::string stored =
        co_await find_challenge(exchange.local(redis_), false, exchange.request.uri.substr(challenge_path.size()));
    if (stored.empty()) co_return Verdict::next;
    exchange.answered_by = "acme_certificate";
    co_return exchange.respond(200, exchange.arena.keep(stored.substr(stored.find(' ') + 1)),
                               "application/octet-stream");
  }

  PerWorker<Redis> redis_;
};

// An authority offers this protocol and no other. The list and the name each follow their length.
bool asks_for_a_challenge(SSL* ssl) {
  constexpr std::size_t lengths_size = 3;
  const unsigned char* list = nullptr;
  std::size_t size = 0;
  return SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &list, &size) == 1 &&
         size > lengths_size &&
         std::string_view{reinterpret_cast<const char*>(list) + lengths_size, size - lengths_size} == protocol;
}

class TlsResponder final : public TlsHook {
 public:
  explicit TlsResponder(PerWorker<Redis> redis) : redis_(redis) {}

  Task<bool> run(TlsHandshake& handshake) const override {
    if (handshake.server_name.size() > longest_name || !asks_for_a_challenge(handshake.stream.tls())) co_return true;
    const std::string stored = co_await find_challenge(handshake.worker.get(redis_), true, handshake.server_name);
    if (stored.empty()) co_return true;
    std::string_view answer = stored;
    const std::string identifier{take_until(answer, ' ')};
    SSL_certs_clear(handshake.stream.tls());
    handshake.stream.require_protocol(protocol);
    handshake.closes_afterwards = true;
    co_return make_challenge_identity(identifier, answer).apply_to(handshake.stream.tls());
  }

 private:
  PerWorker<Redis> redis_;
};

}  // namespace

Task<bool> publish_challenge(Redis& redis, bool is_tls_alpn, std::string identifier, std::string token,
                             std::string answer) {
  RedisWords command{"SET", key_of(redis, is_tls_alpn, is_tls_alpn ? server_name_for(identifier) : token),
                     identifier + ' ' + answer, "EX"};
  command.add(challenge_seconds);
  const RedisResult result = co_await redis.call(command, command[1]);
  co_return result.ok();
}

std::shared_ptr<const Handler> make_http_responder(PerWorker<Redis> redis) {
  return std::make_shared<HttpResponder>(redis);
}

std::shared_ptr<const TlsHook> make_tls_responder(PerWorker<Redis> redis) {
  return std::make_shared<TlsResponder>(redis);
}

}  // namespace sluice::features::acme
